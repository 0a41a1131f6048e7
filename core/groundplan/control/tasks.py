"""The task of the trajectory route. Its answer is a cost program, which validation solves and replays."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from groundplan.api.cost_programs import CostProgram
from groundplan.api.trajectories import MetaWorldScene, TrajectoryRequest, TrajectoryResponse
from groundplan.control.policies import ControlPolicy
from groundplan.control.solving import SceneSummary, find_trajectory
from groundplan.control.task_names import restates_task_name
from groundplan.errors import InvalidRequest, NoTrajectory
from groundplan.logic.verdict import create_rejected_verdict
from groundplan.pipeline.proposers import Candidate, PartialProposer
from groundplan.pipeline.tasks import Task, ValidationResult
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline


@dataclass(frozen=True)
class TrajectoryTask(Task[CostProgram]):
    """Find a cost program for `request`. `summary` describes its scene, unless no step needs that."""

    module = "trajectories"
    request: TrajectoryRequest
    summary: SceneSummary | None
    policy: ControlPolicy | None = None

    @property
    def has_uninterpreted_instruction(self) -> bool:
        """Whether the request has an instruction that neither a plan nor the scene's task expresses."""
        instruction, scene = self.request.instruction, self.request.scene
        if instruction is None or self.request.plan is not None:
            return False
        return not (isinstance(scene, MetaWorldScene) and restates_task_name(instruction, scene.task))

    def validate_answer(self, answer: CostProgram, deadline: Deadline) -> ValidationResult:
        """Solve and replay `answer`. The result's details have the `response`, or the `error`."""
        try:
            response = find_trajectory(self.request.model_copy(update={"cost_program": answer}), deadline)
        except (NoTrajectory, InvalidRequest) as error:
            return ValidationResult(create_rejected_verdict(None, error.detail), details={"error": error})
        return _create_accepted_result(response)

    def format_answer(self, answer: CostProgram) -> str:
        """Return `answer` as JSON."""
        return answer.model_dump_json(exclude_defaults=True)


class TemplateProposer(PartialProposer):
    """Tries the simulator's template programs, or the request's own program, until one is verified."""

    def can_propose(self, task: Any) -> bool:
        """Return False if serving a template would ignore the instruction of `task`."""
        return not task.has_uninterpreted_instruction

    async def propose_answer(self, task: TrajectoryTask, context: Context) -> Candidate[CostProgram]:
        """Return a program for `task` with its verified trajectory, or raise NoTrajectory."""
        with context.record_stage(task.module, "template"):
            response = await context.worker_pool.run_job(
                partial(find_trajectory, policy=task.policy), task.request, deadline=context.deadline
            )
        return Candidate(response.cost_program, response.source, "", _create_accepted_result(response))


def _create_accepted_result(response: TrajectoryResponse) -> ValidationResult:
    return ValidationResult(response.verdict, details={"response": response})
