"""Mean score over test cases, with their most common errors."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from groundplan.errors import GroundplanError
from groundplan_training.common.local_model import EVALUATION_CONCURRENCY
from groundplan_training.common.progress import run_concurrently
from groundplan_training.text.metrics import normalize_error

T = TypeVar("T")
_MAX_REPORTED_ERRORS = 10


class Score(NamedTuple):
    """A mean score from 0 to 100, the number of cases, and the most common errors."""

    value: float
    case_count: int
    errors: list[dict[str, Any]]


async def score_cases(
    cases: Sequence[tuple[str, T]], score_case: Callable[[T], Awaitable[tuple[float, str | None]]], title: str
) -> Score:
    """Return the mean of `score_case` over the `(name, case)` pairs in `cases`, with a progress bar named
    `title`.

    `score_case` returns a score from 0 to 1 and an error message or None. A case that raises
    `GroundplanError` scores 0.
    """
    ratings: list[tuple[str, float, str | None]] = []

    async def record_score(case: tuple[str, T]) -> None:
        try:
            ratings.append((case[0], *await score_case(case[1])))
        except GroundplanError as error:
            ratings.append((case[0], 0, error.detail))

    await run_concurrently(cases, record_score, title, EVALUATION_CONCURRENCY)
    mean = 100 * sum(rating for _, rating, _ in ratings) / max(1, len(ratings))
    return Score(
        round(mean, 1),
        len(ratings),
        summarize_errors((name, message) for name, _, message in ratings if message),
    )


def summarize_errors(failures: Iterable[tuple[str, str]]) -> list[dict[str, Any]]:
    """Return the most common error types among the `(task name, message)` pairs in `failures`, each with a
    count and an example.
    """
    ordered = sorted(failures)
    first_examples = {
        normalize_error(message): {"task": name, "example": message} for name, message in reversed(ordered)
    }
    counts = Counter(normalize_error(message) for _, message in ordered).most_common(_MAX_REPORTED_ERRORS)
    return [
        {"error": error_type, "count": count, **first_examples[error_type]} for error_type, count in counts
    ]
