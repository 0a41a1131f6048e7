"""A human-readable report of a plan: each step, whether it executed, and what it changed."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from groundplan.api import StepChange
from groundplan.logic.verdict import Verdict

_TOKEN = re.compile(r"[^\s(),]+")
_MAX_NOTES = 6


class StepReport(NamedTuple):
    """One step of a plan and its outcome."""

    text: str
    outcome: Literal["ran", "fails", "not reached"]
    notes: list[str]
    """The step's effects, or the reason for its failure."""


def build_step_reports(
    steps: Sequence[str], verdict: Verdict, changes: Sequence[StepChange] = ()
) -> list[StepReport]:
    """Return a report for each of `steps`, using the failing step of `verdict` and the per-step `changes`."""
    failing_index = len(steps) if verdict.step is None else verdict.step
    executed = [StepReport(change.action, "ran", _summarize_change(change)) for change in changes]
    executed = executed or [StepReport(text, "ran", []) for text in steps[:failing_index]]
    failed = [
        StepReport(text, "fails", [verdict.reason or ""]) for text in steps[failing_index : failing_index + 1]
    ]
    return [*executed, *failed, *(StepReport(text, "not reached", []) for text in steps[failing_index + 1 :])]


def _summarize_change(change: StepChange) -> list[str]:
    """Return the notes for `change`.

    Symmetric relations such as proximity change in bulk, so only the one about the action's arguments is
    kept.
    """
    added, symmetric = _partition_symmetric_facts(change.added)
    own_symmetric = [
        fact for fact in symmetric if _tokenize_fact(change.action)[1:] == _tokenize_fact(fact)[2:]
    ][:1]
    notes = [f"+ {fact}" for fact in (*added, *own_symmetric)] + [
        f"- {fact}" for fact in _partition_symmetric_facts(change.removed)[0]
    ]
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES - 1 :] = [f"and {len(notes) - _MAX_NOTES + 1} more"]
    return notes


def _partition_symmetric_facts(facts: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the `facts` whose converse is absent, and those whose converse is present."""
    tokens = {fact: _tokenize_fact(fact) for fact in facts}
    pairs = {(name, *reversed(args)) for name, *args in tokens.values() if len(set(args)) == len(args) == 2}
    return [f for f in facts if tokens[f] not in pairs], [f for f in facts if tokens[f] in pairs]


def _tokenize_fact(text: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(text))
