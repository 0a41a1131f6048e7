from itertools import permutations
from random import Random

from groundplan.logic.matching import find_maximum_matching

ROWS, COLUMNS = "abcd", "vwxyz"


def test_matching_is_maximum_and_prefers_earlier_rows():
    rng = Random(0)
    for _ in range(200):
        edges = {(row, column) for row in ROWS for column in COLUMNS if rng.random() < 0.3}
        matching = find_maximum_matching(ROWS, lambda _: COLUMNS, lambda *edge, edges=edges: edge in edges)
        assert matching.items() <= edges
        assert len(set(matching.values())) == len(matching)
        matched_rows = [
            [edge in edges for edge in zip(ROWS, columns, strict=True)]
            for columns in permutations(COLUMNS, len(ROWS))
        ]
        assert len(matching) == max(map(sum, matched_rows))
        assert [row in matching for row in ROWS] == max(matched_rows)
