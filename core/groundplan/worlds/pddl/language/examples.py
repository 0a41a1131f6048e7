"""Answers an instruction from the examples that a user configured for a domain."""

import re
from collections.abc import Sequence
from contextlib import suppress

from groundplan.config.schema import InstructionExample
from groundplan.language.commands import InstructionError
from groundplan.language.function_words import COURTESY_PATTERN
from groundplan.language.matching import NameMatcher
from groundplan.language.phrases import parse_determiner
from groundplan.language.tokenizer import tokenize_instruction
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.pddl.language.scene_index import PddlSceneIndex

_SLOT = re.compile(r"\{(\w+)\}")
_LEAD_IN = re.compile(r"^(?:(?:can|could|would|will) you )")
_SLOT_WORDS = r"(\S+(?: \S+){0,4}?)"


def match_examples(
    scene: PddlSceneIndex, examples: Sequence[InstructionExample], instruction: str
) -> Interpretation | None:
    """Return the goals of the first of `examples` that has the words of `instruction`, or None.

    A `{slot}` matches the name of exactly one object of `scene`. Articles and courtesies do not count.
    """
    text = _normalize_text(instruction)
    for example in examples:
        parts = _SLOT.split(example.instruction)
        words = (_SLOT_WORDS if index % 2 else re.escape(_normalize_text(p)) for index, p in enumerate(parts))
        if match := re.fullmatch(" ".join(filter(None, words)), text):
            with suppress(InstructionError):
                names = [_resolve_name(scene, each) for each in match.groups()]
                return _fill_slots(example, dict(zip(parts[1::2], names, strict=True)))
    return None


def _normalize_text(text: str) -> str:
    plain = COURTESY_PATTERN.sub("", " ".join(tokenize_instruction(text)))
    return _LEAD_IN.sub("", " ".join(word for word in plain.split() if word not in (*",.?:;", "the")))


def _resolve_name(scene: PddlSceneIndex, text: str) -> str:
    entities = NameMatcher(scene, None).match_phrase(parse_determiner([], text.split())).tiers[0]
    if len(entities) != 1:
        raise InstructionError(f"{text} names {len(entities)} objects")
    return entities[0].id


def _fill_slots(example: InstructionExample, names: dict[str, str]) -> Interpretation:
    def fill_entries(entries: Sequence[str]) -> tuple[str, ...]:
        return tuple(_SLOT.sub(lambda slot: names.get(slot[1], slot[0]), entry) for entry in entries)

    return Interpretation(
        fill_entries(example.goals),
        fill_entries(example.must_do),
        fill_entries(example.avoid),
        source="library",
        ordered_goals=tuple(map(fill_entries, example.ordered_goals)),
    )
