"""Builds tasks from typed requests. The fields that describe a problem depend on the request's world."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from groundplan import api
from groundplan.errors import create_field_error
from groundplan.logic.atoms import Action
from groundplan.logic.interpretation import Interpretation
from groundplan.logic.world import Scene
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, SubgoalsTask, Task, TransitionsTask
from groundplan.planning.problem import Problem, parse_entries, parse_planning_problem
from groundplan.runtime.context import Context
from groundplan.runtime.offloading import run_offloaded
from groundplan.worlds.protocol import SceneParser

T = TypeVar("T")


class ProblemTasks(NamedTuple):
    """The subgoals task and the actions task for one problem."""

    subgoals: SubgoalsTask
    actions: ActionsTask


class TaskBuilder(Protocol):
    """Builds one world's tasks from requests. Only a world whose requests have no `scene` writes its own."""

    @property
    def unsupported_fields(self) -> Collection[str]:
        """The request fields that only other worlds accept."""

    async def build_goals_task(self, request: api.GoalsRequest, context: Context) -> Task[Any]:
        """Return the task of interpreting the instruction in `request`."""

    async def build_problem_tasks(self, request: api.ProblemRequest, context: Context) -> ProblemTasks:
        """Return the subgoals and actions tasks for the problem in `request`."""

    async def build_interpreted_tasks(
        self, request: api.PlanRequest, task: Any, interpretation: Interpretation, context: Context
    ) -> ProblemTasks:
        """Return the subgoals and actions tasks for `interpretation`, the answer to the goals `task` of
        `request`.
        """

    async def build_transitions_task(
        self, request: api.TransitionsRequest, context: Context
    ) -> TransitionsTask:
        """Return the task of modelling the actions in `request`."""


@dataclass(frozen=True)
class SceneTaskBuilder:
    """Task builder for a world with built-in rules, whose requests contain a scene."""

    world: str
    scene_parser: SceneParser[Any]
    has_operators: bool = True
    unsupported_fields = ("domain", "problem", "example", "search", "traces", "types", "objects")

    async def build_goals_task(self, request: api.GoalsRequest, context: Context) -> GoalsTask:
        """Return the task of interpreting the instruction of `request` in its scene."""
        return GoalsTask(request.world, self._parse_scene(request), request.instruction)

    async def build_problem_tasks(self, request: api.ProblemRequest, context: Context) -> ProblemTasks:
        """Return the subgoals and actions tasks for `request`.

        Without `goals`, the scene's default goals apply.
        """
        scene, has_goals = self._parse_scene(request), "goals" in request.model_fields_set
        if isinstance(request, api.ActionsRequest) and not (
            has_goals or request.ordered_goals or request.must_do or scene.default_goals
        ):
            raise create_field_error("goals", "Field required")
        goals = request.goals if has_goals else scene.default_goals
        constraints = request.must_do, request.avoid, request.skills, request.ordered_goals
        return self._build_tasks(await run_offloaded(parse_planning_problem, scene, goals, *constraints))

    async def build_interpreted_tasks(
        self, request: api.PlanRequest, task: Any, interpretation: Interpretation, context: Context
    ) -> ProblemTasks:
        """Return the tasks for `interpretation` in the scene of `task`, with the constraints of `request`
        added.
        """
        constraints = merge_constraints(request, interpretation)
        return self._build_tasks(
            parse_planning_problem(
                task.scene,
                interpretation.goals,
                **constraints,
                skills=request.skills,
                ordered_goals=interpretation.ordered_goals,
            )
        )

    async def build_transitions_task(
        self, request: api.TransitionsRequest, context: Context
    ) -> TransitionsTask:
        """Return the task of modelling the distinct `actions` of `request`."""
        if not self.has_operators:
            raise create_field_error("world", f"the {self.world} world has no operators")
        return TransitionsTask(request.world, tuple(dict.fromkeys(require_field("actions", request.actions))))

    def _parse_scene(self, request: api.SceneRequest) -> Scene[Any]:
        return self.scene_parser.get_rules(
            self.scene_parser.load_scene(require_field("scene", request.scene))
        )

    def _build_tasks(self, problem: Problem[Any]) -> ProblemTasks:
        return ProblemTasks(SubgoalsTask(self.world, problem), ActionsTask(self.world, problem))


async def parse_plan(task: ActionsTask, steps: list[str]) -> list[Action]:
    """Return the actions that `steps`, a request's `plan`, denote in the scene of `task`."""
    return await run_offloaded(parse_entries, "plan", steps, task.problem.scene.parse_action)


def merge_constraints(request: api.PlanRequest, interpretation: Interpretation) -> dict[str, list[str]]:
    """Return the `must_do` and `avoid` entries of `request` followed by those of `interpretation`.

    This order keeps the indexes in error messages correct.
    """
    return {
        "must_do": [*request.must_do, *interpretation.must_do],
        "avoid": [*request.avoid, *interpretation.avoid],
    }


def require_field(field: str, value: T | None) -> T:
    """Return `value`, or raise InvalidRequest for `field` if it is None."""
    if value is None:
        raise create_field_error(field, "Field required")
    return value
