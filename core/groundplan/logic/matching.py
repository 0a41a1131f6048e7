"""Maximum bipartite matching by augmenting paths."""

from collections.abc import Callable, Iterable


def find_maximum_matching(
    rows: Iterable[str],
    get_candidates: Callable[[str], Iterable[str]],
    is_edge: Callable[[str, str], bool],
) -> dict[str, str]:
    """Return a maximum matching from `rows` to columns. Earlier rows take precedence over later ones.

    Args:
        get_candidates: Returns the columns to try for a row, in order of preference.
        is_edge: Returns whether a row may be matched with one of its candidates. It may be expensive, so it
            is called only for columns that the current search has not reached.
    """
    column_by_row: dict[str, str] = {}
    row_by_column: dict[str, str] = {}
    # Kept after a failed search: its columns lie on no augmenting path.
    reached_from: dict[str, str] = {}

    def find_unmatched_column(start: str) -> str | None:
        queue = [start]
        for row in queue:
            for column in get_candidates(row):
                if column not in reached_from and is_edge(row, column):
                    reached_from[column] = row
                    if column not in row_by_column:
                        return column
                    queue.append(row_by_column[column])
        return None

    for start in rows:
        if column := find_unmatched_column(start):
            while column:
                row = row_by_column[column] = reached_from[column]
                column_by_row[row], column = column, column_by_row.get(row)
            reached_from.clear()
    return column_by_row
