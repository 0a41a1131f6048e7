"""Answers `/v1/trajectories`: plans symbolically if needed, then runs the trajectory route in workers."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol

from groundplan import api
from groundplan.api.trajectories import TrajectoryRequest, TrajectoryResponse
from groundplan.config.schema import TRAJECTORY_ROUTE, Config
from groundplan.control.extra import require_control_extra
from groundplan.control.policies import load_policies, select_policy
from groundplan.control.routing import build_trajectory_strategy
from groundplan.control.solving import SceneSummary, summarize_scene
from groundplan.control.tasks import TemplateProposer, TrajectoryTask
from groundplan.errors import GroundplanError, InvalidRequest, NoTrajectory, Rejected, create_field_error
from groundplan.logic.verdict import create_accepted_verdict
from groundplan.pipeline.proposers import PartialProposer, Proposer
from groundplan.pipeline.routing import StrategyBuilder
from groundplan.runtime.context import Context
from groundplan.runtime.isolated_workers import IsolatedWorkerPool

_WORKER_ENVIRONMENT = {"MUJOCO_GL": "disable"}  # Workers never render, so they need no graphics libraries.
_MODEL_PROGRAM_ASSUMPTION = (
    "the model's cost program expresses the instruction: the replay tested the goal and the constraints, "
    "but not the instruction's text"
)
_SYMBOLIC_FIELDS = ("goals", "ordered_goals", "avoid")


class SymbolicService(Protocol):
    """The parts of `Service` that trajectories use."""

    def create_context(self, deadline_s: float | None) -> Context:
        """Return a request context with a timeout of at most `deadline_s`."""

    def create_plan(self, request: api.PlanRequest) -> Awaitable[api.PlanResponse]:
        """Return the goals and the plan for the instruction of `request`."""

    def find_actions(self, request: api.ActionsRequest) -> Awaitable[api.ActionsResponse]:
        """Return a plan for the goals of `request`."""


class TrajectoryService:
    """Finds verified trajectories with the route in `config`. `symbolic_service` plans for instructions."""

    def __init__(self, config: Config, builder: StrategyBuilder, symbolic_service: SymbolicService) -> None:
        route = config.routes[TRAJECTORY_ROUTE]
        self._strategy = build_trajectory_strategy(builder, route)
        self._has_model = bool(route.model_steps)
        self._symbolic_service = symbolic_service
        self._policies = load_policies(config.control.policies)
        self._workers = IsolatedWorkerPool(
            config.control.processes, config.control.memory_mb, _WORKER_ENVIRONMENT
        )

    async def aclose(self) -> None:
        """Stop the workers."""
        await self._workers.aclose()

    async def find_trajectory(self, request: TrajectoryRequest) -> TrajectoryResponse:
        """Return a trajectory for `request` that passed the replay, or raise NoTrajectory."""
        require_control_extra()
        context = replace(
            self._symbolic_service.create_context(request.deadline_s), worker_pool=self._workers
        )
        task = await self._build_task(request, context)
        with _attribute_task_errors_to_instruction(request):
            candidate = await self._select_proposer(task).propose_answer(task, context)
        result = await candidate.get_validation_result(task, context)
        if error := result.details.get("error"):
            raise _convert_rejection(error)
        fields: dict[str, Any] = {"source": candidate.source, "is_cacheable": not context.trace.is_degraded}
        fields |= _get_symbolic_fields(task.request)
        if context.trace.has_model_stage:
            fields["trace"] = context.trace.entries
        if candidate.source == "model" and task.has_uninterpreted_instruction:
            fields["verdict"] = create_accepted_verdict([_MODEL_PROGRAM_ASSUMPTION])
        response: TrajectoryResponse = result.details["response"]
        return response.model_copy(update=fields)

    async def _build_task(self, request: TrajectoryRequest, context: Context) -> TrajectoryTask:
        if request.solver == "policy":
            return TrajectoryTask(
                request.scene.simulator, request, None, select_policy(self._policies, request)
            )
        is_plan_needed = request.plan is None and (
            request.instruction is not None or request.has_symbolic_task
        )
        summary = None
        if is_plan_needed or (self._has_model and request.cost_program is None):
            summary = await self._workers.run_job(summarize_scene, request, deadline=context.deadline)
            if is_plan_needed:
                request = await self._add_symbolic_plan(request, summary, context)
        return TrajectoryTask(request.scene.simulator, request, summary)

    async def _add_symbolic_plan(
        self, request: TrajectoryRequest, summary: SceneSummary, context: Context
    ) -> TrajectoryRequest:
        """Return `request` with the plan and goals for its instruction or goals, if its scene is symbolic."""
        if summary.plan_fields is None:
            return request
        fields = summary.plan_fields | _get_symbolic_fields(request)
        fields["deadline_s"] = max(context.deadline.remaining_s / 2, 1e-3)
        if request.instruction is None:
            actions = await self._symbolic_service.find_actions(api.ActionsRequest.from_fields(fields))
            return request.model_copy(update={"plan": actions.plan})
        plan_request = api.PlanRequest.from_fields(fields | {"instruction": request.instruction})
        answer = await self._symbolic_service.create_plan(plan_request)
        context.trace.entries += answer.trace
        return request.model_copy(update={"plan": answer.plan, **_get_symbolic_fields(answer)})

    def _select_proposer(self, task: TrajectoryTask) -> Proposer:
        proposers = self._strategy.proposers
        if any(
            isinstance(proposer, PartialProposer) and proposer.can_propose(task) for proposer in proposers
        ):
            return self._strategy
        if task.has_uninterpreted_instruction:
            raise create_field_error(
                "instruction",
                "this scene has no symbolic objects, so an instruction that says more than the task's name "
                f"needs a model on the route {TRAJECTORY_ROUTE}, and a solver other than `policy`; omit it "
                "to get the task's own goal, or send goal_constraints",
            )
        return TemplateProposer()


@contextmanager
def _attribute_task_errors_to_instruction(request: TrajectoryRequest) -> Iterator[None]:
    """Report an invalid symbolic field as an error in the instruction of `request`, if that produced it."""
    try:
        yield
    except InvalidRequest as error:
        field = error.extra.get("field", "")
        name = field.partition("[")[0]
        if request.instruction is None or name not in (*_SYMBOLIC_FIELDS, "plan") or getattr(request, name):
            raise
        cause = f"an arm cannot follow its interpretation: {error.detail}"
        raise create_field_error("instruction", cause) from None


def _get_symbolic_fields(message: TrajectoryRequest | api.PlanResponse) -> dict[str, Any]:
    """Return the nonempty goals and constraints of `message`, by field name."""
    return {name: value for name in _SYMBOLIC_FIELDS if (value := getattr(message, name))}


def _convert_rejection(error: GroundplanError) -> GroundplanError:
    """Return the error to report for a model's program that failed with `error`."""
    if isinstance(error, NoTrajectory):
        return error
    return Rejected(f"the model's cost program is invalid: {error.detail}")
