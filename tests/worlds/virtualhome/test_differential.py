"""Differential tests: the rules and the official simulator accept the same steps and produce the
same graph.
"""

from collections import Counter
from copy import deepcopy
from random import Random

import pytest

from groundplan.eai.virtualhome.simulator import Simulator
from groundplan.logic.world import PreconditionError
from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES
from groundplan.worlds.virtualhome.eai.sampling import sample_scene
from groundplan.worlds.virtualhome.rules import apply_action
from groundplan.worlds.virtualhome.scene import parse_scene
from groundplan.worlds.virtualhome.state import DYNAMIC_RELATIONS, State
from support import load_recorded_plan, sample_virtualhome_action, sample_virtualhome_walk


def get_simulator_changes(official):
    """Return the difference between the simulator state `official` and its initial graph.

    Unlike `to_dict`, this mutates nothing.
    """
    gained = {
        (source, relation.name, target)
        for (source, relation), targets in official._new_edges_from.items()
        for target in targets
        if target not in official._graph.get_node_ids_from(source, relation)
    }
    lost = {
        (s, relation.name, t) for (s, relation), ends in official._removed_edges_from.items() for t in ends
    }
    states = {
        object_id: {state.name for state in node.states} for object_id, node in official._new_nodes.items()
    }
    origins = {
        object_id: (rel.name, node.id) for (_, object_id), (node, rel) in official.executor_data.items()
    }
    return gained, lost, states, origins


def reset_edge_set_order(official):
    """Return `official` with its edge sets rebuilt as they were before any read.

    The simulator breaks ties by taking the first element of a set, and reading can reorder that set.
    """
    graph = official._graph
    official._new_edges_from = {
        key: {target for target in targets if target not in graph.get_node_ids_from(*key)}
        for key, targets in official._new_edges_from.items()
    }
    return official


def get_rule_changes(start, state):
    changes = {
        name: start.get_relation(name).diff_edges(state.get_relation(name)) for name in DYNAMIC_RELATIONS
    }
    gained, lost = (
        {(a, name, b) for name in DYNAMIC_RELATIONS for a, b in changes[name][side]} for side in (0, 1)
    )
    return gained, lost, state.changed_states, state.origins


def compare_with_simulator(wheel, graph, plan, outcome_counts):
    scene, simulator = parse_scene(graph), Simulator(wheel, graph)
    state = start = State.from_graph(scene.graph)
    for index, action in enumerate(plan):
        try:
            objects = [scene.graph.objects_by_name[name] for name in action.args]
            state, succeeded = apply_action(state, action.verb, objects), True
        except PreconditionError:
            succeeded = False
        context = [str(step) for step in plan[: index + 1]]
        before = simulator.state
        assert simulator.step(action) == succeeded, context
        if get_rule_changes(start, state) != get_simulator_changes(simulator.state):
            simulator.state = reset_edge_set_order(before)
            simulator.step(action)
            outcome_counts["set order", False] += 1
        assert get_rule_changes(start, state) == get_simulator_changes(simulator.state), context
        outcome_counts[action.verb, succeeded] += 1
    return scene, state, simulator


def mutate_plan(plan, graph, rng):
    objects = parse_scene(graph).graph.objects_by_name
    nearby = [objects[name] for action in plan for name in action.args]
    plan = list(plan)
    for _ in range(rng.randint(1, min(4, len(plan)))):
        replaced_index, source_index = rng.randrange(len(plan)), rng.randrange(len(plan))
        plan[replaced_index : replaced_index + 1] = rng.choice(
            [
                [plan[source_index]],
                [plan[replaced_index]] * 2,
                [sample_virtualhome_action(nearby, rng), plan[replaced_index]],
                [],
            ]
        )
    return plan


def run_comparisons(wheel, seed, recording_count, walk_count):
    rng, outcome_counts = Random(seed), Counter()
    for recording in rng.sample(wheel.list_recordings(), recording_count):
        graph, plan = wheel.read_initial_scene(recording), load_recorded_plan(wheel, recording)
        compare_with_simulator(wheel, graph, plan, outcome_counts)
        compare_with_simulator(wheel, graph, mutate_plan(plan, graph, rng), outcome_counts)
    for _ in range(walk_count):
        graph = sample_scene(wheel, rng)
        compare_with_simulator(
            wheel, graph, sample_virtualhome_walk(parse_scene(graph), rng, 60), outcome_counts
        )
    return outcome_counts


def test_rules_match_simulator(wheel):
    outcome_counts = run_comparisons(wheel, seed=0, recording_count=30, walk_count=60)
    assert {verb for verb, succeeded in outcome_counts if succeeded} == set(VERB_SIGNATURES)
    assert sum(outcome_counts.values()) > 4000


def test_final_edges_match_simulator_graph(wheel):
    rng = Random(1)
    graph = sample_scene(wheel, rng)
    scene, state, simulator = compare_with_simulator(
        wheel, graph, sample_virtualhome_walk(parse_scene(graph), rng, 60), Counter()
    )
    edges = deepcopy(simulator.state).to_dict()["edges"]
    actual_edges = {
        (source, name, target)
        for name in scene.graph.edges
        for source in scene.graph.objects
        for target in state.get_relation(name).get_targets(source)
    }
    assert actual_edges == {(edge["from_id"], edge["relation_type"], edge["to_id"]) for edge in edges}


def test_verb_signatures_match_simulator(wheel):
    official = Simulator(wheel, wheel.read_initial_scene(wheel.list_recordings()[0]))._official
    assert {action.name: action.value[1] for action in official.ScriptExecutor._action_executors} == {
        verb: len(signature) for verb, signature in VERB_SIGNATURES.items()
    }


@pytest.mark.slow
def test_rules_match_simulator_on_all_recordings(wheel):
    outcome_counts = run_comparisons(
        wheel, seed=1, recording_count=len(wheel.list_recordings()), walk_count=1000
    )
    reordered, succeeded = (
        outcome_counts.pop(("set order", False), 0),
        sum(n for (_, succeeded), n in outcome_counts.items() if succeeded),
    )
    print(
        f"{sum(outcome_counts.values())} steps; {succeeded} ran; {reordered} depended on the order of a set"
    )
    assert sum(outcome_counts.values()) >= 50_000
    assert {verb for verb, succeeded in outcome_counts if succeeded} == set(VERB_SIGNATURES)
