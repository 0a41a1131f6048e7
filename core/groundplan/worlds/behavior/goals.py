"""Parses goal expressions and resolves their names against the objects of a scene."""

from collections.abc import Iterator, Mapping

from groundplan.errors import quote_text
from groundplan.io.sexpr import format_expression
from groundplan.logic.atoms import Fact
from groundplan.logic.formulas import (
    AtLeast,
    Condition,
    Formula,
    ForPairs,
    ForSome,
    count_cases,
    is_disjunctive,
    iter_condition_facts,
)
from groundplan.logic.goal import MAX_CASES
from groundplan.worlds.behavior.objects import ObjectIndex, is_robot, normalize_name
from groundplan.worlds.behavior.state import State, get_contact_facts
from groundplan.worlds.behavior.syntax import CONNECTIVES, QUANTIFIERS, Tree
from groundplan.worlds.behavior.vocabulary import (
    ARITY,
    HOLDING_PREDICATES,
    parse_predicate,
    strip_separators,
)

Scope = Mapping[str, str]
"""Variables in scope. Maps source names to unique names, so that an inner variable never captures an outer
one.
"""

_OPPOSITES = {"closed": "open", "toggledoff": "toggled_on"}
_MAX_NODES = 20_000
_TOO_MANY_CASES = f"the goal's quantifiers range over more than {MAX_CASES} cases"
_USAGE = {
    "not": "(not GOAL)",
    "imply": "(imply GOAL GOAL)",
    "forall": "(forall (?x - category) GOAL)",
    "exists": "(exists (?x - category) GOAL)",
    "forn": "(forn (2) (?x - category) GOAL)",
    "forpairs": "(forpairs (?x - category) (?y - category) GOAL)",
    "fornpairs": "(fornpairs (2) (?x - category) (?y - category) GOAL)",
}


def parse_literal(tree: Tree) -> Fact:
    """Return the literal that `tree` denotes, with object names unresolved.

    Raises ValueError if `tree` is not one literal of a known predicate with the right arity.
    """
    match tree:
        case [str(keyword), list(inner)] if keyword.lower() == "not":
            return parse_literal(inner).negate()
        case [str(keyword), *args] if all(isinstance(arg, str) for arg in args):
            if opposite := _OPPOSITES.get(strip_separators(keyword)):
                return parse_literal([opposite, *args]).negate()
            predicate, names = parse_predicate(keyword), [arg.removeprefix("?") for arg in args]
            if predicate in HOLDING_PREDICATES and len(names) == 2 and is_robot(names[0]):
                del names[0]
            if len(names) != ARITY[predicate]:
                expected = "1 object" if ARITY[predicate] == 1 else "2 objects"
                raise ValueError(f"{predicate} takes {expected}, not {len(names)}")
            return Fact(predicate, tuple(names))
    raise ValueError(f"{quote_text(format_expression(tree))} is not one fact")


def resolve_fact(objects: ObjectIndex, fact: Fact, scope: Scope | None = None) -> Fact:
    """Return `fact` with its arguments resolved to variables of `scope` or canonical names in `objects`.

    `ontop` of a floor becomes `onfloor`. Raises ValueError for an unknown or ambiguous name.
    """
    args = tuple(
        (scope and scope.get(normalize_name(name))) or objects.resolve_name(name) for name in fact.args
    )
    is_on_floor = (
        fact.predicate == "ontop" and args[1] in objects.by_name and objects.has_property(args[1], "floor")
    )
    return Fact("onfloor" if is_on_floor else fact.predicate, args, fact.positive)


def parse_goal(initial: State, tree: Tree, *, is_benchmark: bool) -> Iterator[Fact | Formula]:
    """Yield the conjuncts of the goal `tree` for the `initial` state: facts for the purely conjunctive parts,
    and a formula for each part with alternatives. Raises ValueError for an invalid goal.

    With `is_benchmark`, `forn` means at least N and `touching` means `nextto`, as in the benchmark's scorer.
    Otherwise they mean exactly N and any contact, as in BDDL.
    """
    if tree and str(tree[0]).lower() == "and" and all(isinstance(part, list) for part in tree[1:]):
        for part in tree[1:]:
            yield from parse_goal(initial, part, is_benchmark=is_benchmark)
        return
    condition = _ConditionParser(initial, is_benchmark).parse_condition(tree, {}, positive=True)
    if count_cases(condition) > MAX_CASES:
        raise ValueError(_TOO_MANY_CASES)
    if is_disjunctive(condition):
        yield Formula(format_expression(tree), condition)
    else:
        yield from (resolve_fact(initial.objects, fact) for fact in iter_condition_facts(condition))


def is_touching_literal(tree: Tree) -> bool:
    """Return whether `tree` is a `touching` atom or its negation."""
    match tree:
        case [str(keyword), list(inner)] if keyword.lower() == "not":
            return is_touching_literal(inner)
    return bool(tree) and str(tree[0]).lower() == "touching"


class _ConditionParser:
    """Converts one goal tree to a condition in negation normal form."""

    def __init__(self, initial: State, is_benchmark: bool) -> None:
        self._initial, self._objects = initial, initial.objects
        self._is_benchmark = is_benchmark
        self._range_by_variable: dict[str, tuple[str, ...]] = {}
        self._node_count = 0

    def parse_condition(self, tree: Tree, scope: Scope, *, positive: bool) -> Condition:
        """Return `tree`, or its negation unless `positive`, with the variables of `scope` renamed."""
        self._node_count += 1
        if self._node_count > _MAX_NODES:  # Each nested `forn` doubles its body.
            raise ValueError(_TOO_MANY_CASES)
        keyword, parts = str(tree[0]).lower() if tree else "", tree[1:]
        if keyword not in CONNECTIVES and keyword not in QUANTIFIERS:
            return self._parse_atom(tree, scope, positive)
        match keyword, parts:
            case "not", [list(inner)]:
                return self.parse_condition(inner, scope, positive=not positive)
            case "imply", [list(premise), list(conclusion)]:
                return self.parse_condition(["or", ["not", premise], conclusion], scope, positive=positive)
            case "and" | "or", _ if all(isinstance(part, list) for part in parts):
                count = _get_required_count(len(parts) if keyword == "and" else 1, len(parts), positive)
                operands = (self.parse_condition(part, scope, positive=positive) for part in parts)
                return AtLeast(count, tuple(operands))
            case _, [*_, list()] if keyword in QUANTIFIERS and len(parts) == sum(QUANTIFIERS[keyword]) + 1:
                return self._parse_quantifier(keyword, parts, scope, positive)
        raise _build_usage_error(keyword)

    def _parse_atom(self, tree: Tree, scope: Scope, positive: bool) -> Condition:
        fact = resolve_fact(self._objects, parse_literal(tree), scope)
        ranges = [self._range_by_variable.get(term, (term,)) for term in fact.args]
        for name in self._objects.get_with_property("future"):
            if any(name in names for names in ranges):
                raise ValueError(
                    f"{name} does not exist yet, and BEHAVIOR-1K's transitions that create objects are not "
                    "supported"
                )
        is_floor = [self._objects.has_property(names[0], "floor") for names in ranges]
        if fact.predicate == "ontop" and is_floor[1]:
            fact = fact._replace(predicate="onfloor")
        if self._is_benchmark or not is_touching_literal(tree):
            return fact if positive else fact.negate()
        is_movable = [self._initial.has_location(names[0]) for names in ranges]
        upper, lower = (1, 0) if is_floor[0] or is_movable[1] > is_movable[0] else (0, 1)
        contacts = get_contact_facts(fact.args[upper], fact.args[lower], is_floor=is_floor[lower])
        if positive:
            return AtLeast(1, contacts)
        return AtLeast(len(contacts), tuple(contact.negate() for contact in contacts))

    def _parse_quantifier(self, keyword: str, parts: Tree, scope: Scope, positive: bool) -> Condition:
        count = _parse_count(keyword, parts[0]) if QUANTIFIERS[keyword][0] else None
        variables, ranges, inner = [], [], dict(scope)
        for declaration in parts[QUANTIFIERS[keyword][0] : -1]:
            match declaration:
                case [str(name), "-", str(category)]:
                    variables.append(variable := f"?{len(inner)}")
                    inner[variable] = inner[normalize_name(name.removeprefix("?"))] = variable
                    ranges.append(self._objects.get_category_members(category))
                    self._range_by_variable[variable] = ranges[-1]
                case _:
                    raise _build_usage_error(keyword)
        total, body = min(map(len, ranges)), self.parse_condition(parts[-1], inner, positive=positive)
        if count is None:
            count = 1 if keyword == "exists" else total
        elif count > total and positive:
            raise ValueError(f"{keyword} asks for {count}, and the scene has only {total}")
        if len(variables) == 2:
            if not positive:
                raise ValueError(f"{keyword} cannot be negated; put the `not` inside it")
            return ForPairs(count, (variables[0], variables[1]), ranges[0], ranges[1], body)
        lower_bound = ForSome(_get_required_count(count, total, positive), variables[0], ranges[0], body)
        if keyword != "forn" or self._is_benchmark or count >= total:
            return lower_bound
        # Exactly `count` cases hold if at least `count` hold and at least `total - count` do not.
        upper_bound = ForSome(
            _get_required_count(total - count, total, positive),
            variables[0],
            ranges[0],
            self.parse_condition(parts[-1], inner, positive=not positive),
        )
        return AtLeast(2 if positive else 1, (lower_bound, upper_bound)) if count else upper_bound


def _parse_count(keyword: str, expression: object) -> int:
    match expression:
        case [str(digits)] | str(digits) if digits.isdecimal() and len(digits) < 9:
            return int(digits)
    raise _build_usage_error(keyword)


def _get_required_count(count: int, total: int, positive: bool) -> int:
    """Return how many of `total` cases must hold.

    The negation of "at least `count` hold" is "at least `total - count + 1` negated cases hold".
    """
    return count if positive else max(0, total - count + 1)


def _build_usage_error(keyword: str) -> ValueError:
    return ValueError(f"write {keyword} as {_USAGE.get(keyword, f'({keyword} GOAL GOAL ...)')}")
