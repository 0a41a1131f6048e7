"""Mutations of a correct answer: format errors that models make, and errors in the steps."""

import json
import re
from collections.abc import Callable
from random import Random
from typing import Any

Steps = list[Any]

_OBJECT_ID = re.compile(r', "\d+"|[._]\d+\b')
_LAST_NAME = re.compile(r'[a-z_]+(?=", "\d|[._]\d)(?!.*[a-z](", "|[._])\d)')
_SYMBOL = re.compile(r"\b[A-Z_]{3,}\b|\b[a-z_]+(?=\()")

TEXT_MUTATIONS: dict[str, Callable[[str], str]] = {
    "unchanged": lambda text: text,
    "code_fence": lambda text: f"```json\n{text}\n```",
    "prose": lambda text: f"Here is my answer:\n{text}\nIt achieves every goal.",
    "bracketed_prose": lambda text: f"[Answer] I checked {{all}} preconditions.\n{text}",
    "single_quotes": lambda text: text.replace('"', "'"),
    "line_breaks": lambda text: text.replace(', "', ',\n  "'),
    "swapped_case": lambda text: _SYMBOL.sub(lambda match: match[0].swapcase(), text),
    "no_ids": lambda text: _OBJECT_ID.sub("", text),
    "unknown_object": lambda text: _LAST_NAME.sub("unicorn", text),
    "unknown_verb": lambda text: _SYMBOL.sub("TELEPORT", text, count=1),
    "cut_off": lambda text: text[: len(text) * 9 // 10],
}
"""Each takes an answer in the benchmark's format."""


def _drop_step(steps: Steps, index: int, rng: Random) -> None:
    del steps[index]


def _repeat_step(steps: Steps, index: int, rng: Random) -> None:
    steps.insert(index, steps[index])


def _move_step(steps: Steps, index: int, rng: Random) -> None:
    steps.insert(rng.randrange(len(steps)), steps.pop(index))


def _truncate_steps(steps: Steps, index: int, rng: Random) -> None:
    del steps[max(index, 1) :]


def _append_step(steps: Steps, index: int, rng: Random) -> None:
    steps.append(steps[index])


def _replace_arguments(steps: Steps, index: int, rng: Random) -> None:
    names = [name for step in steps for name in step.args]
    steps[index] = steps[index]._replace(args=tuple(rng.choice(names) for _ in steps[index].args))


STEP_MUTATIONS: dict[str, Callable[[Steps, int, Random], None]] = {
    "dropped_step": _drop_step,
    "repeated_step": _repeat_step,
    "moved_step": _move_step,
    "truncated_steps": _truncate_steps,
    "appended_step": _append_step,
    "replaced_arguments": _replace_arguments,
}
"""Each changes a list of actions or subgoals in place, at an index."""

MUTATION_NAMES = (*TEXT_MUTATIONS, *STEP_MUTATIONS, "plain_format")


def mutate_answer(name: str, steps: Steps, format_answer: Callable[[Steps], str], rng: Random) -> str:
    """Return the text of the answer `steps` after the mutation `name`, one of `MUTATION_NAMES`."""
    if name in TEXT_MUTATIONS:
        return TEXT_MUTATIONS[name](format_answer(steps))
    if name not in STEP_MUTATIONS:
        return json.dumps(list(map(str, steps)))
    STEP_MUTATIONS[name](mutated := list(steps), rng.randrange(len(steps)), rng)
    return format_answer(mutated)
