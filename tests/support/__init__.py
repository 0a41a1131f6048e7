"""Scenes and plans for tests."""

import os
import re
import time

from groundplan.logic.atoms import Action
from groundplan.logic.goal import Goal
from groundplan.logic.world import PreconditionError
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.problem import Problem, SearchNode
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES, has_affordance
from groundplan.worlds.virtualhome.demo import demo_scene


def create_test_deadline():
    return Deadline.from_timeout(30)


def load_recorded_plan(wheel, recording):
    steps = re.findall(r"^\[(\w+)\](.*)", wheel.read_program(recording), re.MULTILINE)
    objects = re.compile(r"<(.+?)> \(\d+\.(\d+)\)")
    return [Action(verb.upper(), tuple(map(".".join, objects.findall(rest)))) for verb, rest in steps]


def sample_virtualhome_action(scene_objects, rng):
    """Return a random action on `scene_objects`, usually one that its objects afford, since few others are
    applicable.
    """
    verb = rng.choice([*VERB_SIGNATURES, *["WALK", "GRAB", "PUTBACK", "PUTIN", "OPEN", "FIND"] * 4])
    args = []
    for position in range(len(VERB_SIGNATURES[verb])):
        candidates = [
            scene_object for scene_object in scene_objects if has_affordance(verb, scene_object, position)
        ]
        args.append(str(rng.choice(candidates if candidates and rng.random() < 0.9 else scene_objects)))
    return Action(verb, tuple(args))


def sample_virtualhome_walk(scene, rng, length):
    """Return at least `length` random actions on a few objects, so that they interact.

    Some are inapplicable, and some have their preconditions achieved first.
    """
    all_objects = list(scene.graph.objects.values())
    scene_objects = rng.sample(
        [scene_object for scene_object in all_objects if scene_object.properties], 8
    ) + rng.sample(all_objects, 2)
    scene_objects += scene.initial_state.get_held_objects()
    scene_objects += [
        box for scene_object in scene_objects for box in scene.initial_state.get_containers(scene_object)
    ]
    problem = Problem(scene, Goal())
    means_ends, node, plan = (
        MeansEndsSearch(problem, create_test_deadline()),
        SearchNode(scene.initial_state),
        [],
    )
    while len(plan) < length:
        if rng.random() < 0.1:
            prepared = next(
                means_ends.perform_action(node, sample_virtualhome_action(all_objects, rng)), node
            )
            plan, node = plan + prepared.extract_plan()[len(node.extract_plan()) :], prepared
        action = sample_virtualhome_action(scene_objects, rng)
        try:
            node = problem.apply_action(node, action)
        except PreconditionError:
            plan += [action] * (rng.random() < 0.3)
        else:
            plan.append(action)
    return plan


def build_house(states=None, edges=(), without=()):
    """Return the demo house with changed `states`, added `edges`, and no edges of the objects `without`.

    A class name denotes its first instance.
    """
    graph = demo_scene()
    first = {node["class_name"]: node for node in reversed(graph["nodes"])}
    for class_name, state_names in (states or {}).items():
        first[class_name]["states"] = state_names.split()
    detached_ids = {first[class_name]["id"] for class_name in without}
    graph["edges"] = [
        edge for edge in graph["edges"] if detached_ids.isdisjoint((edge["from_id"], edge["to_id"]))
    ]
    for source, relation, target in map(str.split, edges):
        graph["edges"].append(
            {"from_id": first[source]["id"], "relation_type": relation, "to_id": first[target]["id"]}
        )
    return graph


def build_house_holding(*class_names, **changes):
    """Return the demo house with objects of `class_names` in the robot's hands, right hand first."""
    edges = [
        f"character {hand} {class_name}"
        for hand, class_name in zip(("HOLDS_RH", "HOLDS_LH"), class_names, strict=False)
    ]
    return build_house(
        edges=edges + [f"{class_name} INSIDE kitchen" for class_name in class_names],
        without=class_names,
        **changes,
    )


def get_object_name(class_name, index=0):
    """Return the full name of instance `index` of `class_name` in the demo house."""
    return [
        f"{class_name}.{node['id']}" for node in demo_scene()["nodes"] if node["class_name"] == class_name
    ][index]


def format_without_ids(items):
    """Return the facts or actions `items` on one line, without object ids."""
    return re.sub(r"\.-?\d+", "", " ".join(map(str, items)))


def build_virtualhome_request(**fields):
    return {"world": "virtualhome", "scene": demo_scene()} | fields


def build_intractable_request(size):
    """Return a request with `size` boxes whose search outlasts any test."""
    graph = demo_scene()
    kitchen, start = graph["nodes"][0]["id"], len(graph["nodes"]) + 1
    for number in range(start, start + size):
        properties = ["GRABBABLE", "SURFACES"]
        graph["nodes"].append({"id": number, "class_name": "box", "properties": properties, "states": []})
        graph["edges"].append({"from_id": number, "relation_type": "INSIDE", "to_id": kitchen})
    # A cycle of boxes, each on the next: grabbing one always undoes the previous goal.
    cyclic_goals = [f"ON(box.{start + n}, box.{start + (n + 1) % size})" for n in range(size)]
    return build_virtualhome_request(scene=graph, goals=cyclic_goals)


def run_time_allocating_job(deadline):
    deadline.allocate_time(0.5).raise_if_expired()
    return "done"


def run_starved_job(caller_pid, directory, seconds, deadline):
    """In a worker, sleep for `seconds` without using CPU time. Each start creates a file in `directory`."""
    if os.getpid() == caller_pid:
        raise deadline.create_timeout_error()
    (directory / str(time.monotonic())).touch()
    time.sleep(seconds)
    deadline.raise_if_expired()


def run_crashing_job(caller_pid, directory, crash_count, deadline):
    """Time out in the caller's process, and kill the first `crash_count` workers that run it."""
    if os.getpid() == caller_pid:
        raise deadline.create_timeout_error()
    if len(list(directory.iterdir())) < crash_count:
        (directory / str(os.getpid())).touch()
        os._exit(1)
    return "done"
