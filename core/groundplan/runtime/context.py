"""Per-request state shared by the pipeline's components."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from groundplan.runtime.deadline import Deadline
from groundplan.runtime.trace import Entry, Stage, Trace
from groundplan.runtime.worker_pool import WorkerPool

if TYPE_CHECKING:
    from groundplan.pipeline.tasks import Task, ValidationResult


class FeedbackTurn(NamedTuple):
    """A previous model answer and the feedback on it."""

    answer: str
    feedback: str


@dataclass(frozen=True)
class Context:
    """One request's deadline, worker pool, trace and feedback history."""

    deadline: Deadline
    worker_pool: WorkerPool
    trace: Trace
    feedback_turns: tuple[FeedbackTurn, ...] = ()

    def allocate_time(self, fraction: float) -> Self:
        """Return a copy whose deadline allows `fraction` of the remaining time."""
        # `dataclasses.replace` is several times slower, and each request comes here repeatedly.
        fields: dict[str, Any] = vars(self) | {"deadline": self.deadline.allocate_time(fraction)}
        return type(self)(**fields)

    def record_stage(self, module: str, stage: Stage) -> AbstractContextManager[Entry]:
        """Return a context manager that records `stage` of `module` in the trace, and yields its entry."""
        return self.trace.record_stage(module, stage, len(self.feedback_turns))

    async def validate_answer(self, task: "Task[Any]", answer: Any) -> "ValidationResult":
        """Validate `answer` against `task`, record the `rules` stage in the trace, and return the result."""
        with self.record_stage(task.module, "rules") as entry:
            result = await task.validate_answer_async(answer, self.worker_pool, self.deadline)
            entry.outcome = result.verdict.status
            if result.verdict.reason:
                entry.detail = result.verdict.failure_message
        return result
