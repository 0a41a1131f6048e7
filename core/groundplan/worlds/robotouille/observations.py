"""Formats and parses the simulator's observation text. The parser also accepts a list of facts."""

import re
from collections.abc import Sequence

from groundplan.errors import TooLarge, attribute_errors_to_field, quote_text
from groundplan.logic.atoms import parse_fact
from groundplan.logic.observation import ObservationContent
from groundplan.worlds.robotouille.state import (
    MAX_OBJECTS,
    State,
    build_state,
    check_object_limits,
    infer_types,
)
from groundplan.worlds.robotouille.vocabulary import PREDICATES, TYPES, Atom

MAX_LINES = 20 * MAX_OBJECTS
_END_HEADING = re.compile(r"(?:valid\s++actions|goal)\s*+:", re.IGNORECASE)
_HEADING = re.compile(rf"({'|'.join(TYPES)})\s++([^\s:]++)\s*+:", re.IGNORECASE)
_UNARY_PREDICATES_BY_TEXT = {
    (types[0], wordings[0]): name for name, (types, wordings) in PREDICATES.items() if len(types) == 1
}
_BINARY_PATTERNS = {
    type_: [
        (*wording.partition("{}")[::2], types[1 - position], name, position)
        for name, (types, wordings) in PREDICATES.items()
        for position, wording in enumerate(wordings)
        if len(types) == 2 and types[position] == type_
    ]
    for type_ in TYPES
}
"""By subject type: `(prefix, suffix, other object's type, predicate, subject's argument index)`."""


def format_observation(state: State, valid_actions: Sequence[str], goal: str) -> str:
    """Return the simulator's observation text for `state`, `valid_actions` and the description `goal`."""
    blocks = {name: [f"{type_.capitalize()} {name}:"] for name, type_ in state.types.items()}
    for predicate, *names in state.sort_atoms(state.get_atoms()):
        for position, template in enumerate(PREDICATES[predicate].templates):
            blocks[names[position]].append(f"{names[position]} {template.format(names[-1 - position])}")
    return "\n\n".join(
        map("\n".join, [*blocks.values(), ["Valid Actions:", *valid_actions], [f"Goal: {goal}"]])
    )


def parse_observation(observation: ObservationContent) -> State:
    """Return the state, without timers, that `observation` describes: the simulator's text or a list of
    facts.

    Raises:
        InvalidRequest: `observation` is malformed or contradictory.
        TooLarge: It has too many lines or objects.
    """
    with attribute_errors_to_field("observation"):
        if isinstance(observation, dict):
            raise ValueError("expected the simulator's text or a list of facts, not an object")
        if isinstance(observation, str):
            return _parse_text(observation)
        _check_line_count(observation)
        facts = [parse_fact(text) for text in observation if text.strip()]
        atoms = [(fact.predicate.lower(), *fact.args) for fact in facts if fact.positive]
        types = infer_types(atoms, {})
        check_object_limits("observation", types)
        # Sort the objects so that the result does not depend on the order of the facts.
        return build_state({name: types[name] for name in sorted(types)}, atoms)


def _check_line_count(lines: Sequence[str]) -> None:
    if len(lines) > MAX_LINES:
        raise TooLarge(f"observation: {len(lines)} lines; the limit is {MAX_LINES}", field="observation")


def _parse_text(text: str) -> State:
    lines = list(filter(None, map(str.strip, text.removeprefix("\ufeff").splitlines())))
    _check_line_count(lines)
    types: dict[str, str] = {}
    sentences = []
    for line in lines:
        if ":" not in line:
            sentences.append(line)
        elif _END_HEADING.match(line):
            break
        elif heading := _HEADING.fullmatch(line):
            types[heading[2]] = heading[1].lower()
        elif line.lower() != "observation:":
            sentences.append(line)
    if not types:
        raise ValueError("found no heading such as 'Station table1:'; send the simulator's text, or facts")
    check_object_limits("observation", types)
    return build_state(types, list(dict.fromkeys(_parse_sentence(sentence, types) for sentence in sentences)))


def _parse_sentence(sentence: str, types: dict[str, str]) -> Atom:
    subject, _, rest = sentence.partition(" ")
    type_ = types.get(subject, "")
    if unary_predicate := _UNARY_PREDICATES_BY_TEXT.get((type_, rest)):
        return unary_predicate, subject
    for prefix, suffix, other_type, name, position in _BINARY_PATTERNS.get(type_, ()):
        if rest.startswith(prefix) and rest.endswith(suffix):
            other = rest[len(prefix) : len(rest) - len(suffix)]
            if types.get(other) == other_type:
                return (name, other, subject) if position else (name, subject, other)
    if (normalized := " ".join(sentence.split())) != sentence:
        return _parse_sentence(normalized, types)
    raise ValueError(
        f"cannot read {quote_text(sentence)}: the wording is unknown, or an object has no heading"
    )
