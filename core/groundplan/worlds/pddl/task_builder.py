"""Builds PDDL tasks from requests. Request PDDL is parsed in the worker pool."""

import math
from collections.abc import Sequence
from typing import Any

from groundplan import api
from groundplan.config.schema import Config, Vocabulary
from groundplan.errors import InvalidRequest, create_field_error, format_unknown_name
from groundplan.logic.interpretation import Interpretation
from groundplan.pipeline.task_builder import ProblemTasks, merge_constraints, require_field
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.offloading import run_offloaded
from groundplan.worlds.pddl.json_scene import JsonScene, JsonSceneParser
from groundplan.worlds.pddl.planner import SubprocessPlanner
from groundplan.worlds.pddl.problem import PddlProblem, add_constraints, parse_domain, parse_pddl_problem
from groundplan.worlds.pddl.scene_problem import format_scene_problem, parse_scene_problem
from groundplan.worlds.pddl.tasks import (
    LearningTask,
    PddlActionsTask,
    PddlSubgoalsTask,
    SceneInstruction,
    SearchOptions,
    Translation,
    TranslationTask,
)
from groundplan.worlds.pddl.traces import parse_traces

WORLD = "pddl"


class PddlTaskBuilder:
    """Builds tasks with the domains and planner limits in `config`.

    Raises InvalidRequest if a configured domain is invalid.
    """

    unsupported_fields = ()

    def __init__(self, config: Config) -> None:
        self._configured_domains = {name.lower(): domain for name, domain in config.domains.items()}
        self.planner = SubprocessPlanner(config.planner.processes, config.planner.memory_mb)
        for name, domain in config.domains.items():
            try:
                _check_domain(domain.file, Deadline(math.inf))
            except InvalidRequest as error:
                raise create_field_error(f"domains.{name}", error.detail.removeprefix("domain: ")) from None

    async def build_goals_task(self, request: api.GoalsRequest, context: Context) -> TranslationTask:
        """Return the task of translating the instruction of `request` to a PDDL problem.

        Raises InvalidRequest for an invalid domain or an empty instruction.
        """
        domain = self.resolve_domain(request.domain)
        await context.worker_pool.run_job(_check_domain, domain, deadline=context.deadline)
        if not request.instruction.strip():
            raise create_field_error("instruction", "must not be empty")
        domain_config = self._configured_domains.get(str(request.domain).strip().lower())
        example = request.example or (domain_config.example if domain_config else None)
        example_pair = (example.instruction, example.problem) if example else None
        instruction = request.instruction
        if scene := load_request_scene(request):
            await context.worker_pool.run_job(_check_scene, domain, scene, deadline=context.deadline)
            problem = await run_offloaded(format_scene_problem, domain, scene, ())
            instruction = (
                f"{instruction}\n\nAdd the goal to this problem, and change nothing else:\n{problem}"
            )
        scene_instruction = (
            SceneInstruction(request.instruction, scene, self.get_vocabulary(domain)) if scene else None
        )
        return TranslationTask(WORLD, domain, instruction, example_pair, scene_instruction)

    async def build_problem_tasks(self, request: api.ProblemRequest, context: Context) -> ProblemTasks:
        """Return the subgoals and actions tasks for the `problem` or `scene` of `request`."""
        has_goals = "goals" in request.model_fields_set
        if (scene := load_request_scene(request)) is None:
            if has_goals:
                raise create_field_error(
                    "goals", "give `goals` with a `scene`; a `problem` has its own :goal"
                )
        elif request.problem is not None:
            raise create_field_error("scene", "give either `problem`, or `scene` and `goals`")
        elif isinstance(request, api.ActionsRequest) and not (
            has_goals or request.ordered_goals or request.must_do
        ):
            raise create_field_error("goals", "Field required")
        source = scene or require_field("problem", request.problem)
        return await self._build_planning_tasks(
            request, source, request.goals, request.ordered_goals, context
        )

    async def build_interpreted_tasks(
        self, request: api.PlanRequest, task: Any, interpretation: Interpretation, context: Context
    ) -> ProblemTasks:
        """Return the subgoals and actions tasks for `interpretation` in the scene of `request`.

        Without a scene, they are for the problem that a model translated from the instruction.
        """
        request = request.model_copy(update=merge_constraints(request, interpretation))
        source: JsonScene | str | None = load_request_scene(request)
        if source is None:
            assert isinstance(interpretation, Translation)
            source = interpretation.problem
        return await self._build_planning_tasks(
            request, source, interpretation.goals, interpretation.ordered_goals, context
        )

    async def build_transitions_task(self, request: api.TransitionsRequest, context: Context) -> LearningTask:
        """Return the task of learning operators from the traces of `request`."""
        domain = None if request.domain is None else self.resolve_domain(request.domain)
        arguments = require_field("traces", request.traces), domain, request.types, request.objects
        traces = await context.worker_pool.run_job(parse_traces, *arguments, deadline=context.deadline)
        names = dict.fromkeys(name.strip().lower() for name in request.actions or traces.actions)
        return LearningTask(WORLD, tuple(names), traces)

    async def _build_planning_tasks(
        self,
        request: api.ProblemRequest | api.PlanRequest,
        source: JsonScene | str,
        goals: Sequence[str],
        ordered_goals: Sequence[Sequence[str]],
        context: Context,
    ) -> ProblemTasks:
        constraints = request.must_do, request.avoid, request.skills, ordered_goals
        domain = self.resolve_domain(request.domain)
        problem = await context.worker_pool.run_job(
            _parse_constrained_problem, domain, source, goals, *constraints, deadline=context.deadline
        )
        search_options = SearchOptions(self.planner, getattr(request, "search", "first") == "best")
        return ProblemTasks(
            PddlSubgoalsTask(WORLD, problem, search_options), PddlActionsTask(WORLD, problem, search_options)
        )

    def get_vocabulary(self, domain: str) -> Vocabulary:
        """Return the vocabulary of the configured domain whose text is `domain`, or an empty one."""
        return next(
            (each.vocabulary for each in self._configured_domains.values() if each.file == domain),
            Vocabulary(),
        )

    def resolve_domain(self, domain_or_name: str | None) -> str:
        """Return `domain_or_name` if it is PDDL text, otherwise the configured domain of that name.

        It is never treated as a path.
        """
        if "(" in (domain := require_field("domain", domain_or_name)):
            return domain
        if (name := domain.strip().lower()) not in self._configured_domains:
            raise create_field_error(
                "domain",
                f"not PDDL text, and an {format_unknown_name('domain name', name, self._configured_domains)}",
            )
        return self._configured_domains[name].file


def load_request_scene(request: api.SceneRequest) -> JsonScene | None:
    """Return the parsed `scene` of `request`, or None if it has none. Raises InvalidRequest."""
    return None if request.scene is None else JsonSceneParser().load_scene(request.scene)


def _check_scene(domain: str, scene: JsonScene, deadline: Deadline) -> None:
    parse_scene_problem(domain, scene, (), deadline)


def _check_domain(text: str, deadline: Deadline) -> None:
    parse_domain(text, deadline)


def _parse_constrained_problem(
    domain: str,
    source: JsonScene | str,
    goals: Sequence[str],
    must_do: list[str],
    avoid: list[str],
    skills: list[str] | None,
    ordered_goals: Sequence[Sequence[str]],
    deadline: Deadline,
) -> PddlProblem:
    if isinstance(source, str):
        problem = parse_pddl_problem(domain, source, deadline)
    else:
        problem = parse_scene_problem(domain, source, goals, deadline)
    return add_constraints(problem, must_do, avoid, skills, ordered_goals)
