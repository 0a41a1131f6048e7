"""Implements the playground's own endpoints."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field

from groundplan import api
from groundplan.errors import GroundplanError, InvalidRequest, TooLarge, create_field_error
from groundplan.pipeline.exports import PlanExporter, check_export_format
from groundplan.pipeline.task_builder import parse_plan
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, SubgoalsTask, Task, TransitionsTask
from groundplan.planning.problem import Problem, parse_planning_problem
from groundplan.playground.answers import (
    ParsedAnswerResponse,
    build_answer_response,
    build_invalid_step_response,
    parse_model_output,
)
from groundplan.playground.plan_actions import (
    ExportRequest,
    ExportResponse,
    build_explained_response,
    build_export_response,
)
from groundplan.playground.storyboard import Storyboard, build_storyboard
from groundplan.runtime.context import Context
from groundplan.runtime.offloading import run_offloaded
from groundplan.service import Service
from groundplan.worlds.protocol import RendererProvider
from groundplan.worlds.registry import WORLDS

_MAX_TITLE_LENGTH = 100


class PromptRequest(api.Request):
    """A request that contains a benchmark prompt."""

    world: str = Field("", description="Ignored: the world is inferred from the prompt")
    prompt: str


class AnswerRequest(PromptRequest):
    """A benchmark prompt and a model's answer to it."""

    output: str = Field(max_length=api.MAX_PROMPT_LENGTH, description="The model's raw answer")


class PromptPlanRequest(PromptRequest):
    """A benchmark prompt and a plan to display in its scene."""

    plan: list[api.Entry] = Field([], max_length=api.MAX_STEPS)


class PromptTitlesRequest(api.Body):
    """Benchmark prompts to label in the prompt picker."""

    prompts: list[str] = Field(max_length=25)


@dataclass(frozen=True)
class Presenter:
    """Builds the playground's responses with `service`."""

    service: Service

    async def build_scene_storyboard(self, request: api.VerifyRequest) -> Storyboard:
        """Return the storyboard of `request.plan` in `request.scene`."""
        problem = await run_offloaded(self._parse_problem, request)
        return await self._build_storyboard_in_worker(request.world, problem, request)

    async def build_prompt_storyboard(self, request: PromptPlanRequest) -> Storyboard:
        """Return the storyboard of `request.plan` in the scene of `request.prompt`."""
        match task := await run_offloaded(self.service.parse_prompt, request.prompt):
            case ActionsTask() | SubgoalsTask():
                return await self._build_storyboard_in_worker(task.world, task.problem, request)
            case GoalsTask():
                return await self._build_storyboard_in_worker(
                    task.world, parse_planning_problem(task.scene, []), request
                )
        raise create_field_error("prompt", "contains no scene to render")

    async def verify_plan(self, request: api.VerifyRequest) -> api.VerifyResponse:
        """Return the verdict on `request.plan` with its state changes, for a world without a renderer."""
        context = self.service.create_context(request.deadline_s)
        task = await self._build_actions_task(request, context)
        plan = await parse_plan(task, request.plan)
        return await context.worker_pool.run_job(
            build_explained_response, task, plan, deadline=context.deadline
        )

    async def export_plan(self, request: ExportRequest) -> ExportResponse:
        """Return `request.plan` in `request.export_format`."""
        context = self.service.create_context(request.deadline_s)
        task = await self._build_actions_task(request, context)
        check_export_format(world := self.service.get_world(task.world), request.export_format)
        plan = await parse_plan(task, request.plan)
        return await context.worker_pool.run_job(
            build_export_response, world, task, plan, request.export_format, deadline=context.deadline
        )

    def get_export_formats(self) -> dict[str, list[str]]:
        """Return the export formats of each world that has any."""
        worlds = map(self.service.get_world, WORLDS.list_typed_names())
        exporters = {world.name: world.get_capability(PlanExporter) for world in worlds}
        return {name: list(exporter.export_formats) for name, exporter in exporters.items() if exporter}

    async def parse_answer(self, request: AnswerRequest) -> ParsedAnswerResponse:
        """Parse and validate `request.output` as an answer to `request.prompt`."""
        context = self.service.create_context(request.deadline_s)
        task = replace(await run_offloaded(self.service.parse_prompt, request.prompt), prompt=request.prompt)
        adapter, reference = self.service.get_adapter(task.world), None
        try:
            answer, reading = await run_offloaded(parse_model_output, adapter, task, request.output)
        except InvalidRequest:
            if response := await run_offloaded(build_invalid_step_response, adapter, task, request.output):
                return response
            raise
        if task.module in ("goals", "transitions"):
            with suppress(GroundplanError):  # The answer can be shown without a comparison.
                own_output = (await self.service.answer_prompt(request.prompt)).output
                reference, _ = parse_model_output(adapter, task, own_output)
        return await context.worker_pool.run_job(
            build_answer_response, task, answer, reading, reference, deadline=context.deadline
        )

    async def get_prompt_titles(self, request: PromptTitlesRequest) -> list[str]:
        """Return a short description of the task in each of `request.prompts`, or "" if it is unreadable."""
        titles = []
        for prompt in request.prompts:
            try:
                titles.append(
                    _describe_task(await run_offloaded(self.service.parse_prompt, prompt))[:_MAX_TITLE_LENGTH]
                )
            except (InvalidRequest, TooLarge):
                titles.append("")
            await asyncio.sleep(0)  # Other requests run between prompts.
        return titles

    def get_example_prompts(self) -> list[dict[str, str]]:
        """Return each world's demo tasks as benchmark prompts, or none if the benchmark is not downloaded."""
        rows = []
        for world in sorted(self.service.benchmark_worlds, reverse=True):
            for task in self._build_demo_tasks(world):
                if prompt := self.service.get_adapter(world).format_official_prompt(task):
                    rows.append({"identifier": f"{world}: {task.module}", "llm_prompt": prompt})
        return rows

    async def _build_actions_task(self, request: api.ProblemRequest, context: Context) -> ActionsTask:
        if request.scene is not None:
            parser = self.service.get_scene_parser(request.world)
            scene = await run_offloaded(parser.load_scene, request.scene)
            request = request.model_copy(update={"scene": scene})
        return await self.service.build_actions_task(request, context)

    def _build_demo_tasks(self, world: str) -> list[Task[Any]]:
        requests = WORLDS[world].load_demo_requests()
        problem = self._parse_problem(api.ActionsRequest.from_fields(requests["actions"]))
        return [
            ActionsTask(world, problem),
            SubgoalsTask(world, problem),
            GoalsTask(world, problem.scene, requests["goals"]["instruction"]),
        ]

    def _get_renderer_provider(self, world: str) -> RendererProvider:
        if (provider := self.service.get_world(world).get_capability(RendererProvider)) is None:
            raise create_field_error("world", f"the playground cannot draw scenes of the {world} world")
        return provider

    def _parse_problem(self, request: api.ProblemRequest) -> Problem[Any]:
        self._get_renderer_provider(request.world)
        parser = self.service.get_scene_parser(request.world)
        scene = parser.get_rules(parser.load_scene(request.scene))
        goals = request.goals if "goals" in request.model_fields_set else scene.default_goals
        return parse_planning_problem(
            scene, goals, request.must_do, request.avoid, request.skills, request.ordered_goals
        )

    async def _build_storyboard_in_worker(
        self, world: str, problem: Problem[Any], request: api.VerifyRequest | PromptPlanRequest
    ) -> Storyboard:
        context = self.service.create_context(request.deadline_s)
        return await context.worker_pool.run_job(
            build_storyboard,
            self._get_renderer_provider(world),
            problem,
            request.plan,
            deadline=context.deadline,
        )


def _describe_task(task: Task[Any]) -> str:
    if task.title:
        return task.title
    match task:
        case GoalsTask():
            return task.instruction
        case ActionsTask() | SubgoalsTask():
            return ", ".join(map(str, (*task.problem.goal.conditions, *task.problem.goal.must_do)))
        case TransitionsTask():
            return ", ".join(task.actions)
    return ""
