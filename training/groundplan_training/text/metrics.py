"""Answer quality from 0 to 1, used for test scores and in the GRPO reward of answers other than plans."""

import re
from typing import Any

from groundplan.pipeline.tasks import GoalsTask, Task, TransitionsTask
from groundplan.playground.scorer_prediction import extract_answer_parts
from groundplan_training.text.training_context import compute_verdict

_TASK_SPECIFIC_TEXT = re.compile(r"\b[\w-]+[._]\d+\b|(?<=at )'.*'")


def score_answer(task: Task[Any], answer: Any, label: Any) -> tuple[float, str | None]:
    """Return the score of `answer` to `task`, and its first error or None.

    Goals and transitions score their F1 against `label`. Plans and subgoals score 1 if the world model
    accepts them, else 0.
    """
    if not isinstance(task, GoalsTask | TransitionsTask):
        error = compute_verdict(task, answer).reason
        return float(error is None), error
    actual, expected = extract_answer_parts(answer), extract_answer_parts(label)
    errors = [f"missing {part}" for part in sorted(expected - actual)]
    errors += [f"unexpected {part}" for part in sorted(actual - expected)]
    return 2 * len(actual & expected) / (len(actual) + len(expected)) if errors else 1, next(
        iter(errors), None
    )


def normalize_error(error: str) -> str:
    """Return `error` without object ids and quoted input, so that similar errors can be counted together."""
    return _TASK_SPECIFIC_TEXT.sub("…", error)
