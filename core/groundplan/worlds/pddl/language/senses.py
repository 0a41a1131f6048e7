"""Compares the words of an instruction with the names of predicates and operators."""

import re
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

from groundplan.language.lexicon import split_name
from groundplan.language.morphology import iter_stems
from groundplan.language.tagger import load_tagger
from groundplan.worlds.pddl.language import vocabulary

_SUFFIX = re.compile(r"(?<=\w{3})(?:(?<=iz)ation|(?<=t)ion|ment|ing|ie[ds]|e[ds]|(?<!s)s|y|e)$")
_NEGATIVE_PREFIX = re.compile(r"un(?!der|it|if|iq|til)(?=\w{3})")


class Closeness(IntEnum):
    """How a phrase relates to a name, the closest first."""

    SAME = 0
    SYNONYM = 1
    BROADER = 2


class SymbolMatch(NamedTuple):
    """A phrase matches a part of a symbol's name. `is_positive` is false if it means the opposite."""

    closeness: Closeness
    is_positive: bool
    start: int
    other_words: tuple[str, ...]
    """The content words of the name that the phrase does not cover."""


@lru_cache(maxsize=8192)
def get_stem(word: str) -> str:
    """Return a key that the forms of `word` share: `inspect` for `inspected` and `inspection`."""
    word = re.sub(r"(?<=\w{3}[iy])s(?=e|ing|ation)", "z", vocabulary.IRREGULAR_FORMS.get(word, word))
    stem = word if word.endswith("eed") else _SUFFIX.sub("", word)
    return re.sub(r"(?<=\w\w)(\w)\1$", r"\1", stem)


def get_noun_key(word: str) -> str:
    """Return a key that the noun `word` shares with its forms and its synonyms."""
    return _build_noun_keys().get(get_stem(word), get_stem(word))


@cache
def _build_noun_keys() -> dict[str, str]:
    return {get_stem(word): get_stem(group[0]) for group in vocabulary.NOUN_SYNONYMS for word in group}


@lru_cache(maxsize=8192)
def split_symbol(name: str) -> tuple[str, ...]:
    """Return the words of `name`: `ontable` is `on table`, and `unlocked` is `not locked`."""
    is_english, words = load_tagger().features.is_english, list[str]()
    for word in re.findall(r"[^\W\d_]+", name):
        if _NEGATIVE_PREFIX.match(word):
            words += ["not", word[2:]]
        elif word in ("pickup", "putdown", "goto", "dropoff", "shutdown", "turnon", "turnoff", "takeoff"):
            words += re.split(r"(?=(?:up|down|to|off|on)$)", word)
        elif any(map(is_english, iter_stems(word))) or (get_stem(word),) in _build_senses():
            words.append(word)
        else:
            parts = split_name(word)
            is_repetition = parts[0] == "re" or (word.startswith("re") and is_english(word[2:]))
            words += parts if all(map(is_english, parts)) and not is_repetition else [word]
    return tuple(words)


@cache
def _build_senses() -> dict[tuple[str, ...], dict[str, bool]]:
    senses: dict[tuple[str, ...], dict[str, bool]] = {}
    for sense, phrases in vocabulary.SENSES.items():
        for phrase in phrases:
            key = tuple(map(get_stem, phrase.split()))
            senses.setdefault(key, {})[sense.removeprefix("not ")] = not sense.startswith("not ")
    return senses


def get_senses(words: Sequence[str]) -> dict[str, bool]:
    """Return the senses of the phrase `words`, each with False if the phrase means its opposite."""
    return _build_senses().get(tuple(map(get_stem, words)), {})


def _remove_negations(words: Sequence[str]) -> tuple[list[str], bool]:
    kept = [word for word in words if word not in vocabulary.NEGATING_WORDS]
    return kept, (len(words) - len(kept)) % 2 == 0


@lru_cache(maxsize=65536)
def match_symbol(phrase: str, symbol: str) -> SymbolMatch | None:
    """Return the best match of the verb or adjective `phrase` in the name `symbol`, or None."""
    return min(_iter_matches(phrase, symbol), key=lambda m: (m.closeness, len(m.other_words)), default=None)


def _iter_matches(phrase: str, symbol: str) -> Iterator[SymbolMatch]:
    spoken, spoken_sign = _remove_negations(split_symbol(phrase))
    words, sign = _remove_negations(split_symbol(symbol))
    stems, senses = list(map(get_stem, spoken)), get_senses(spoken)
    for start in range(len(words)):
        for stop in range(start + 1, min(len(words), start + 4) + 1):
            span = words[start:stop]
            others = tuple(w for w in (*words[:start], *words[stop:]) if w not in vocabulary.NEUTRAL_WORDS)
            if list(map(get_stem, span)) == stems:
                yield SymbolMatch(Closeness.SAME, sign == spoken_sign, start, others)
            elif get_stem(" ".join(span).removeprefix("re")) == get_stem(phrase):
                yield SymbolMatch(Closeness.SYNONYM, sign == spoken_sign, start, others)
            for sense, value in get_senses(span).items():
                for own_sense, own_value in senses.items():
                    is_positive = (sign == spoken_sign) == (value == own_value)
                    if sense == own_sense:
                        yield SymbolMatch(Closeness.SYNONYM, is_positive, start, others)
                    elif sense in vocabulary.BROADER_SENSES.get(own_sense, ()):
                        yield SymbolMatch(Closeness.BROADER, is_positive, start, others)


def has_word(name: str, words: Collection[str]) -> bool:
    """Return whether some word of the symbol `name` is among `words`."""
    return any(word in words for word in split_symbol(name))
