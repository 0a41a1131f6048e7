"""Aggregates sampled answers: the most frequent for text and booleans, the median for numbers and
coordinates.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

from groundplan.vision.answers import AnswerValue, ParsedAnswer, split_words

# Numeric answers agree if they differ by at most this: in metres, or as a fraction of the frame or task.
_AGREEMENT_TOLERANCE = 0.05


class VoteResult(NamedTuple):
    """The winning answer, its support and the vote counts."""

    winner: ParsedAnswer
    support: int
    """The number of samples that agree with `winner`."""
    votes: dict[str, int]


def aggregate_answers(answers: Sequence[ParsedAnswer]) -> VoteResult:
    """Return the majority or median of `answers`, which must be non-empty and of one type."""
    vote_keys = [_get_vote_key(answer.value) for answer in answers]
    votes = dict(Counter(vote_keys).most_common())
    if isinstance(answers[0].value, str | bool):
        vote_key, support = next(iter(votes.items()))
        return VoteResult(answers[vote_keys.index(vote_key)], support, votes)
    points = [_to_coordinates(answer.value) for answer in answers]
    median = [median_low(axis) for axis in zip(*points, strict=True)]
    distances = [max(abs(a - b) for a, b in zip(point, median, strict=True)) for point in points]
    nearest = answers[distances.index(min(distances))]
    winner = nearest._replace(value=median) if isinstance(nearest.value, list) else nearest
    return VoteResult(
        winner, sum(round(distance, 6) <= _AGREEMENT_TOLERANCE for distance in distances), votes
    )


def _get_vote_key(value: AnswerValue) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return " ".join(split_words(value)) or value if isinstance(value, str) else str(value)


def _to_coordinates(value: AnswerValue) -> list[float]:
    return value if isinstance(value, list) else [float(value)]
