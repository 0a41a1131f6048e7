"""The transport-independent service.

Each endpoint's method builds a task from a request and returns a response.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from groundplan import api
from groundplan.api.inspection import (
    ApplicableActionsRequest,
    ApplicableActionsResponse,
    ObjectsRequest,
    ObjectsResponse,
)
from groundplan.api.responses import (
    Answer,
    build_goal_fields,
    build_plan_fields,
    build_sourced_response,
    build_verify_response,
    to_strings,
)
from groundplan.api.rewards import RewardsRequest, RewardsResponse
from groundplan.config.episodes import RetentionConfig
from groundplan.config.profiles import load_effective_config
from groundplan.config.schema import TRAJECTORY_ROUTE
from groundplan.config.settings import Settings
from groundplan.episodes.loader import load_policies
from groundplan.episodes.runner import EpisodeRunner
from groundplan.errors import (
    GroundplanError,
    Rejected,
    TooLarge,
    Unsure,
    create_field_error,
    format_unknown_name,
)
from groundplan.io.files import normalize_whitespace
from groundplan.logic.verdict import get_weakest_verdict
from groundplan.models.availability import AvailabilityMonitor
from groundplan.models.endpoint import Endpoint
from groundplan.models.failure_log import FailureLog
from groundplan.pipeline import inspection
from groundplan.pipeline.exports import ExportTask, check_export_format, run_export
from groundplan.pipeline.prompt_adapter import BenchmarkAdapter
from groundplan.pipeline.proposers import Proposer
from groundplan.pipeline.rewards import score_plans
from groundplan.pipeline.routing import StrategyBuilder, resolve_remote_models
from groundplan.pipeline.task_builder import TaskBuilder, merge_constraints, parse_plan
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, Task
from groundplan.pipeline.world_pipeline import WorldPipeline, get_pipeline
from groundplan.planning.operators import format_operators
from groundplan.runtime.concurrency import gather_all
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.offloading import run_offloaded
from groundplan.runtime.resources import Resources
from groundplan.runtime.trace import Entry, Observer, Trace
from groundplan.runtime.worker_pool import WorkerPool
from groundplan.storage.episode_store import EpisodeStore
from groundplan.storage.sqlite_episode_store import SqliteEpisodeStore
from groundplan.vision.api import AskRequest, AskResponse
from groundplan.vision.service import VisionService
from groundplan.worlds.protocol import SceneParser, World
from groundplan.worlds.registry import WORLDS

if TYPE_CHECKING:
    from groundplan.control.service import TrajectoryService


class Service:
    """Answers typed requests and benchmark prompts, and owns the episode, vision and control services."""

    def __init__(
        self,
        settings: Settings,
        resources: Resources,
        observer: Observer | None = None,
        workers: WorkerPool | None = None,
        open_store: Callable[[RetentionConfig], EpisodeStore] = SqliteEpisodeStore,
        *,
        is_lazy: bool = False,
    ) -> None:
        """Build all routes from `settings` and `resources`.

        `observer` receives each trace entry when its stage ends, even if the request later fails.
        `open_store` creates the episode store. If `is_lazy`, a world and its routes are built on first use.
        """
        config = load_effective_config(settings, WORLDS).config
        self.resources = resources
        has_remote_model = bool(config.used_model_names.intersection(config.models))
        self._deadline_s = settings.get_deadline_s(has_remote_model=has_remote_model)
        self._observer, self._failure_log = observer, FailureLog()
        self._worker_pool = workers or WorkerPool()
        self._config, self._worlds = config, dict[str, World[Any, Any]]()
        self._endpoints = {
            n: Endpoint(n, remote) for n, remote in resolve_remote_models(config, settings.hosted_url).items()
        }
        self.model_monitor = AvailabilityMonitor(config, self._endpoints)
        strategy_builder = StrategyBuilder(config, self._endpoints, resources.example_index)
        self._strategy_builder = strategy_builder
        self._pipelines, self._routes = dict[str, WorldPipeline](), dict[tuple[str, str], Proposer]()
        for name in () if is_lazy else WORLDS.list_typed_names():
            self._get_pipeline(name)
        self._control: TrajectoryService | None = None
        if config.routes[TRAJECTORY_ROUTE].model_steps or config.control.policies:
            self._control = self.control  # Reports an invalid route or policy at start-up.
        policies, self._trajectory_memory = load_policies(
            config, settings, self._endpoints, resources.encoder, strategy_builder.templates
        )
        self.episodes = EpisodeRunner(
            config.episodes,
            policies,
            open_store(config.episodes.keep),
            self._trajectory_memory,
            self.create_context,
            self.get_world,
        )
        self.vision = VisionService(config.vision, self._endpoints, self.create_context)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything other than the request that a response depends on."""
        from groundplan.runtime.fingerprint import compute_fingerprint

        return compute_fingerprint(self.resources, self._config, self._strategy_builder.templates)

    @cached_property
    def _benchmark_adapters(self) -> dict[str, BenchmarkAdapter]:
        adapters = {name: self._get_pipeline(name).adapter for name in WORLDS.list_typed_names()}
        return {name: adapter for name, adapter in adapters.items() if isinstance(adapter, BenchmarkAdapter)}

    async def aclose(self) -> None:
        """Close the model endpoints, the trajectory memory and the control workers."""
        await gather_all(
            part.aclose()
            for part in (*self._endpoints.values(), self._trajectory_memory, self._control)
            if part
        )

    async def interpret_instruction(self, request: api.GoalsRequest) -> api.GoalsResponse:
        """Return the goals and constraints that the instruction of `request` specifies."""
        context = self.create_context(request.deadline_s)
        answer = await self._solve_task(
            await self._get_task_builder(request).build_goals_task(request, context), context
        )
        return build_sourced_response(api.GoalsResponse, answer, context, **build_goal_fields(answer))

    async def find_subgoals(self, request: api.ActionsRequest) -> api.SubgoalsResponse:
        """Return validated subgoals for the problem in `request`."""
        if request.export is not None:
            raise create_field_error("export", "subgoals have no export; use /v1/actions or /v1/plan")
        context = self.create_context(request.deadline_s)
        answer = await self._solve_task(
            (await self._get_task_builder(request).build_problem_tasks(request, context)).subgoals, context
        )
        return build_sourced_response(
            api.SubgoalsResponse, answer, context, subgoals=to_strings(answer.value)
        )

    async def find_actions(self, request: api.ActionsRequest) -> api.ActionsResponse:
        """Return a validated plan for the problem in `request`."""
        context = self.create_context(request.deadline_s)
        task = await self.build_actions_task(request, context)
        answer = await self._solve_and_export(task, request.export, context)
        return build_sourced_response(api.ActionsResponse, answer, context, **build_plan_fields(answer))

    async def create_plan(self, request: api.PlanRequest) -> api.PlanResponse:
        """Interpret the instruction of `request`, and return its goals, subgoals and plan."""
        context, task_builder = self.create_context(request.deadline_s), self._get_task_builder(request)
        task = await task_builder.build_goals_task(request, context)
        goals = await self._solve_task(task, context.allocate_time(0.5))
        try:
            problem_tasks = await task_builder.build_interpreted_tasks(request, task, goals.value, context)
            subgoals, actions = await gather_all(
                (
                    self._solve_task(problem_tasks.subgoals, context),
                    self._solve_and_export(problem_tasks.actions, request.export, context),
                )
            )
        except GroundplanError as error:
            error.extra |= goals.details  # The interpretation may be the cause.
            raise
        stages = {"goals": goals, "subgoals": subgoals, "actions": actions}
        verdict = get_weakest_verdict(stage.verdict for stage in stages.values())
        return build_sourced_response(
            api.PlanResponse,
            actions._replace(verdict=verdict, details={**goals.details, **actions.details}),
            context,
            **build_goal_fields(goals) | merge_constraints(request, goals.value) | build_plan_fields(actions),
            subgoals=to_strings(subgoals.value),
            stages={name: api.Stage(verdict=s.verdict, source=s.source) for name, s in stages.items()},
        )

    async def model_transitions(self, request: api.TransitionsRequest) -> api.TransitionsResponse:
        """Return PDDL operators for the actions or traces in `request`."""
        context = self.create_context(request.deadline_s)
        task = await self._get_task_builder(request).build_transitions_task(request, context)
        answer = await self._solve_task(task, context)
        return build_sourced_response(
            api.TransitionsResponse,
            answer,
            context,
            operators=format_operators(answer.value),
            retrieved=list(answer.value) if answer.source == "library" else [],
            unknown=[name for name in task.actions if name not in answer.value],
        )

    async def verify_plan(self, request: api.VerifyRequest) -> api.VerifyResponse:
        """Return the verdict on the plan in `request`."""
        context = self.create_context(request.deadline_s)
        task = await self.build_actions_task(request, context)
        plan = await parse_plan(task, request.plan)
        return await context.worker_pool.run_job(
            build_verify_response, task, plan, request.changes, deadline=context.deadline
        )

    async def compute_rewards(self, request: RewardsRequest) -> RewardsResponse:
        """Return the reward and the verdict of each plan in `request`."""
        context = self.create_context(request.deadline_s)
        task = await self.build_actions_task(request, context)
        return await score_plans(
            task, self._pipelines[task.world].adapter.decode_answer, request.plans, context
        )

    async def list_objects(self, request: ObjectsRequest) -> ObjectsResponse:
        """Return the objects and initial facts of the scene in `request`."""
        context = self.create_context(request.deadline_s)
        task = await self.build_actions_task(request, context)
        return await context.worker_pool.run_job(
            inspection.list_objects, task, request.query, request.limit, deadline=context.deadline
        )

    async def list_applicable_actions(self, request: ApplicableActionsRequest) -> ApplicableActionsResponse:
        """Return the actions that are applicable after the plan in `request`."""
        context = self.create_context(request.deadline_s)
        task = await self.build_actions_task(request, context)
        plan = await parse_plan(task, request.plan)
        return await context.worker_pool.run_job(
            inspection.list_applicable_actions,
            task,
            plan,
            request.query,
            request.limit,
            deadline=context.deadline,
        )

    async def answer_question(self, request: AskRequest) -> AskResponse:
        """Return the vision model's answer to the question about the frames in `request`."""
        return await self.vision.answer_question(request)

    async def answer_prompt(self, prompt: str, *, leave_out: bool = False) -> api.PromptResponse:
        """Return the best answer to the benchmark `prompt`, whatever its verdict.

        If `leave_out`, examples with the task's title are not used.
        """
        context = self.create_context(None)
        task = replace(await run_offloaded(self.parse_prompt, prompt), prompt=prompt, leave_out=leave_out)
        answer, adapter = await self._propose_answer(task, context), self._benchmark_adapters[task.world]
        fields: dict[str, Any] = {"output": adapter.format_answer(task, answer.value)}
        reading = await run_offloaded(adapter.read_as_scorer, task, answer.text) if answer.text else None
        if reading and (repairs := [*reading.faults, *reading.dropped_entries]):
            fields["repairs"] = list(dict.fromkeys(repairs))
        return build_sourced_response(api.PromptResponse, answer, context, **fields)

    async def build_actions_task(self, request: api.ProblemRequest, context: Context) -> ActionsTask:
        """Return the planning task that `request` states, parsed within the deadline of `context`."""
        return (await self._get_task_builder(request).build_problem_tasks(request, context)).actions

    def parse_prompt(self, prompt: str) -> Task[Any]:
        """Return the task that the benchmark `prompt` states.

        Raise TooLarge, or InvalidRequest if no world recognizes it.
        """
        if len(prompt) > api.MAX_PROMPT_LENGTH:
            raise TooLarge(f"prompt: {len(prompt)} characters; the limit is {api.MAX_PROMPT_LENGTH}")
        prompt = normalize_whitespace(prompt)
        for adapter in self._benchmark_adapters.values():
            if task := adapter.parse_prompt(prompt):
                return task
        raise create_field_error(
            "prompt",
            "it is none of the benchmark's prompts, or its headings differ from theirs in letter case or "
            "spacing; for a task of your own, use POST /v1/plan",
        )

    def get_world(self, name: str) -> World[Any, Any]:
        """Return the world `name`, which is created on first use. Raise InvalidRequest if it is unknown."""
        if name not in self._worlds:
            if name not in WORLDS:
                raise create_field_error("world", format_unknown_name("world", name, WORLDS))
            self._worlds[name] = WORLDS[name].create_world(self._config, self.resources)
        return self._worlds[name]

    @property
    def control(self) -> "TrajectoryService":
        """The service of `/v1/trajectories`, which is imported and created on first use."""
        from groundplan.control.service import TrajectoryService

        self._control = self._control or TrajectoryService(self._config, self._strategy_builder, self)
        return self._control

    @property
    def benchmark_worlds(self) -> list[str]:
        """The names of the worlds that have benchmark prompts."""
        return list(self._benchmark_adapters)

    def get_adapter(self, world: str) -> BenchmarkAdapter:
        """Return the benchmark adapter of `world`. Raise InvalidRequest if it has none."""
        if world not in self._benchmark_adapters:
            raise create_field_error("world", format_unknown_name("world", world, self._benchmark_adapters))
        return self._benchmark_adapters[world]

    def get_scene_parser(self, world: str) -> SceneParser[Any]:
        """Return the scene parser of `world`. Raise InvalidRequest if its requests have no `scene`."""
        self._get_pipeline(world)
        parser: SceneParser[Any] | None = self._worlds[world].get_capability(SceneParser)
        if parser is None:
            fields = " and ".join(f"`{name}`" for name in self._worlds[world].goal_fields)
            raise create_field_error("scene", f"the {world} world takes {fields} instead")
        return parser

    def _get_pipeline(self, world: str) -> WorldPipeline:
        if pipeline := self._pipelines.get(world):
            return pipeline
        if world not in (typed_names := WORLDS.list_typed_names()):
            cause = (
                f"the {world} world serves only /v1/episodes"
                if world in WORLDS
                else format_unknown_name("world", world, typed_names)
            )
            raise create_field_error("world", cause)
        pipeline = get_pipeline(self.get_world(world))
        for name, route in self._config.routes.items():
            if (key := tuple(name.split("/")))[0] == world:
                self._routes[world, key[1]] = self._strategy_builder.build_strategy(pipeline, key[1], route)
        return self._pipelines.setdefault(world, pipeline)

    async def _solve_task(self, task: Task[Any], context: Context) -> Answer:
        """Return an answer to `task`.

        A rejected answer raises instead, since a robot executes what it receives.
        """
        await run_offloaded(task.check_feasibility)
        answer = await self._propose_answer(task, context)
        if answer.verdict.status != "rejected":
            return answer
        if isinstance(task, GoalsTask) and answer.source != "model":
            raise Unsure(f"the interpreted goals are infeasible: {answer.verdict.reason}", readings=[])
        verdict = answer.verdict.model_dump(exclude_unset=True)
        raise Rejected(
            f"the rules reject the {answer.source}'s answer: {answer.verdict.failure_message}",
            verdict=verdict,
        )

    async def _solve_and_export(
        self, task: ActionsTask, export_format: str | None, context: Context
    ) -> Answer:
        """Return a plan for `task`, with its text in `export_format` as the response field `export`."""
        if export_format is None:
            return await self._solve_task(task, context)
        answer = await self._solve_task(task, context.allocate_time(0.95))
        export_task = ExportTask(export_format, task.problem, answer.value, answer.details.get("schedule"))
        text = await context.worker_pool.run_job(
            run_export, self.get_world(task.world), export_task, deadline=context.deadline
        )
        return answer._replace(details={**answer.details, "export": text})

    async def _propose_answer(self, task: Task[Any], context: Context) -> Answer:
        # Reserve 2% of the time for the final validation.
        candidate = await self._routes[task.world, task.module].propose_answer(
            task, context.allocate_time(0.98)
        )
        return Answer(
            candidate.value,
            candidate.source,
            *await candidate.get_validation_result(task, context),
            candidate.text,
        )

    def create_context(self, deadline_s: float | None) -> Context:
        """Return a request context whose timeout is the smaller of `deadline_s` and the server's limit."""
        deadline = Deadline.from_timeout(min(deadline_s or self._deadline_s, self._deadline_s))
        return Context(deadline, self._worker_pool, Trace(self._observe_stage))

    def _observe_stage(self, entry: Entry) -> None:
        self._failure_log.observe_stage(entry)
        if self._observer:
            self._observer(entry)

    def _get_task_builder(self, request: api.Request) -> TaskBuilder:
        task_builder = self._get_pipeline(request.world).task_builder
        for field in request.model_fields_set.intersection(task_builder.unsupported_fields):
            raise create_field_error(field, f"not supported in the {request.world} world")
        if isinstance(request, api.SearchFields) and request.export is not None:
            check_export_format(self.get_world(request.world), request.export)
        return task_builder
