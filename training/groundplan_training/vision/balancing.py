"""Balances a question set, so that the text of a question reveals as little as possible about its answer."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import zip_longest
from random import Random
from typing import TypeVar

from groundplan_training.vision.samples import Sample

T = TypeVar("T")
_MIN_OUTCOME_RATIO = 0.15  # relative to the count of the topic's most common outcome


def select_balanced_samples(
    samples: Iterable[Sample], count: int, rng: Random, max_repeats: int = 1
) -> list[Sample]:
    """Return at most about `count` of `samples`, chosen with `rng` and divided evenly among the families and,
    within each, the question types.

    Samples are taken in rounds that contain each outcome of a topic once. A topic with a single outcome is
    excluded. A question type with too few samples is resampled, up to `max_repeats` times.
    """
    families = group_by(samples, lambda sample: sample.family)
    chosen: list[Sample] = []
    for family_index, family in enumerate(sorted(families, key=len)):
        target_count = len(chosen) + (count - len(chosen)) / (len(families) - family_index)
        rounds_by_type = [
            [members for _ in range(max_repeats) for members in _build_rounds(type_samples, rng)]
            for type_samples in group_by(family, lambda sample: sample.kind)
        ]
        for members in _interleave_queues(rounds_by_type):
            chosen += members
            if len(chosen) >= target_count:
                break
    return chosen


def group_by(entries: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Return `entries` grouped by `key`, in order of first occurrence."""
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return list(groups.values())


def _build_rounds(type_samples: list[Sample], rng: Random) -> list[tuple[Sample, ...]]:
    rounds: list[tuple[Sample, ...]] = []
    for topic in group_by(rng.sample(type_samples, len(type_samples)), lambda sample: sample.topic):
        outcomes = group_by(topic, lambda sample: sample.outcome)
        max_count = max(map(len, outcomes))
        # A rare outcome would limit every outcome of its topic to its own count.
        common = [outcome for outcome in outcomes if len(outcome) >= _MIN_OUTCOME_RATIO * max_count]
        if len(common) > 1:
            rounds += zip(*common, strict=False)
    return rng.sample(rounds, len(rounds))


def _interleave_queues(queues: list[list[T]]) -> Iterator[T]:
    return (entry for row in zip_longest(*queues) for entry in row if entry is not None)
