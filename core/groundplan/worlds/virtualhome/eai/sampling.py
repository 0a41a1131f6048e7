"""Samples scenes and derives the partial graphs that benchmark prompts would show for them."""

from random import Random
from typing import Any

from groundplan.eai.wheel import Wheel
from groundplan.planning.problem import SearchNode
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.partial_scene import PartialGraph
from groundplan.worlds.virtualhome.randomization import randomize_scene
from groundplan.worlds.virtualhome.state import DYNAMIC_RELATIONS, State


def sample_scene(wheel: Wheel, rng: Random) -> dict[str, Any]:
    """Return a simulator graph sampled with `rng`: a recorded or randomized scene from `wheel`, or the
    randomized demo scene.
    """
    if rng.random() < 0.4:
        return randomize_scene(demo_scene(), rng)
    scene = wheel.read_initial_scene(rng.choice(wheel.list_recordings()))
    return randomize_scene(scene, rng) if rng.random() < 0.6 else scene


def derive_partial_graph(solution: SearchNode[State]) -> PartialGraph:
    """Return what a prompt would show: the objects that `solution` uses or changes, and the edges that it
    removes.
    """
    start, end = solution.get_path()[0].state, solution.state
    used = {
        start.graph.objects_by_name[name].id for action in solution.extract_plan() for name in action.args
    }
    changed_ids = {
        obj.id for obj in end.get_objects(end.changed_states) if end.get_object_states(obj) != obj.states
    }
    involved, edges = used | changed_ids, []
    for name in DYNAMIC_RELATIONS:
        gained, lost = start.get_relation(name).diff_edges(end.get_relation(name))
        involved.update(*gained, *lost)
        edges += [(source, name, target) for source, target in lost]
    return PartialGraph({obj.id: obj for obj in start.get_objects(sorted(involved))}, edges, changed_ids)
