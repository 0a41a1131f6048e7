"""Comparisons of numeric fluents with numbers: `if the battery is below 30`, `charge to 80%`."""

import operator
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from groundplan.errors import quote_text
from groundplan.language.commands import Command, InstructionError
from groundplan.language.function_words import invert_table
from groundplan.language.resolver import Resolver
from groundplan.worlds.pddl.language.binding import Objective
from groundplan.worlds.pddl.language.scene_index import PddlSceneIndex
from groundplan.worlds.pddl.language.senses import get_noun_key, get_stem, match_symbol, split_symbol
from groundplan.worlds.pddl.notation import Atom

_SYMBOLS = invert_table(
    """
    <: below, under, less|lower|fewer than
    >: above, over, more|greater|higher than
    >=: at least, to, up to, to at least
    <=: at most, no more than, down to
    """
)
_OPERATORS = {"<": operator.lt, ">": operator.gt, ">=": operator.ge, "<=": operator.le}
_NEGATIONS = {"<": ">=", ">": "<=", ">=": "<", "<=": ">"}
_COMPARISON = re.compile(
    rf"(?<!\d) ({'|'.join(sorted(_SYMBOLS, key=len, reverse=True))}) (\d{{1,9}}(?:\.\d{{1,9}})?)"
    r"(?: ?%| percent| units)?(?= ?[,.;!?]| (?:and|then|before|while|first|at all times)\b| ?$)"
    r"(?: at all times)?"
)
# The tagger knows no numbers in this position, so an adjective stands for each comparison.
_PLACEHOLDERS = ("spotless", "stained", "dusty")
_ENERGY_KEYS = frozenset(map(get_stem, ("battery", "charge", "recharge", "energy", "power")))
_GENERIC_KEYS = frozenset(map(get_stem, ("level", "amount", "current", "value")))
_INCREASING_VERBS = ("charge", "fill", "fuel", "heat")


class Comparison(NamedTuple):
    """The right-hand side of a comparison: `>= 80`. `is_target` tells `to 80` from `at least 80`."""

    symbol: str
    number: str
    is_target: bool


def extract_comparisons(scene: PddlSceneIndex, text: str) -> tuple[str, dict[str, Comparison]]:
    """Return `text` with a placeholder for each comparison, and the comparison of each placeholder."""
    comparisons: dict[str, Comparison] = {}
    unused = [word for word in _PLACEHOLDERS if word not in text] if scene.description.values else []

    def replace_comparison(match: re.Match[str]) -> str:
        if not unused:
            return match[0]
        comparisons[unused[0]] = Comparison(_SYMBOLS[match[1]], match[2], match[1] in ("to", "up to"))
        return f" {unused.pop(0)}"

    return _COMPARISON.sub(replace_comparison, text), comparisons


def evaluate_comparison(
    scene: PddlSceneIndex, comparison: Comparison, command: Command, resolver: Resolver
) -> bool:
    """Return whether the fluent that the statement `command` names satisfies `comparison` in `scene`."""
    value = scene.description.values[_resolve_term(scene, command, resolver, "")]
    return bool(_OPERATORS[comparison.symbol](value, float(comparison.number))) != command.is_negated


def map_comparison(
    scene: PddlSceneIndex, comparison: Comparison, command: Command, resolver: Resolver, action: str | None
) -> Objective:
    """Return the objective of `command`, whose verb has the general `action`: a goal, or an invariant."""
    is_stative = action in ("keep", "want", "get", "leave") or command.verb == "let"
    is_increasing = any(match_symbol(command.verb, verb) for verb in _INCREASING_VERBS)
    if not is_increasing and (not is_stative or comparison.is_target):
        raise InstructionError(f"cannot tell which bound {quote_text(command.verb)} sets")
    term = _resolve_term(scene, command, resolver, "" if is_stative else command.verb)
    symbol = _NEGATIONS[comparison.symbol] if command.is_negated else comparison.symbol
    if action != "keep" and not command.is_negated and not re.search("stay|remain", command.copula):
        return Objective(conditions=(f"({symbol} {term} {comparison.number})",))
    if not _OPERATORS[symbol](scene.description.values[term], float(comparison.number)):
        raise InstructionError(f"cannot keep {term} {symbol} {comparison.number}, which is false already")
    return Objective(avoid=(f"({_NEGATIONS[symbol]} {term} {comparison.number})",))


def _resolve_term(scene: PddlSceneIndex, command: Command, resolver: Resolver, verb: str) -> Atom:
    """Return the one fluent whose name has the nouns or the `verb` of `command`, and its other objects."""
    values: Mapping[Atom, float] = scene.description.values
    if len(command.themes) > 1 or command.arguments:
        raise InstructionError("a comparison needs exactly one subject")
    phrase = command.themes[0] if command.themes else None
    words = [*(phrase.words if phrase else ()), *filter(None, [verb])]
    ranked = []
    for name in dict.fromkeys(term.predicate for term in values):
        keys = {_get_key(word) for each in scene.get_symbol_names(name) for word in split_symbol(each)}
        if not (shared := (keys - _GENERIC_KEYS).intersection(map(_get_key, words))):
            continue
        owners = list((command.agent and [command.agent]) or ())
        if phrase:
            rest = tuple(word for word in phrase.words if _get_key(word) not in keys | _GENERIC_KEYS)
            owners = (
                [replace(phrase, words=rest)]
                if rest
                else [p for m in phrase.modifiers for p in m.phrases] or owners
            )
        is_implicit = [owner.words for owner in owners] in ([], [("robot",)]) and len(scene.agents) < 2
        names = set() if is_implicit or not owners else {each.id for each in resolver.resolve_list(owners)}
        rank = (-len(shared), len(keys - shared - _GENERIC_KEYS))
        ranked += [(rank, term) for term in values if term.predicate == name and names.issubset(term.args)]
    terms = [term for rank, term in ranked if rank == min(ranked)[0]]
    if len(terms) != 1:
        listed = ", ".join(map(str, (terms or list(values))[:8]))
        raise InstructionError(
            f"cannot tell which number {quote_text(' '.join(words))} means; the scene has {listed}"
        )
    return terms[0]


def _get_key(word: str) -> str:
    return "charg" if get_stem(word) in _ENERGY_KEYS else get_noun_key(word.removeprefix("re"))
