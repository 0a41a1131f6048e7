"""Plans for generated tasks, from full scenes and from prompts, validated by the official simulator."""

from collections import Counter
from dataclasses import replace
from random import Random
from typing import Any

from groundplan.eai.virtualhome.simulator import Simulator
from groundplan.eai.wheel import Wheel, open_wheel
from groundplan.errors import GroundplanError
from groundplan.logic.atoms import Action
from groundplan.logic.goal import RequiredAction
from groundplan.pipeline.proposers.planner import find_partial_solution
from groundplan.planning.planner import find_plan, find_solution_node
from groundplan.planning.problem import parse_planning_problem
from groundplan.planning.subgoals import find_subgoals, validate_subgoals
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.virtualhome.eai.action_prompts import format_action_task, parse_action_prompt
from groundplan.worlds.virtualhome.eai.sampling import derive_partial_graph, sample_scene
from groundplan.worlds.virtualhome.generator import generate_task
from groundplan.worlds.virtualhome.scene import parse_scene
from groundplan_benchmarks.harness.measurement import track_progress
from groundplan_benchmarks.harness.options import Seed, Tasks


def run_benchmark(tasks: Tasks = 200, seed: Seed = 0) -> dict[str, Any]:
    """Report how many tasks meet each criterion, and out of how many. A task has 3 to 7 subtasks."""
    wheel, met_counts, total_counts = open_wheel(), Counter[str](), Counter[str]()
    for number in track_progress(range(tasks), "Planning"):
        outcome = evaluate_generated_task(wheel, Random(f"{seed}/{number}"))
        met_counts.update(name for name, is_met in outcome.items() if is_met)
        total_counts.update(outcome.keys())
    return {name: {"count": met_counts[name], "of": total_counts[name]} for name in sorted(total_counts)}


def evaluate_generated_task(wheel: Wheel, rng: Random) -> dict[str, bool]:
    """Generate a task from `wheel`'s scenes with `rng`, plan it from the scene and from its prompt, and
    return each criterion's result.
    """
    graph, deadline = sample_scene(wheel, rng), Deadline.from_timeout(60)
    scene = parse_scene(graph)
    task = generate_task(scene.graph, rng, rng.randint(3, 7))
    problem = parse_planning_problem(scene, task.goals, task.must_do)
    try:
        solution = find_solution_node(problem, deadline)
    except GroundplanError:
        return {"scenes_solved": False}
    solved = Simulator(wheel, graph).validate_plan(solution.extract_plan(), problem.goal)
    subgoals = validate_subgoals(problem, find_subgoals(problem, deadline), deadline)

    partial_scene = derive_partial_graph(solution)
    prompt = format_action_task(partial_scene, problem.goal)
    prompt_plan = find_partial_solution(find_plan, parse_action_prompt(prompt), deadline)
    verbs_only = (
        RequiredAction(tuple(Action(option.verb) for option in required_action.options))
        for required_action in problem.goal.must_do
    )
    prompt_goal = replace(problem.goal, must_do=tuple(verbs_only))
    is_prompt_solved = Simulator(wheel, graph).validate_plan(prompt_plan, prompt_goal, lenient=True)
    # Goals in a prompt have no ids, so they are ambiguous if two objects share a class name.
    class_names = {
        scene.graph.objects_by_name[name].class_name for fact in problem.goal.facts for name in fact.args
    }
    is_ambiguous = any(len(partial_scene.get_objects_by_class(class_name)) > 1 for class_name in class_names)
    return {
        "scenes_solved": solved,
        "wrong_plans": not solved,
        "subgoals_verified": subgoals.status == "verified",
        "prompts_solved": is_prompt_solved,
        f"prompts_{'with' if is_ambiguous else 'without'}_namesakes_solved": is_prompt_solved,
    }
