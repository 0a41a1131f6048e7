"""Reads the prompts of an evaluation, and generates new ones."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from groundplan.config.settings import Settings
from groundplan.eai.rows import read_rows
from groundplan.errors import InvalidRequest, NoPlan, TimedOut
from groundplan.io.files import describe_path
from groundplan.pipeline.prompt_adapter import PromptAdapter
from groundplan.pipeline.prompting.prompter import Prompter
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.pipeline.tasks import ActionsTask
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import parse_planning_problem
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.resources import load_resources
from groundplan.worlds.protocol import SceneParser, require_capability
from groundplan.worlds.registry import WORLDS
from groundplan_cli.batch_answers import parse_prompt_row

_PLANNING_TIMEOUT_S = 30


class PromptRow(NamedTuple):
    """A `prompt`. `task` holds the request fields that define it, unless it is one of the benchmark's."""

    prompt: str
    task: dict[str, Any] | None

    @property
    def digest(self) -> str:
        """A hash of `prompt`, by which a stored output is matched to it."""
        return hashlib.sha256(self.prompt.encode(errors="replace")).hexdigest()[:16]


def read_prompt_rows(path: Path) -> dict[str, PromptRow]:
    """Return the rows of the prompt file at `path` by identifier. Raises InvalidRequest if it is invalid."""
    rows, identifiers = {}, set[str | int]()
    for row_number, row in enumerate(read_rows(path, "llm_prompt"), start=1):
        try:
            identifier, prompt = parse_prompt_row(row, identifiers)
            if not isinstance(row.get("task"), dict | None):
                raise InvalidRequest("`task` must be an object with the fields of a /v1/verify request")
        except InvalidRequest as error:
            raise InvalidRequest(f"{describe_path(path)}, row {row_number}: {error}") from None
        rows[str(identifier).strip()] = PromptRow(prompt, row.get("task"))
    if len({row.task is None for row in rows.values()}) != 1:
        raise InvalidRequest(f"{describe_path(path)} must have rows, and a `task` in all or none of them")
    return rows


def generate_prompt_rows(world_name: str, row_count: int, seed: int) -> list[dict[str, Any]]:
    """Return `row_count` rows of action prompts in `world_name` with their tasks, determined by `seed`."""
    return list(islice(_iter_solvable_rows(world_name, seed), row_count))


def _iter_solvable_rows(world_name: str, seed: int) -> Iterator[dict[str, Any]]:
    world = WORLDS[world_name].create_world(resources=load_resources(Settings.from_options()))
    parser: SceneParser[Any] = require_capability(world, SceneParser)
    prompter = Prompter(require_capability(world, PromptAdapter), Templates(), "rewritten", "")
    for number in count():
        fields = _TASK_GENERATORS[world_name](Random(f"{seed}/{number}"))
        scene = parser.get_rules(parser.load_scene(fields["scene"]))
        goals = fields.get("goals", scene.default_goals)
        problem = parse_planning_problem(scene, goals, fields.get("must_do", ()))
        with suppress(NoPlan, TimedOut):
            if find_plan(problem, Deadline.from_timeout(_PLANNING_TIMEOUT_S)):
                yield {
                    "identifier": f"{world_name}-{seed}-{number}",
                    "llm_prompt": prompter.build_prompt(ActionsTask(world_name, problem)).text,
                    "task": {"world": world_name, **fields},
                }


def _generate_virtualhome_task(rng: Random) -> dict[str, Any]:
    from groundplan.worlds.virtualhome import demo, generator, randomization, scene

    graph = randomization.randomize_scene(demo.demo_scene(), rng)
    task = generator.generate_task(scene.parse_scene(graph).graph, rng, rng.randint(1, 4))
    return {"scene": graph, "goals": task.goals, "must_do": task.must_do}


def _generate_behavior_task(rng: Random) -> dict[str, Any]:
    from groundplan.worlds.behavior.generator import generate_activity

    return {"scene": generate_activity(rng, rng.randint(1, 3)).substitute_object_names()}


_TASK_GENERATORS = {"virtualhome": _generate_virtualhome_task, "behavior": _generate_behavior_task}
