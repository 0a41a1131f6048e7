"""A proposer produces a candidate answer to a task. A strategy is a proposer composed of other proposers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, Protocol

from groundplan.logic.atoms import Action
from groundplan.pipeline.tasks import A, Task, ValidationResult
from groundplan.runtime.context import Context


@dataclass
class Candidate(Generic[A]):
    """A proposed answer and its source."""

    value: A
    source: str
    text: str = ""
    """The answer as model output, for use in a feedback turn."""
    _validation_result: ValidationResult | None = None

    async def get_validation_result(self, task: Task[A], context: Context) -> ValidationResult:
        """Return the result of validating this candidate against `task`. It is computed once and cached."""
        self._validation_result = self._validation_result or await context.validate_answer(task, self.value)
        return self._validation_result

    async def is_rejected(self, task: Task[A], context: Context) -> bool:
        """Return whether validation against `task` rejects this candidate."""
        return (await self.get_validation_result(task, context)).verdict.status == "rejected"


class Proposer(Protocol):
    """Produces candidate answers."""

    async def propose_answer(self, task: Any, context: Context) -> Candidate[Any]:
        """Return a candidate answer to `task`, or raise a GroundplanError that gives the reason."""


class RepairCapableProposer(Proposer, Protocol):
    """A search-based proposer that can also repair plans."""

    async def repair_plan(self, task: Any, plan: list[Action], context: Context) -> list[Action]:
        """Return a valid plan for `task` that keeps the useful actions of `plan`."""


class PartialProposer(ABC):
    """A proposer that a route skips for some tasks, so that its error does not hide an earlier proposer's."""

    @abstractmethod
    def can_propose(self, task: Task[Any]) -> bool:
        """Return whether this proposer applies to `task`."""
