"""Parses PDDL domain and problem text, with Fast Downward's classes for conditions and actions."""

from collections import defaultdict
from collections.abc import Collection
from copy import copy
from itertools import pairwise
from typing import Any, NamedTuple

from fast_downward.translate import options, pddl
from fast_downward.translate.pddl_parser import parsing_functions as parser

from groundplan.errors import InvalidRequest, format_unknown_name
from groundplan.io.sexpr import Block
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.actions import normalize_action, normalize_durative_action
from groundplan.worlds.pddl.derived import compute_strata
from groundplan.worlds.pddl.notation import Atom
from groundplan.worlds.pddl.numeric import TOTAL_TIME, create_term_template, is_number, parse_number
from groundplan.worlds.pddl.symbol_table import SymbolTable, copy_block
from groundplan.worlds.pddl.syntax import (
    PddlSyntaxError,
    check_support,
    iter_sections,
    locate_value_errors,
    parse_definition,
    quote_expression,
    translate_syntax_errors,
)

_DOMAIN_SECTIONS = (
    ":requirements",
    ":types",
    ":constants",
    ":predicates",
    ":functions",
    ":derived",
    ":action",
    ":durative-action",
)
_PROBLEM_SECTIONS = (":domain", ":requirements", ":objects", ":init", ":goal", ":metric")
_MAX_DERIVATION_RULES = 200

# Keep actions without effects, since a plan may contain them.
options.set_options(["domain", "problem", "--keep-no-ops"])


class _ParserContext(parser.Context):  # type: ignore[misc]  # Fast Downward has no type information.
    def __init__(self, deadline: Deadline) -> None:
        super().__init__()
        self._deadline = deadline

    def layer(self, message: str) -> Any:
        """Check the deadline, then return Fast Downward's error context for `message`."""
        self._deadline.raise_if_expired()
        return super().layer(message)


class ParsedProblem(NamedTuple):
    """A problem as a Fast Downward `task` without numbers, and the parts that the task cannot hold."""

    task: Any
    function_values: dict[Atom, float]
    timed_literals: list[tuple[float, Atom]]
    """Each timed initial literal or assignment, after its time."""
    metric: Atom | None
    is_maximized: bool


class Domain:
    """The domain parsed from `text` before `deadline`.

    An instance serves one problem, whose objects are added to its symbol table. `:requirements` is ignored.
    Raises InvalidRequest if `text` is invalid.
    """

    def __init__(self, text: str, deadline: Deadline) -> None:
        self.symbols = symbols = SymbolTable(deadline)
        self._context, self.text_length = _ParserContext(deadline), len(text)
        with translate_syntax_errors("domain"):
            definition = parse_definition(text, "domain", deadline)
            self.name = str(definition[1][1])
            sections_by_keyword = _group_sections(definition, _DOMAIN_SECTIONS)
            for section in sections_by_keyword[":types"]:
                symbols.declare_types(section[1:])
            for section in sections_by_keyword[":constants"]:
                symbols.declare_objects(section[1:])
            for section in sections_by_keyword[":predicates"]:
                symbols.declare_signatures(symbols.predicates, section[1:])
            for section in sections_by_keyword[":functions"]:
                symbols.declare_signatures(symbols.functions, _remove_function_types(section[1:]))
            self._predicates = {
                name: pddl.Predicate(name, [pddl.TypedObject(f"?x{i}", k) for i, k in enumerate(type_list)])
                for name, type_list in symbols.predicates.items()
            }
            self.actions: dict[str, Any] = {}
            self.durative_parts: dict[str, list[Any]] = {}
            """By action name, the actions that hold the invariant, the end and the duration constraints."""
            self._constant_names = set(symbols.objects)
            self._parsable_predicates = dict(self._predicates)
            self.axioms = list(map(self._parse_axiom, sections_by_keyword[":derived"]))
            self.strata = self._stratify_axioms(sections_by_keyword[":derived"])
            for section in (*sections_by_keyword[":action"], *sections_by_keyword[":durative-action"]):
                self.add_action(section)

    def copy(self, deadline: Deadline) -> "Domain":
        """Return a domain for another problem, with `deadline`. It shares the actions and the axioms."""
        domain = copy(self)
        vars(domain).update({name: copy(v) for name, v in vars(self).items() if isinstance(v, dict | set)})
        domain.symbols, domain._context = self.symbols.copy(deadline), _ParserContext(deadline)
        return domain

    def add_action(self, section: Block) -> None:
        """Validate the `(:action ...)` or `(:durative-action ...)` block `section` and add it to `actions`.

        Raises PddlSyntaxError if it is invalid or its name is already defined.
        """
        if section.head == ":action":
            parts = [normalize_action(section, self.symbols)]
        else:
            parts = normalize_durative_action(section, self.symbols)
        if (name := parts[0][1]) in self.actions:
            raise PddlSyntaxError(section, f"the action {quote_expression(name)} is defined twice")
        self._register_symbols()
        self.actions[name], *self.durative_parts[name] = (
            parser.parse_action(self._context, part, {}, self._parsable_predicates, self._constant_names)
            for part in parts
        )

    def _register_symbols(self) -> None:
        """Make the constants and numeric templates checked so far known to Fast Downward's parser."""
        self._constant_names.update(self.symbols.undeclared_constants)
        while self.symbols.templates:
            template, arity = self.symbols.templates.popitem()
            arguments = [pddl.TypedObject(f"?x{index}", "object") for index in range(arity)]
            self._parsable_predicates[template] = pddl.Predicate(template, arguments)

    def _parse_axiom(self, section: Block) -> Any:
        symbols = self.symbols
        match section:
            case [_, [str() as name, *declared] as head, body]:
                parameters, scope = symbols.bind_variables(copy_block(declared, head), {}, rename=False)
            case _:
                raise PddlSyntaxError(section, "expected `(:derived (name ?variable ...) condition)`")
        if name == "=":
            raise PddlSyntaxError(section, "`=` cannot be derived")
        symbols.derived_predicates.add(symbols.check_atom(copy_block([name, *scope], head), scope)[0])
        axiom = [":derived", [str(name), *parameters], symbols.check_condition(body, scope)]
        self._register_symbols()
        return parser.parse_axiom(self._context, axiom, {}, self._parsable_predicates, self._constant_names)

    def _stratify_axioms(self, sections: list[Block]) -> dict[str, int]:
        if not sections:
            return {}
        if len(sections) > _MAX_DERIVATION_RULES:
            raise PddlSyntaxError(
                sections[-1], f"there are more than {_MAX_DERIVATION_RULES} `:derived` rules"
            )
        dependencies = defaultdict[str, set[tuple[str, bool]]](set)
        for axiom in self.axioms:
            pending, literals = [axiom.condition], dependencies[axiom.name]
            while pending:
                if isinstance(condition := pending.pop(), pddl.Literal):
                    literals.add((condition.predicate, condition.negated))
                pending += condition.parts
        with locate_value_errors(sections[0]):
            return compute_strata(dependencies)

    def parse_problem(self, problem: str) -> ParsedProblem:
        """Return the problem that the PDDL text `problem` defines.

        Raises InvalidRequest, with the line number, if it is invalid.
        """
        symbols = self.symbols
        symbols.is_parsing_problem = True
        with translate_syntax_errors("problem"):
            definition = parse_definition(problem, "problem", symbols.deadline)
            sections_by_keyword = _group_sections(definition, _PROBLEM_SECTIONS)
            for section in sections_by_keyword[":objects"]:
                symbols.declare_objects(section[1:])
            self._check_undeclared_constants()
            entries = [entry for section in sections_by_keyword[":init"] for entry in section[1:]]
            init, function_values, timed_literals = self._parse_init(entries)
            match sections_by_keyword[":goal"]:
                case [[_, formula]]:
                    goal_condition = symbols.check_condition(formula, {})
                case goals:
                    cause = "a problem needs one `(:goal ...)` with one condition; join several with `and`"
                    raise PddlSyntaxError(goals[-1] if goals else definition, cause)
            metric, is_maximized = self._parse_metric(sections_by_keyword[":metric"])
        self._register_symbols()
        task = pddl.Task(
            self.name,
            str(definition[1][1]),
            pddl.Requirements([]),
            self._build_types(),
            [pddl.TypedObject(name, pddl_type) for name, pddl_type in symbols.objects.items()],
            list(self._predicates.values()),
            [],
            init + [pddl.Atom("=", (name, name)) for name in symbols.objects],
            parser.parse_condition(
                self._context, goal_condition, {}, self._parsable_predicates, set(symbols.objects)
            ),
            list(self.actions.values()),
            self.axioms,
            False,
        )
        return ParsedProblem(task, function_values, timed_literals, metric, is_maximized)

    def _parse_metric(self, sections: list[Block]) -> tuple[Atom | None, bool]:
        """Return the expression of the metric in `sections`, if any, and whether it is maximized."""
        match sections:
            case []:
                return None, False
            case [[_, "minimize" | "maximize" as direction, expression]]:
                self.symbols.functions.setdefault(TOTAL_TIME, [])
                template, *args = self.symbols.check_numeric(expression, {})
                return Atom(template, tuple(args)), direction == "maximize"
        raise PddlSyntaxError(sections[-1], "expected one `(:metric minimize EXPRESSION)`, or `maximize`")

    def _check_undeclared_constants(self) -> None:
        for name, word in self.symbols.undeclared_constants.items():
            if name not in self.symbols.objects:
                cause = f"{quote_expression(name)} is neither a constant nor among the problem's :objects"
                raise InvalidRequest(f"domain: line {word.line}: {cause}", field="domain", line=word.line)

    def _parse_init(
        self, entries: list[Any]
    ) -> tuple[list[Any], dict[Atom, float], list[tuple[float, Atom]]]:
        """Return the initial facts, the function values and the timed literals in `entries`."""
        values: dict[tuple[float | None, bool, str, tuple[str, ...]], float] = {}
        for entry in entries:
            time, literal = None, entry
            if len(entry) == 3 and entry[0] == "at" and is_number(entry[1]) and isinstance(entry[2], Block):
                time, literal = _parse_number_token(entry[1]), entry[2]
                if time < 0:
                    raise PddlSyntaxError(entry, f"the time of {quote_expression(entry)} is negative")
            is_function, (name, *args), value = self._parse_initial_literal(literal)
            if values.setdefault((time, is_function, name, tuple(args)), value) != value:
                raise PddlSyntaxError(
                    entry, f"{quote_expression(entry)} contradicts an earlier entry of :init"
                )
        facts, function_values, timed_literals = [], {}, []
        for (time, is_function, name, terms), value in values.items():
            if time is not None:
                name = create_term_template("assign", Atom(name, terms), value) if is_function else name
                timed_literals.append((time, Atom(name, terms, is_function or bool(value))))
            elif is_function:
                function_values[Atom(name, terms)] = value
            elif value:
                facts.append(pddl.Atom(name, terms))
        return facts, function_values, timed_literals

    def _parse_initial_literal(self, entry: Any) -> tuple[bool, list[str], float]:
        """Return whether `entry` gives a function's value, its atom or term, and its value."""
        match entry:
            case ["=", function, number] if isinstance(function, Block) or function in self.symbols.functions:
                term = function if isinstance(function, Block) else copy_block([function], entry)
                return True, self.symbols.check_atom(term, {}, is_function=True), _parse_number_token(number)
        is_true = not (isinstance(entry, Block) and entry.head == "not" and len(entry) == 2)
        atom = self.symbols.check_basic_atom(entry if is_true else entry[1], {})
        if atom[0] == "=":
            raise PddlSyntaxError(
                entry, "`=` in :init gives a function its value, as in `(= (total-cost) 0)`"
            )
        return False, atom, is_true

    def _build_types(self) -> list[Any]:
        type_list, unions = self.symbols.types, self.symbols.union_types
        types = [pddl.Type(name) for name in (*type_list.parents, *unions)]
        for pddl_type in types:
            self.symbols.deadline.raise_if_expired()
            supertypes = type_list.get_ancestors(pddl_type.name) | {
                union for union in unions if type_list.is_subtype(pddl_type.name, union)
            }
            pddl_type.supertype_names = sorted(supertypes - {pddl_type.name})
        return types


def _parse_number_token(item: Any) -> float:
    with locate_value_errors(item):
        return parse_number(item)


def _remove_function_types(items: list[Any]) -> list[Any]:
    """Return the declarations in the typed list `items` of a `:functions` section."""
    for dash, type_name in pairwise(items):
        if dash == "-" and type_name != "number":
            cause = f"a function of the type {quote_expression(type_name)} is an object fluent"
            raise PddlSyntaxError(type_name, f"{cause}, which is not supported; expected `number`")
    return [item for item in items if item not in ("-", "number")]


def _group_sections(definition: Block, keywords: Collection[str]) -> dict[str, list[Block]]:
    sections_by_keyword = defaultdict(list)
    for section in iter_sections(definition):
        if section.head not in keywords:
            check_support(section.head, section)
            raise PddlSyntaxError(section, format_unknown_name("section", section.head, keywords))
        sections_by_keyword[section.head].append(section)
    return sections_by_keyword
