"""Property test: plans for random goals make physical sense and also work in the official simulator."""

from collections import Counter
from random import Random

import pytest

from groundplan.eai.virtualhome.simulator import Simulator
from groundplan.errors import NoPlan, TimedOut
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import parse_planning_problem
from groundplan.planning.validation import validate_plan
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.virtualhome.randomization import randomize_scene
from groundplan.worlds.virtualhome.scene import parse_scene
from support import create_test_deadline
from support.virtualhome_physics import PhysicalHouse, build_house_with_doors

# Few objects, so that goals interact.
CLASSES_BY_ROLE = {
    "item": ["food_apple", "plate", "tray", "cup", "water_glass", "milk", "phone"],
    "surface": ["table", "desk", "nightstand", "plate", "tray", "bathroom_counter"],
    "container": ["freezer", "cupboard", "microwave", "dresser"],
    "liquid": ["milk", "water"],
    "vessel": ["cup", "water_glass"],
    "seat": ["couch", "bed", "chair"],
    "device": ["television", "microwave", "toaster"],
    "room": ["kitchen", "bedroom", "bathroom", "living_room"],
    "door": ["door"],
}
GOAL_TEMPLATES = [
    *("ON({item}, {surface})", "INSIDE({item}, {container})", "INSIDE({item}, {room})") * 2,
    *("not ON({item}, {surface})", "not INSIDE({item}, {container})", "not INSIDE({item}, {room})"),
    *("INSIDE({liquid}, {vessel})", "HOLDS(character, {item})", "CLOSED({container})", "CLOSED({door})"),
    *("ON(character, {seat})", "not SITTING(character)", "INSIDE(character, {room})"),
    *("CLOSE(character, {item})", "CLOSE(character, {surface})", "FACING(character, {device})"),
    *("ON({device})", "PLUGGED_OUT({device})", "CLEAN({item})"),
]
ACTION_TEMPLATES = [
    "POUR({liquid}, {vessel})",
    "TOUCH({item})",
    "WASH({item})",
    "SIT({seat})",
    "LOOKAT({item})",
]


def sample_problem(rng):
    graph = randomize_scene(build_house_with_doors(), rng)
    scene = parse_scene(graph)

    def fill_template(template):
        instances = scene.graph.objects_by_class
        return template.format_map(
            {role: instances[rng.choice(names)][-1] for role, names in CLASSES_BY_ROLE.items()}
        )

    goals = [fill_template(template) for template in rng.choices(GOAL_TEMPLATES, k=rng.randint(1, 4))]
    must_do = [fill_template(template) for template in rng.choices(ACTION_TEMPLATES, k=rng.randint(0, 1))]
    avoid = [fill_template("{room}")] if rng.random() < 0.15 else []
    return graph, avoid, parse_planning_problem(scene, goals, must_do, avoid)


def check_random_plans(seeds, wheel=None):
    outcome_counts = Counter()
    for seed in seeds:
        graph, avoid, problem = sample_problem(Random(seed))
        try:
            plan = find_plan(problem, Deadline.from_timeout(2))
        except (NoPlan, TimedOut) as error:
            outcome_counts[type(error).__name__] += 1
            continue
        context = f"seed {seed}: {list(map(str, problem.goal.facts))} by {' '.join(map(str, plan))}"
        verdict, node = validate_plan(problem, plan, create_test_deadline())
        assert verdict.status == "verified", context
        house = PhysicalHouse(graph, avoid)
        for action in plan:
            house.apply_action(*action)
        assert False not in map(house.evaluate_fact, problem.goal.facts), context
        side_effects = {str(effect.fact) for effect in problem.get_side_effects(node)}
        assert {f"DROPPED({name})" for name in house.dropped} <= side_effects, context
        outcome_counts["planned"] += 1
        if wheel:
            outcome_counts["simulated"] += bool(Simulator(wheel, graph).validate_plan(plan, problem.goal))
    return outcome_counts


def test_random_plans_make_physical_sense():
    assert check_random_plans(range(100))["planned"] >= 75


@pytest.mark.slow
def test_random_plans_work_in_official_simulator(wheel):
    outcome_counts = check_random_plans(range(100, 1100), wheel)
    print(dict(outcome_counts))
    assert outcome_counts["planned"] >= 750
    assert outcome_counts["simulated"] >= 0.98 * outcome_counts["planned"]
