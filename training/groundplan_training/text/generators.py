"""Infinite, seeded task generators. A generated task has the same name in every module."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from random import Random
from typing import Any

from groundplan.eai.wheel import Wheel
from groundplan.errors import NoPlan, TimedOut
from groundplan.io.disk_cache import compute_digest
from groundplan.pipeline.prompt_adapter import BenchmarkAdapter
from groundplan.pipeline.prompting.answers import format_plain_answer
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, Module, SubgoalsTask, Task
from groundplan.planning.action_elimination import eliminate_redundant_actions
from groundplan.planning.conflicts import check_goal_consistency
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.problem import Problem, SearchNode, parse_planning_problem
from groundplan.planning.search import BestFirstSearch
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.behavior.generator import generate_activity
from groundplan.worlds.protocol import SceneParser, World, require_capability
from groundplan.worlds.virtualhome.eai.official_prompts import OfficialPrompts
from groundplan.worlds.virtualhome.eai.prompt_fields import PromptFieldBuilder
from groundplan.worlds.virtualhome.eai.sampling import derive_partial_graph, sample_scene
from groundplan.worlds.virtualhome.scene import VirtualHomeScene, parse_scene
from groundplan_training.text.goal_sampling import sample_goals
from groundplan_training.text.instruction_sampling import InstructionSampler
from groundplan_training.text.training_context import TaskItem

_TASK_TYPES: dict[str, type[ActionsTask | SubgoalsTask]] = {"actions": ActionsTask, "subgoals": SubgoalsTask}
_TASKS_PER_SCENE = 40
_BENCHMARK_PROMPT_FRACTION = 0.7
# A step limit is used because a timeout would make the generated tasks depend on the machine's load.
_MAX_SEARCH_STEPS = 12


def generate_tasks(
    world: World[Any, Any], module: Module, wheel: Wheel, seed: int | str
) -> Iterator[tuple[str, Task[Any]]]:
    """Return an infinite iterator of `(name, task)` for `module` in `world`, determined by
    `seed`. `wheel` supplies the VirtualHome scenes.
    """
    adapter = require_capability(world, BenchmarkAdapter)
    if world.name == "virtualhome":
        return _generate_virtualhome_tasks(adapter, module, wheel, seed)
    return _generate_behavior_tasks(adapter, require_capability(world, SceneParser), module, seed)


def generate_goals_tasks(adapter: BenchmarkAdapter, wheel: Wheel, seed: int | str) -> Iterator[TaskItem]:
    """Yield VirtualHome goals tasks with gold answers, determined by `seed`, about the classes in `wheel`.

    A task with a title is a benchmark prompt, parsed by `adapter`. The others are typed requests.
    """
    sampler = InstructionSampler(wheel.read_resource("properties_data.json"))
    for task_index in count():
        sample = sampler.sample_instruction(Random(name := f"{seed}/instruction/{task_index}"))
        task = GoalsTask(
            adapter.world, VirtualHomeScene(sample.graph), sample.instruction, title=sample.title
        )
        if sample.title:
            # A task that has a prompt lists all its objects, instead of those that the instruction suggests.
            task = replace(task, prompt=adapter.format_official_prompt(replace(task, prompt=sample.title)))
        gold = format_plain_answer(task, sample.label)
        yield TaskItem(name, task, gold, compute_digest([sample.instruction, gold]))


def parse_benchmark_prompt(adapter: BenchmarkAdapter, prompt: str) -> Task[Any] | None:
    """Return the task that `adapter` parses from `prompt`, with the prompt attached, or None if the prompt is
    not recognized.
    """
    task = adapter.parse_prompt(prompt)
    return task and replace(task, prompt=prompt)


def _generate_virtualhome_tasks(
    adapter: BenchmarkAdapter, module: Module, wheel: Wheel, seed: int | str
) -> Iterator[tuple[str, Task[Any]]]:
    """Yield solvable tasks: most as benchmark prompts with a partial scene, the rest as typed requests with
    the full scene.
    """
    official_prompts = OfficialPrompts(wheel, PromptFieldBuilder(None, None))
    for scene_index in count():
        scene = parse_scene(sample_scene(wheel, Random(f"{seed}/{scene_index}")))
        for task_index in range(_TASKS_PER_SCENE):
            rng = Random(name := f"{seed}/{scene_index}/{task_index}")
            goal_spec = sample_goals(scene.graph, rng)
            problem = parse_planning_problem(scene, goal_spec.goals, goal_spec.must_do)
            if not (solution := _find_short_solution(problem)):
                continue
            task: Task[Any] | None = _TASK_TYPES[module](adapter.world, problem)
            if task and rng.random() < _BENCHMARK_PROMPT_FRACTION:
                is_plan = module == "actions"
                prompt = (
                    official_prompts.format_action_prompt(derive_partial_graph(solution), problem.goal)
                    if is_plan
                    else official_prompts.format_prompt(task)
                )
                task = parse_benchmark_prompt(adapter, prompt)
            if isinstance(task, ActionsTask | SubgoalsTask) and _find_short_solution(task.problem):
                yield name, task


def _find_short_solution(problem: Problem[Any]) -> SearchNode[Any] | None:
    """Return a solution, or None if the goal already holds or no plan is found within `_MAX_SEARCH_STEPS`."""
    with suppress(NoPlan, TimedOut):
        check_goal_consistency(problem)
        means_ends = MeansEndsSearch(problem, deadline := Deadline.from_timeout(10))
        search = BestFirstSearch(means_ends, SearchNode(means_ends.heuristic.get_initial_state()))
        if search.expand_nodes(_MAX_SEARCH_STEPS) and search.solution and search.solution.parent:
            return eliminate_redundant_actions(problem, search.solution, deadline)
    return None


def _generate_behavior_tasks(
    adapter: BenchmarkAdapter, parser: SceneParser[Any], module: Module, seed: int | str
) -> Iterator[tuple[str, Task[Any]]]:
    for task_index in count():
        rng = Random(name := f"{seed}/{task_index}")
        activity = generate_activity(rng, rng.randint(1, 4))
        scene = parser.parse_scene(activity.substitute_object_names())
        yield (
            name,
            _TASK_TYPES[module](
                adapter.world, parse_planning_problem(scene, scene.default_goals), title=activity.title
            ),
        )
