"""Scenes, prompts and plans for the BEHAVIOR tests."""

import re

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.goal import Goal
from groundplan.logic.world import PreconditionError
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import Problem, SearchNode, parse_planning_problem
from groundplan.planning.validation import validate_plan
from groundplan.worlds.behavior.demo import demo_scene
from groundplan.worlds.behavior.parser import parse_scene
from groundplan.worlds.behavior.vocabulary import EFFECT_BY_VERB, PROPERTY_FOR_STATE, VERBS
from support import create_test_deadline

ACTION_PROMPT = """Your task:
Input:
initial environment state:
['inside', 'peach_0', 'fridge_9']
['inside', 'rag_0', 'microwave_3']
['stained', 'table_lamp_2']
['onfloor', 'agent.n.01_1', 'room_floor_kitchen_0']

target environment state:
['exists', 'jar.n.01', '-', 'jar.n.01', 'and', 'inside', 'peach_0', 'jar.n.01', 'not', 'open', 'jar.n.01']
['not', 'inside', 'rag_0', 'microwave_3']

interactable objects:
{'name': 'peach_0', 'category': 'peach.n.03'}
{'name': 'fridge_9', 'category': 'electric_refrigerator.n.01'}
{'name': 'microwave_3', 'category': 'microwave.n.02'}
{'name': 'table_lamp_2', 'category': 'lamp.n.02'}
{'name': 'jar_0', 'category': 'jar.n.01'}
{'name': 'rag_0', 'category': 'rag.n.01'}
{'name': 'room_floor_kitchen_0', 'category': 'floor.n.01'}

Please output the list of action commands."""

SUBGOAL_PROMPT = """# Target Task: storing_fruit
## Relevant objects in this scene
{'name': 'peach.0', 'category': 'peach_n_03'}
{'name': 'fridge.9', 'category': 'electric_refrigerator_n_01'}
{'name': 'jar.0', 'category': 'jar_n_01'}

## Initial States
inside(peach.0, fridge.9)

## Goal States
exists(jar_n_01, (inside(peach.0, jar_n_01) and (not open(jar_n_01))))

## Output: Based on initial states in this task"""


def build_behavior_kitchen(*facts, without=()):
    """Return the demo kitchen with `facts` added and the objects `without` removed.

    A location fact replaces the object's previous one.
    """
    scene = demo_scene()
    displaced_names = {
        *without,
        *(m[1] for fact in facts if (m := re.match(r"(?:inside|on\w+|hold\w+)\((\w+)", fact))),
    }
    scene["objects"] = [
        scene_object for scene_object in scene["objects"] if scene_object["name"] not in without
    ]
    kept = [f for f in scene["facts"] if "," not in f or re.findall(r"\w+", f)[1] not in displaced_names]
    return scene | {"facts": [*kept, *facts]}


def build_behavior_problem(goals, scene=None, **constraints):
    return parse_planning_problem(parse_scene(scene or build_behavior_kitchen()), goals, **constraints)


def plan_and_validate(goals, scene=None, **constraints):
    """Return a verified plan for `goals`, and its side effects."""
    problem = build_behavior_problem(goals, scene, **constraints)
    plan = find_plan(problem, create_test_deadline())
    verdict, node = validate_plan(problem, plan, create_test_deadline())
    assert verdict.status == "verified"
    return list(map(str, plan)), [str(effect.fact) for effect in problem.get_side_effects(node)]


def get_behavior_verdict(plan, goals=(), scene=None):
    problem = build_behavior_problem(goals, scene)
    return validate_plan(
        problem, list(map(problem.scene.parse_action, plan.split())), create_test_deadline()
    )[0]


def build_behavior_request(**fields):
    return {"world": "behavior", "scene": build_behavior_kitchen()} | fields


def sample_behavior_action(objects, names, rng):
    """Return a random action on `names`, usually one that its object affords, since few others are
    applicable.
    """
    verb = rng.choice([*VERBS, *["RIGHT_GRASP", "LEFT_GRASP", "CLEAN", "OPEN"] * 3])
    candidates = [
        n
        for n in names
        if verb in EFFECT_BY_VERB and objects.has_property(n, PROPERTY_FOR_STATE[EFFECT_BY_VERB[verb][0]])
    ]
    return Action(
        verb,
        tuple(
            rng.choice(candidates if candidates and rng.random() < 0.9 else names) for _ in range(VERBS[verb])
        ),
    )


def sample_behavior_walk(scene, rng, length):
    """Return at least `length` random actions on a few objects, so that they interact.

    Some are inapplicable, and some have their preconditions achieved first.
    """
    all_names = list(scene.objects.by_name)
    names = rng.sample(all_names, min(7, len(all_names)))
    means_ends, node, plan = (
        MeansEndsSearch(Problem(scene, Goal()), create_test_deadline()),
        SearchNode(scene.initial_state),
        [],
    )
    while len(plan) < length:
        if rng.random() < 0.15:
            prepared = next(
                means_ends.perform_action(node, sample_behavior_action(scene.objects, all_names, rng)), node
            )
            plan, node = plan + prepared.extract_plan()[len(node.extract_plan()) :], prepared
        action = sample_behavior_action(scene.objects, names + node.state.get_held_objects(), rng)
        try:
            node = means_ends.problem.apply_action(node, action)
        except PreconditionError:
            plan += [action] * (rng.random() < 0.3)
        else:
            plan.append(action)
    return plan


def mutate_plan(plan, scene, rng):
    """Return `plan` with a few steps dropped, repeated or replaced."""
    plan = list(plan)
    for _ in range(rng.randint(1, 3)):
        one, other = rng.randrange(len(plan)), rng.randrange(len(plan))
        unrelated_action = sample_behavior_action(scene.objects, list(scene.objects.by_name), rng)
        plan[one : one + 1] = rng.choice(
            [[plan[other]], [plan[one]] * 2, [unrelated_action], [] if len(plan) > 1 else plan[:]]
        )
    return plan


def to_simulator_facts(state):
    """Return the facts of `state` as the simulator reports them: a sliced object has the facts that both
    halves share.
    """
    own = state.get_facts()
    wholes = ((state.objects.by_name[fact.args[0]].sliced_from, fact) for fact in own)
    shared = [Fact(fact.predicate, (whole, *fact.args[1:])) for whole, fact in wholes if whole]
    return {
        str(fact)
        for fact in own + shared
        if state.is_satisfied(fact) and len(set(fact.args)) == len(fact.args)
    }
