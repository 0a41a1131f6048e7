"""Answer correctness, and the blind baseline that ignores the frames."""

import re
from collections.abc import Callable, Sequence
from itertools import combinations, repeat
from math import prod
from statistics import fmean
from typing import Any

import numpy as np

from groundplan.vision.answers import AnswerValue, parse_vision_reply
from groundplan_training.vision.balancing import group_by
from groundplan_training.vision.samples import Sample

_TOLERANCES = {"metres": 0.04, "progress": 0.1}
_MIN_IOU = 0.5
_EPSILON = 1e-6


def parse_reply_value(reply: str, sample: Sample) -> AnswerValue | None:
    """Return the answer in `reply` as the answer type of `sample`, or None if it cannot be parsed."""
    try:
        return parse_vision_reply(reply, sample.question).value
    except ValueError:
        return None


def is_correct_answer(value: Any, sample: Sample) -> bool:
    """Return whether the parsed `value` matches the answer of `sample`, within the tolerance of its type."""
    return _is_match(value, parse_reply_value(sample.answer, sample), sample)


def _is_match(value: Any, expected: Any, sample: Sample) -> bool:
    if value is None or expected is None:
        return False
    match sample.question.type:
        case "metres" | "progress" as answer_type:
            return bool(abs(value - expected) <= _TOLERANCES[answer_type] + _EPSILON)
        case "point" if sample.region:
            left, top, right, bottom = sample.region
            return bool(value == expected or (left <= value[0] <= right and top <= value[1] <= bottom))
        case "box":
            return _compute_iou(value, expected) >= _MIN_IOU
        case "text":  # A sentence that contains the answer is accepted.
            return bool(re.search(rf"(?<!\w){re.escape(expected.rstrip('.'))}(?!\w)", value, re.IGNORECASE))
    return bool(value == expected)


def compute_blind_scores(samples: Sequence[Sample]) -> list[float]:
    """Return, for each of `samples`, the accuracy of the best constant answer for its topic, chosen on the
    same samples.
    """
    best = {
        topic[0].topic: _compute_best_constant_accuracy(topic)
        for topic in group_by(samples, lambda sample: sample.topic)
    }
    return [best[sample.topic] for sample in samples]


def _compute_best_constant_accuracy(topic: Sequence[Sample]) -> float:
    """Try each label as a constant answer and, for numbers and positions, the midpoint of each pair of
    labels.
    """
    expected_values: list[Any] = [parse_reply_value(sample.answer, sample) for sample in topic]
    guesses = _deduplicate_values(expected_values)
    if topic[0].question.type in (*_TOLERANCES, "point", "box"):
        guesses = _deduplicate_values(
            [*guesses, *(np.mean(pair, axis=0).tolist() for pair in combinations(guesses, 2))]
        )
    return max(fmean(map(_is_match, repeat(guess), expected_values, topic)) for guess in guesses)


def _deduplicate_values(values: Sequence[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())


def summarize_scores(samples: Sequence[Sample], scores: Sequence[float]) -> dict[str, Any]:
    """Return the mean of the `scores` of `samples`, from 0 to 100, overall, by family and by question type.

    The overall `score` weights the families equally.
    """

    def compute_group_means(key: Callable[[Sample], str]) -> dict[str, float]:
        groups = group_by(zip(samples, scores, strict=True), lambda pair: key(pair[0]))
        return {key(group[0][0]): round(100 * fmean(score for _, score in group), 1) for group in groups}

    families = compute_group_means(lambda sample: sample.family)
    return {
        "score": round(fmean(families.values()), 1),
        "families": families,
        "kinds": compute_group_means(lambda s: s.kind),
    }


def _compute_iou(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the intersection over union of two boxes."""
    intersection = prod(
        max(0, min(first[axis + 2], second[axis + 2]) - max(first[axis], second[axis])) for axis in (0, 1)
    )
    return intersection / (
        sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second)) - intersection
    )
