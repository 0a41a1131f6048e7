"""Formats scenes and state diffs as short, length-limited prompt text."""

from collections.abc import Iterable, Sequence

from groundplan.episodes.graphs.names import parse_object_name
from groundplan.episodes.graphs.scene import select_relevant_facts
from groundplan.logic.atoms import Fact
from groundplan.logic.observation import StateDiff

_MAX_FACTS = 120
_MAX_CHANGES = 3
_MAX_LINE_CHARS = 200


def format_scene_lines(facts: Sequence[Fact], goal_text: str) -> list[str]:
    """Return one line per object, such as `pot1: empty, at stove2`, for the `facts` most relevant to
    `goal_text`.
    """
    descriptions_by_object: dict[str, list[str]] = {}
    for fact in (selected_facts := select_relevant_facts(facts, goal_text, _MAX_FACTS)):
        subject, *others = fact.args or ("scene",)
        description, class_name = (
            " ".join([_format_predicate(fact), *others]),
            parse_object_name(subject).class_name,
        )
        if description not in (class_name, f"is{class_name}"):  # The object's name already states its class.
            descriptions_by_object.setdefault(subject, []).append(description)
    lines = [
        truncate_line(f"{subject}: {', '.join(description)}")
        for subject, description in descriptions_by_object.items()
    ]
    return lines if len(selected_facts) == len(facts) else [*lines, "(More is left out.)"]


def format_state_diff(change: StateDiff, shared: StateDiff) -> str:
    """Format the diff `change` without the facts of `shared`, which every action causes."""
    signed = zip("+-", change, shared, strict=True)
    parts = (
        _format_signed_facts(sign, [fact for fact in facts if fact not in shared_facts])
        for sign, facts, shared_facts in signed
    )
    return truncate_line(" ".join(filter(None, parts)))


def intersect_state_diffs(changes: Iterable[StateDiff | None]) -> StateDiff:
    """Return the effects common to all known `changes`, or an empty diff if fewer than two are known."""
    first, *others = [change for change in changes if change] or [StateDiff((), ())]
    return StateDiff(
        *(
            [fact for fact in facts if others and all(fact in other[side] for other in others)]
            for side, facts in enumerate(first)
        )
    )


def truncate_line(text: str) -> str:
    """Return `text` truncated and on one line, so that a name cannot imitate another prompt section."""
    line = " ".join(text[: _MAX_LINE_CHARS + 1].split())
    return line if len(text) <= _MAX_LINE_CHARS else f"{line}..."


def _format_signed_facts(sign: str, facts: Sequence[Fact]) -> str:
    formatted = [f"{sign}{_format_predicate(fact)}({', '.join(fact.args)})" for fact in facts[:_MAX_CHANGES]]
    return " ".join([*formatted, f"{sign}..."] if len(facts) > _MAX_CHANGES else formatted)


def _format_predicate(fact: Fact) -> str:
    return ("" if fact.positive else "not ") + fact.predicate.lower().replace("_", " ")
