"""Builds the PDDL problem of a JSON scene and its goals."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import starmap
from sys import intern
from threading import Lock

from cachetools import LRUCache, cached

from groundplan.errors import InvalidRequest, attribute_errors_to_field, create_field_error, quote_text
from groundplan.io.sexpr import ExpressionSyntaxError, format_expression, parse_expressions, strip_comments
from groundplan.logic.atoms import Fact
from groundplan.planning.problem import Problem, parse_entries
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.json_scene import JsonScene
from groundplan.worlds.pddl.notation import Atom, parse_atom
from groundplan.worlds.pddl.numeric import TOTAL_COST, TOTAL_TIME, format_number, parse_number
from groundplan.worlds.pddl.problem import (
    PddlProblem,
    classify_problem,
    get_scene,
    parse_unclassified_problem,
)
from groundplan.worlds.pddl.scene import PddlScene
from groundplan.worlds.pddl.symbol_table import OPERATORS

_MAX_CACHED_LENGTH = 2_000_000
_ENTRY_OVERHEAD_LENGTH = 5000
_MAX_GOAL_DEPTH = 50
_DOMAIN_NAME = re.compile(r"\(\s*+domain\s++([\w-]++)")
TOTAL_COST_TERM = f"({TOTAL_COST})"


def parse_scene_problem(
    domain: str, scene: JsonScene, goals: Sequence[str], deadline: Deadline
) -> PddlProblem:
    """Return the problem of achieving `goals` from `scene` in the PDDL text `domain`.

    Raises InvalidRequest for `domain`, `scene.objects`, `scene.facts` or `goals[i]`, and TimedOut at
    `deadline`.
    """
    # Facts and values change between requests and are most of a scene, so they bypass the PDDL parser.
    timed_literals = tuple(fact for fact in scene.facts if "(" in fact[1:])
    atoms = [fact for fact in scene.facts if "(" not in fact[1:]]
    with suppress(InvalidRequest, KeyError, ValueError):  # The parser then reports the first error.
        frame = JsonScene(scene.objects, timed_literals, {}, scene.metric)
        problem = _parse_cached_lines(domain, frame, tuple(goals), deadline)
        rules = get_scene(problem).toggle_initial_facts(())
        terms = _parse_ground_atoms(rules, scene.values, rules.functions, deadline)
        values: dict[Fact, float] = {
            Atom(*term): parse_number(format_number(value))
            for term, value in zip(terms, scene.values.values(), strict=True)
        }
        rules = replace(
            rules,
            problem=format_scene_problem(domain, scene, goals),
            initial_facts=frozenset(_parse_ground_atoms(rules, atoms, rules.predicates, deadline)),
            function_values={**rules.function_values, **values},
        )
        return classify_problem(Problem(rules, problem.goal))
    return classify_problem(_parse_lines(domain, scene, goals, deadline))


def _parse_ground_atoms(
    rules: PddlScene, texts: Iterable[str], signatures: Mapping[str, Sequence[str]], deadline: Deadline
) -> Iterator[tuple[str, tuple[str, ...], bool]]:
    """Yield the canonical `texts` as atoms. Raises KeyError or ValueError unless they fit `signatures`."""
    get_type, checked_signatures = rules.objects.__getitem__, set[tuple[str, ...]]()
    for text in texts:
        deadline.raise_if_expired()
        name, *args = map(intern, text[1:-1].split())
        if (signature := (name, *map(get_type, args))) not in checked_signatures:
            type_pairs = zip(signature[1:], signatures[name], strict=True)
            is_reserved = name in ("=", TOTAL_TIME, *OPERATORS, *rules.derived_predicates)
            if is_reserved or not all(starmap(rules.types.is_subtype, type_pairs)):
                raise ValueError(text)
            checked_signatures.add(signature)
        yield name, tuple(args), True


def _parse_lines(domain: str, scene: JsonScene, goals: Sequence[str], deadline: Deadline) -> PddlProblem:
    lines = _build_lines(domain, scene, goals)
    try:
        return parse_unclassified_problem(domain, "\n".join(text for _, text in lines), deadline)
    except InvalidRequest as error:
        if error.extra.get("field") != "problem":
            raise
        field = lines[error.extra.get("line", 1) - 1][0]
        raise create_field_error(field, re.sub(r"^problem: (line \d+: )?", "", error.detail)) from None


def _get_text_length(problem: PddlProblem) -> int:
    return len(get_scene(problem).domain) + len(get_scene(problem).problem) + _ENTRY_OVERHEAD_LENGTH


_parse_cached_lines = cached(
    LRUCache(_MAX_CACHED_LENGTH, getsizeof=_get_text_length),
    key=lambda domain, scene, goals, _: (domain, format_scene_problem("", scene, ()), goals),
    lock=Lock(),
)(_parse_lines)


def format_scene_problem(domain: str, scene: JsonScene, goals: Sequence[str]) -> str:
    """Return the text of the problem of achieving `goals` from `scene` in `domain`.

    Raises InvalidRequest for a malformed goal.
    """
    return "\n".join(text for _, text in _build_lines(domain, scene, goals))


def normalize_expression(text: str) -> str:
    """Return the literal or PDDL condition `text` as exactly one PDDL expression. Raises ValueError."""
    if ";" in text:
        raise ValueError(f"{quote_text(text)} contains `;`; give one condition per entry, without a comment")
    if not text.lstrip().startswith("("):
        return str(parse_atom(text))
    try:
        expressions = parse_expressions(text.lower(), _MAX_GOAL_DEPTH)
    except ExpressionSyntaxError as error:
        raise ValueError(error.cause) from None
    if len(expressions) != 1 or not expressions[0]:
        raise ValueError(f"cannot read {quote_text(text)}; give one condition per entry")
    return format_expression(expressions[0])


def _build_lines(domain: str, scene: JsonScene, goals: Sequence[str]) -> list[tuple[str, str]]:
    """Return each line of the problem with the request field that it comes from."""
    code = strip_comments(domain).lower()
    name = match[1] if (match := _DOMAIN_NAME.search(code)) else "unknown"
    has_costs = TOTAL_COST in code
    values = ({TOTAL_COST_TERM: 0.0} if has_costs else {}) | scene.values
    metric = scene.metric or (f"minimize {TOTAL_COST_TERM}" if has_costs else "")
    conditions = parse_entries("goals", goals, normalize_expression)
    return [
        ("scene", f"(define (problem scene) (:domain {name}) (:objects"),
        *(("scene.objects", f"  {entry.name} - {entry.type}") for entry in scene.objects),
        ("scene", ") (:init"),
        *(("scene.facts", f"  {fact}") for fact in scene.facts),
        *(("scene.facts", f"  (= {term} {format_number(value)})") for term, value in values.items()),
        ("goals", ") (:goal (and"),
        *((f"goals[{index}]", f"  {condition}") for index, condition in enumerate(conditions)),
        ("scene.metric", f")) (:metric {_normalize_metric(metric)}))" if metric else ")))"),
    ]


def _normalize_metric(metric: str) -> str:
    direction, _, expression = metric.partition(" ")
    with attribute_errors_to_field("scene.metric"):
        if direction not in ("minimize", "maximize"):
            raise ValueError("expected `minimize` or `maximize`, followed by an expression")
        return f"{direction} {normalize_expression(expression)}"
