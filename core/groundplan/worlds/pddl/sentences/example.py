"""Splits descriptions into sentences, and pairs the sentences of an example with its problem's parts."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from groundplan.errors import create_field_error
from groundplan.io.sexpr import format_expression
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.language.senses import get_stem
from groundplan.worlds.pddl.problem import parse_domain
from groundplan.worlds.pddl.sentences.replies import NO_FACTS, SECTION_KEYWORDS, parse_sections
from groundplan.worlds.pddl.syntax import parse_definition, translate_syntax_errors

MAX_SENTENCES = 200
# A single line break is no boundary, since text may be wrapped.
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?])\s|\n(?=[ \t\r]*+(?:\n|[-*•]\s))")
_LETTERS = re.compile(r"[^\W\d_]+")
_NAME = re.compile(r"\w+(?:[-.]\w+)*")
# What a sentence scores for an object's name, for a word of a predicate or a declared type, and for a weaker
# cue: the type of a fact's argument, or the number of declared objects.
_NAME_WEIGHT, _SYMBOL_WEIGHT, _CUE_WEIGHT = 5, 4, 2


def split_sentences(text: str, field: str) -> list[str]:
    """Return the sentences and list items of `text`, each on one line.

    Raises InvalidRequest for the request's `field` if there are more than `MAX_SENTENCES`.
    """
    sentences, pending_words = list[str](), list[str]()
    for part in _SENTENCE_BOUNDARY.split(text):
        pending_words += part.split()
        if _LETTERS.search(part):  # An item's number, such as `1.`, belongs to the next part.
            sentences.append(" ".join(pending_words))
            pending_words.clear()
    if pending_words or not sentences:
        sentences.append(" ".join(pending_words))
    if len(sentences) > MAX_SENTENCES:
        cause = f"has {len(sentences)} sentences, and `prompt: sentences` allows {MAX_SENTENCES}"
        raise create_field_error(field, cause)
    return sentences


def align_example(domain: str, instruction: str, problem: str, deadline: Deadline) -> list[tuple[str, str]]:
    """Return each sentence of `instruction` with the reply that states its part of `problem`.

    Each fact, and the objects of each type, go to the sentence that shares the most words with them. In a
    tie, a goal goes to the latest sentence and anything else to the earliest. Raises InvalidRequest if
    `problem` does not fit `domain`.
    """
    symbols = parse_domain(domain, deadline).symbols
    constants = dict(symbols.objects)
    with translate_syntax_errors("example"):
        sections = parse_sections(parse_definition(problem, "problem", deadline), symbols)
    sentences = split_sentences(instruction, "example")
    sentence_keys = [set(map(_get_key, _NAME.findall(text.lower()))) for text in sentences]
    replies = [defaultdict[str, list[Any]](list) for _ in sentences]

    def add_entries(keyword: str, entries: list[Any], scores: list[int]) -> None:
        deadline.raise_if_expired()
        indexes = range(len(scores))[:: -1 if keyword == ":goal" else 1]
        replies[max(indexes, key=scores.__getitem__)][keyword] += entries

    names_by_type = defaultdict(list)
    for name, type_name in symbols.objects.items():
        if constants.get(name) != type_name:
            names_by_type[type_name].append(name)
    for type_name, names in names_by_type.items():
        stems, name_keys = _get_stems([type_name, *names]), set(map(_get_key, names))
        scores = [
            _NAME_WEIGHT * (name_keys <= keys)
            + _SYMBOL_WEIGHT * bool(stems & keys)
            + _CUE_WEIGHT * (str(len(names)) in keys)
            for keys in sentence_keys
        ]
        add_entries(":objects", [*names, "-", type_name] if "-" in sections[":objects"] else names, scores)
    for keyword in (":init", ":goal"):
        for fact in sections.get(keyword, ()):
            add_entries(keyword, [fact], _score_sentences([keyword, fact], symbols.objects, sentence_keys))
    if metric := sections.get(":metric"):
        add_entries(":metric", metric, _score_sentences(metric, symbols.objects, sentence_keys))
    return list(zip(sentences, map(_format_reply, replies), strict=True))


def _format_reply(sections: Mapping[str, list[Any]]) -> str:
    if len(goals := sections.get(":goal", [])) > 1:
        sections = {**sections, ":goal": [["and", *goals]]}
    parts = (format_expression([key, *sections[key]]) for key in SECTION_KEYWORDS if key in sections)
    return " ".join(parts) or NO_FACTS


def _get_key(name: str) -> str:
    return get_stem(name) if name.isalpha() else name


def _get_stems(names: Iterable[str]) -> set[str]:
    return {get_stem(word) for name in names for word in _LETTERS.findall(name)}


def _score_sentences(
    expression: Any, object_types: Mapping[str, str], sentence_keys: list[set[str]]
) -> list[int]:
    """Return a score for how likely each sentence, given by its `sentence_keys`, is to state `expression`."""
    tokens = set(_NAME.findall(format_expression(expression)))
    arguments = {token for token in tokens if token in object_types or not _LETTERS.search(token)}
    symbol_stems = _get_stems(tokens - arguments)
    cues = {_get_key(name): _get_stems([name, object_types.get(name, "")]) for name in arguments}
    return [
        _SYMBOL_WEIGHT * len(symbol_stems & keys)
        + sum(
            _NAME_WEIGHT if key in keys else _CUE_WEIGHT * bool(stems & keys) for key, stems in cues.items()
        )
        for keys in sentence_keys
    ]
