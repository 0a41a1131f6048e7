"""`Relation` against a plain set of edges."""

from random import Random

import pytest

from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.scene import parse_scene


@pytest.mark.parametrize("name", ["ON", "INSIDE", "CLOSE", "FACING"])
def test_random_updates_match_set_of_edges(name):
    rng, state = Random(0), parse_scene(demo_scene()).initial_state
    relation = initial = state.get_relation(name)
    ids = list(state.graph.objects)[:25]
    initial_edges = {(source, target) for source, targets in initial.initial.items() for target in targets}
    expected, was_indexed = set(initial_edges), False
    for _ in range(300):
        added, removed = ({(rng.choice(ids), rng.choice(ids)) for _ in range(n)} for n in (5, 1))
        node = rng.choice([*ids, state.robot.id])
        if rng.random() < 0.05:
            center, leaves = rng.choice(ids), rng.sample(ids, 15)
            relation = relation.add_symmetric_edges(center, leaves)
            expected |= {pair for leaf in leaves for pair in ((center, leaf), (leaf, center))}
        relation = relation.add_edges(added).remove_edges(removed).remove_node_edges(node)
        expected = {pair for pair in (expected | added) - removed if node not in pair}
        was_indexed |= bool(relation.indexed.targets)
        node = rng.choice(ids)
        assert sorted(relation.get_targets(node)) == sorted(b for a, b in expected if a == node)
        assert sorted(relation.get_sources(node)) == sorted(a for a, b in expected if b == node)
        assert initial.diff_edges(relation) == (
            sorted(expected - initial_edges),
            sorted(initial_edges - expected),
        )
    assert was_indexed
