"""Validates a model's reply to one sentence, and assembles the replies into a PDDL problem."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from groundplan.io.sexpr import Block, ExpressionSyntaxError, format_expression
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.formatter import format_typed_list
from groundplan.worlds.pddl.numeric import is_number
from groundplan.worlds.pddl.problem import parse_domain
from groundplan.worlds.pddl.symbol_table import SymbolTable
from groundplan.worlds.pddl.syntax import iter_sections, parse_definition
from groundplan.worlds.pddl.type_hierarchy import ROOT_TYPE

NO_FACTS = "none"
SECTION_KEYWORDS = (":objects", ":init", ":goal", ":metric")
_FACT_KEYWORDS = (":init", ":goal")
_UNTRANSLATED_PREFIX = "  ; Not translated: "
_NO_FACTS_REPLY = re.compile(rf"\W*+{NO_FACTS}\b[^(]*", re.I)
# `parse_translation` searches the text for `(define` and code fences, also in comments.
_COMMENT_REPLACEMENTS = str.maketrans("()`", "[]'")

Sections = dict[str, list[Any]]
"""The entries of each section of a problem, by keyword."""


def parse_sections(definition: Block, symbols: SymbolTable) -> Sections:
    """Return the entries of the problem `definition`, with conjunctions flattened.

    Its objects are added to `symbols`, and its facts are checked against them. An undeclared object is
    allowed. Raises ExpressionSyntaxError.
    """
    sections: Sections = {}
    for section in iter_sections(definition):
        entries = section[1:]
        if section.head == ":objects":
            symbols.declare_objects(entries)
        elif section.head in _FACT_KEYWORDS:
            entries = [part for entry in entries for part in (entry[1:] if entry[:1] == ["and"] else [entry])]
            for entry in entries:
                match entry:
                    case ["at", str() as time, Block() as literal] if is_number(time):
                        symbols.check_condition(literal, {})
                    case _:
                        symbols.check_condition(entry, {})
        sections.setdefault(section.head, []).extend(entries)
    return sections


def validate_last_reply(domain: str, replies: Sequence[str], deadline: Deadline) -> None:
    """Raise ValueError, with feedback for the model, unless the last of `replies` is `none`, or has sections
    that fit `domain` and the objects of the earlier replies.
    """
    symbols = parse_domain(domain, deadline).symbols
    try:
        *_, sections = [_parse_reply(reply, symbols) for reply in replies]
    except ExpressionSyntaxError as error:
        raise ValueError(error.cause) from None
    if sections.keys() - SECTION_KEYWORDS or not (sections or _NO_FACTS_REPLY.fullmatch(replies[-1])):
        usage = ", ".join(f"`({keyword} ...)`" for keyword in SECTION_KEYWORDS)
        raise ValueError(f"expected {usage} or `{NO_FACTS}`")


def assemble_problem(
    domain: str, sentences: Sequence[str], replies: Sequence[str], deadline: Deadline
) -> str:
    """Return the problem in `domain` that the validated `replies` to `sentences` define.

    Each sentence precedes its facts as a comment. An object that only facts name gets their parameters' type.
    """
    parsed_domain = parse_domain(domain, deadline)
    symbols, constants = parsed_domain.symbols, dict(parsed_domain.symbols.objects)
    lines = defaultdict[str, list[str]](list)
    facts = []
    for sentence, reply in zip(sentences, replies, strict=True):
        comment = sentence.translate(_COMMENT_REPLACEMENTS)
        sections = {key: entries for key, entries in _parse_reply(reply, symbols).items() if entries}
        if not sections:
            lines[NO_FACTS].append(f"{_UNTRANSLATED_PREFIX}{comment}")
        for keyword, entries in sections.items():
            if keyword == ":objects":
                lines[keyword].append(f"  ; {comment}")
            elif keyword == ":metric":
                lines[keyword] = [f"  ; {comment}", f"  {format_expression([keyword, *entries])}"]
            else:
                lines[keyword] += [f"    ; {comment}", f"    {' '.join(map(format_expression, entries))}"]
                facts += entries
    _declare_missing_objects(facts, symbols, set(symbols.objects))
    objects = {
        name: type_name for name, type_name in symbols.objects.items() if constants.get(name) != type_name
    }
    return "\n".join(
        [
            f"(define (problem task) (:domain {parsed_domain.name})",
            *lines[NO_FACTS],
            *(*lines[":objects"], f"  (:objects {format_typed_list(objects)})"),
            *("  (:init", *lines[":init"], "  )"),
            *("  (:goal (and", *lines[":goal"], "  ))"),
            *lines[":metric"],
            ")",
        ]
    )


def list_untranslated_sentences(problem: str) -> list[str]:
    """Return the sentences that have no facts in `problem`, a result of `assemble_problem`."""
    lines = (line for line in problem.split("\n") if line.startswith(_UNTRANSLATED_PREFIX))
    return [line.removeprefix(_UNTRANSLATED_PREFIX) for line in lines]


def _parse_reply(text: str, symbols: SymbolTable) -> Sections:
    """Return the sections in `text`, ignoring any prose or code fence around them."""
    code = text[text.index("(") : text.rfind(")") + 1] if "(" in text else ""
    definition = parse_definition(f"(define (problem reply) {code}\n)", "problem", symbols.deadline)
    return parse_sections(definition, symbols)


def _declare_missing_objects(expressions: list[Any], symbols: SymbolTable, declared: set[str]) -> None:
    """Add to `symbols` each argument in `expressions` that is not in `declared`, with the most specific type
    that its uses require.
    """
    for expression in expressions:
        if not isinstance(expression, Block):
            continue
        _declare_missing_objects(expression, symbols, declared)
        signature = symbols.predicates.get(expression.head) or symbols.functions.get(expression.head, [])
        for name, type_name in zip(expression[1:], signature, strict=False):
            if isinstance(name, str) and name in symbols.undeclared_constants and name not in declared:
                previous_type = symbols.objects.setdefault(str(name), ROOT_TYPE)
                if "|" not in type_name and symbols.types.is_subtype(type_name, previous_type):
                    symbols.objects[name] = type_name
