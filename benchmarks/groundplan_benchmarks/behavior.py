"""BEHAVIOR: new tasks scored by the official simulator, and planning time compared with that simulator's run
time.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any

from groundplan.eai.bddl import open_bddl
from groundplan.eai.behavior.simulator import Simulator
from groundplan.eai.wheel import open_wheel
from groundplan.errors import GroundplanError
from groundplan.logic.atoms import Action
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import Problem, parse_planning_problem
from groundplan.planning.subgoals import find_subgoals
from groundplan.planning.validation import validate_plan
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.behavior.activity import Activity
from groundplan.worlds.behavior.eai import action_prompts, subgoal_prompts
from groundplan.worlds.behavior.eai.activities import (
    load_public_activities,
    load_public_prompts,
    perturb_activity,
)
from groundplan.worlds.behavior.generator import generate_activity
from groundplan.worlds.behavior.objects import Taxonomy
from groundplan.worlds.behavior.parser import parse_scene
from groundplan_benchmarks.harness.measurement import measure_min_ms
from groundplan_benchmarks.harness.options import Seed, Tasks

_TASK_TIMEOUT_S = 20
_SCALES = (1, 2, 5, 10)
_TASKS_PER_SCALE = 20
_REPETITIONS = 3


def run_benchmark(tasks: Tasks = 200, seed: Seed = 0) -> dict[str, Any]:
    """Score plans for new tasks: half are generated with 3 to 6 subtasks, and half are perturbed public
    tasks.
    """
    wheel, bddl, rng = open_wheel(), open_bddl(), Random(seed)
    public, taxonomy, half = load_public_activities(wheel, bddl), bddl.taxonomy, max(1, tasks // 2)
    originals = rng.sample(list(public.values()), len(public))
    generated = [generate_activity(rng, rng.randint(3, 6)) for _ in range(half)]
    perturbed = [perturb_activity(originals[number % len(originals)], rng) for number in range(half)]

    prompts = load_public_prompts(wheel, bddl, "as")
    loaders = {task: partial(action_prompts.parse_action_prompt, prompts[task], taxonomy) for task in public}
    plans = {task: _plan_and_verify(load_problem) for task, load_problem in loaders.items()}
    return {
        "drawn": score_activities(generated, taxonomy),
        "altered": score_activities(perturbed, taxonomy),
        "public_seconds": {
            "planning": round(sum(map(_time_planning, loaders.values())), 3),
            "simulator": round(Simulator(public).time_plans(plans), 3),
        },
        "growth": measure_scaling(seed, taxonomy),
    }


def score_activities(activities: list[Activity], taxonomy: Taxonomy) -> dict[str, Any]:
    """Return the official simulator's results for `activities`, each given as an action prompt, a subgoal
    prompt and a BDDL scene.

    `taxonomy` supplies the objects' properties.
    """
    activities_by_name = {
        f"{activity.title}_{number}": activity for number, activity in enumerate(activities)
    }
    simulator = Simulator(activities_by_name)
    answers: dict[str, dict[str, str]] = {"actions": {}, "subgoals": {}, "scenes": {}}
    for task, prompts in simulator.generate_prompts().items():
        with suppress(GroundplanError):
            problem = action_prompts.parse_action_prompt(prompts["as"], taxonomy)
            answers["actions"][task] = action_prompts.format_action_answer(
                problem, find_plan(problem, _create_deadline())
            )
        with suppress(GroundplanError):
            problem = subgoal_prompts.parse_subgoal_prompt(prompts["sd"], taxonomy)
            subgoals = find_subgoals(problem, _create_deadline())
            answers["subgoals"][task] = subgoal_prompts.format_subgoal_answer(problem, subgoals)
        with suppress(GroundplanError):
            problem = _parse_bddl_problem(activities_by_name[task].substitute_object_names(), taxonomy)
            answers["scenes"][task] = action_prompts.format_action_answer(
                problem, find_plan(problem, _create_deadline())
            )
    reports = {
        input_format: simulator.score_answers("sd" if input_format == "subgoals" else "as", format_answers)
        for input_format, format_answers in answers.items()
    }
    return {input_format: _summarize_report(report) for input_format, report in reports.items()}


def measure_scaling(seed: int, taxonomy: Taxonomy) -> dict[str, dict[str, float]]:
    """Return the mean object count and planning time of the tasks from `seed`, at increasing numbers of
    objects per subtask.
    """
    results = {}
    for scale in _SCALES:
        activities = [generate_activity(Random(f"{seed}/{n}"), 4, scale) for n in range(_TASKS_PER_SCALE)]
        seconds = sum(
            _time_planning(partial(_parse_bddl_problem, activity.bddl, taxonomy)) for activity in activities
        )
        objects = sum(len(activity.names) for activity in activities)
        results[f"x{scale}"] = {
            "objects": objects / _TASKS_PER_SCALE,
            "ms": round(1000 * seconds / _TASKS_PER_SCALE, 2),
        }
    return results


def _summarize_report(report: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "count": report["tasks"] - len(report["failures"]),
        "of": report["tasks"],
        "failures": report["failures"],
    }


def _parse_bddl_problem(bddl: str, taxonomy: Taxonomy) -> Problem[Any]:
    scene = parse_scene(bddl, taxonomy)
    return parse_planning_problem(scene, scene.default_goals)


def _create_deadline() -> Deadline:
    return Deadline.from_timeout(_TASK_TIMEOUT_S)


def _plan_and_verify(load_problem: Callable[[], Problem[Any]]) -> list[Action]:
    problem = load_problem()
    plan = find_plan(problem, _create_deadline())
    validate_plan(problem, plan, _create_deadline())
    return plan


def _time_planning(load_problem: Callable[[], Problem[Any]]) -> float:
    """Return the minimum time in seconds, over several runs, to parse a problem, plan and verify."""
    return measure_min_ms(_plan_and_verify, [load_problem] * _REPETITIONS) / 1000
