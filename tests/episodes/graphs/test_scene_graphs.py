import random

import msgspec
import numpy as np
import pytest

from episodes.graphs.support import GOAL, build_salad_trajectory, parse_fact_texts
from groundplan.episodes.graphs.action_transfer import DecisionPoint, transfer_actions
from groundplan.episodes.graphs.batch import GraphEmbeddingRequest, build_batch
from groundplan.episodes.graphs.hash_embedding import compute_scene_embedding
from groundplan.episodes.graphs.scene import MAX_GRAPH_FACTS, build_scene_graph


def get_traits(graph, name):
    return {graph.phrases[phrase] for node, phrase in graph.traits if graph.objects[node] == name}


def test_node_traits_include_class_states_and_goal_role():
    graph = build_scene_graph(
        parse_fact_texts("CUT(tomato3)", "not OPEN(fridge.7)", "IN(tomato3, fridge.7)", "DARK()"), GOAL
    )
    assert get_traits(graph, "tomato3") == {"tomato", "cut", "wanted", "wanted cut"}
    assert get_traits(graph, "fridge.7") == {"fridge", "not open"}
    assert {(graph.objects[a], graph.objects[b], graph.phrases[p]) for a, b, p in graph.edges} == {
        ("fridge.7", "tomato3", "in"),
        ("tomato3", "fridge.7", "object of in"),
    }
    assert [graph.phrases[phrase] for phrase in graph.goal] == ["serve", "a", "cut", "tomato", "dark"]


def test_embedding_depends_on_state_and_goal_but_not_ids_or_order():
    steps, _ = build_salad_trajectory()
    renumbered = list(build_salad_trajectory("tomato8", "table3", "table1", "table9")[0][0][0])
    random.Random(0).shuffle(renumbered)
    vector = compute_scene_embedding(build_scene_graph(steps[0][0], GOAL))
    assert vector @ compute_scene_embedding(build_scene_graph(renumbered, GOAL)) == pytest.approx(1, abs=1e-5)
    assert vector @ compute_scene_embedding(build_scene_graph(steps[2][0], GOAL)) < 0.95
    assert vector @ compute_scene_embedding(build_scene_graph(steps[0][0], "Toast the bread")) < 0.95


def test_large_scene_keeps_agent_and_goal_neighbourhood():
    irrelevant_facts = [f"ON(book.{n}, shelf.{n})" for n in range(5000)]
    state_facts = parse_fact_texts(
        *irrelevant_facts, "IN(tomato.1, fridge.2)", "CLOSED(fridge.2)", "SITS(robot.3)"
    )
    graph = build_scene_graph(state_facts, GOAL)
    assert graph.objects == build_scene_graph(state_facts[::-1], GOAL).objects
    assert len(graph.edges) <= 2 * MAX_GRAPH_FACTS
    assert "closed" in get_traits(graph, "fridge.2")
    assert "sits" in get_traits(graph, "robot.3")


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("{}{}", "Walk to {}{}"),
        ("{} {}", "go to {} {}"),
        ("{}.{}", "WALK({}.{})"),
        ("{}.{}", "[WALK] <{}> ({})"),
    ],
)
def test_action_transfers_to_object_with_same_role(name, action):
    def make_decision_point(with_tomato, with_bread):
        pairs = (("tomato", with_tomato), ("bread", with_bread))
        scene_facts = parse_fact_texts(
            *(f"ON({name.format(food, 1)}, {name.format('table', n)})" for food, n in pairs)
        )
        return DecisionPoint(
            build_scene_graph(scene_facts, GOAL), [action.format("table", n) for n in (1, 2)]
        )

    transferred = transfer_actions(
        [action.format("table", 1)], make_decision_point(1, 2), make_decision_point(2, 1)
    )
    assert transferred == [action.format("table", 2)]


def test_batch_round_trips_and_invalid_batch_is_rejected(encoder):
    batch = build_batch(
        [build_scene_graph(state_facts, GOAL) for state_facts, _ in build_salad_trajectory()[0]], encoder
    )
    request = msgspec.json.decode(
        msgspec.json.encode(GraphEmbeddingRequest.from_batch("m", batch)), type=GraphEmbeddingRequest
    )
    for sent, received in zip(batch, request.to_batch(), strict=True):
        np.testing.assert_allclose(received, sent, atol=1e-3)
    for part, broken in [
        ("edges", batch.edges + 1000),
        ("traits", -batch.traits),
        ("goals", batch.goals.ravel()[:-1]),
        ("owners", batch.owners[::-1]),
        ("features", batch.features * np.nan),
    ]:
        with pytest.raises(ValueError, match=part):
            GraphEmbeddingRequest.from_batch("m", batch._replace(**{part: broken})).to_batch()
