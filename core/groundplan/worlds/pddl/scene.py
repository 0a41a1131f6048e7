"""The rules of a PDDL domain, bound to one problem."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn

from groundplan.io.plan_text import parse_timed_step
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.goal import Goal
from groundplan.logic.inspection import ObjectDescription
from groundplan.logic.world import AffordanceError, PreconditionError, SideEffect
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl import inspection
from groundplan.worlds.pddl.comparisons import parse_comparison
from groundplan.worlds.pddl.derived import DerivedFacts, DerivedPredicate, FactLookup
from groundplan.worlds.pddl.notation import (
    Atom,
    Step,
    bind_fact,
    get_timing,
    parse_atom,
    parse_step,
    schedule_step,
)
from groundplan.worlds.pddl.numeric import (
    ValueLookup,
    compute_update,
    create_term_template,
    get_stated_value,
    is_numeric,
)
from groundplan.worlds.pddl.rules import Changes, StateEvaluator
from groundplan.worlds.pddl.schemas import ActionSchema
from groundplan.worlds.pddl.symbol_table import format_unknown_symbol
from groundplan.worlds.pddl.type_hierarchy import TypeHierarchy, format_type

_MAX_TIME = 1e12
_COMPARISON = re.compile(r"\s*+\(\s*+(?:not\s*+\(\s*+)?(?:[<>]|=[^()]*+\()", re.I)


class State(int):
    """A bitset of the facts that differ from the initial state, so that states stay small in large
    problems. A function's value that differs from the initial one is a fact such as `(= (battery) 80)`.
    """

    __slots__ = ()

    def get_key(self) -> int:
        """Return the bitset itself as the state's hashable identity."""
        return self


class Metric(NamedTuple):
    """The template of the `expression` that measures a plan, and whether it is maximized."""

    expression: Atom
    is_maximized: bool


@dataclass(frozen=True, eq=False)
class PddlScene:
    """A parsed domain and problem: source text, types, objects, predicates, action schemas and
    initial state.
    """

    domain: str
    problem: str
    types: TypeHierarchy
    objects: Mapping[str, str]
    predicates: Mapping[str, Sequence[str]]
    schemas: Mapping[str, ActionSchema]
    initial_facts: frozenset[tuple[str, tuple[str, ...], bool]]
    """Plain tuples that compare equal to atoms, but are pickled to a worker several times faster."""
    functions: Mapping[str, Sequence[str]]
    function_values: Mapping[Fact, float]
    metric: Metric | None
    derived_predicates: Mapping[str, DerivedPredicate]
    timed_literals: Sequence[tuple[float, ActionSchema]]
    """The timed initial literals of each time, in order, as the effects of an action."""
    is_classical: bool = False
    """Whether Fast Downward can plan: nothing is temporal, and the only numbers are whole action costs."""
    deadline: Deadline = field(default=Deadline(math.inf))
    """Checked during rule evaluation, because quantifiers can make a single step slow."""
    _bit_by_fact: dict[Fact, int] = field(default_factory=dict)
    _fact_by_bit: list[Atom] = field(default_factory=list)
    _values_by_state: dict[int, dict[Fact, tuple[float, int]]] = field(default_factory=dict)
    """Caches `_get_changed_values` for the state that was last read."""

    initial_state = State()
    robot = ""
    is_complete = True
    default_goals = ()

    @property
    def is_temporal(self) -> bool:
        """Whether there are durative actions or timed initial literals."""
        return bool(self.timed_literals) or any(schema.durative for schema in self.schemas.values())

    def parse_verb(self, text: str) -> str:
        """Return the action name in `text`. Raises ValueError if the domain does not define it."""
        if (verb := text.strip("() ").lower()) not in self.schemas:
            raise ValueError(format_unknown_symbol("action", verb, self.schemas))
        return verb

    def parse_action(self, text: str) -> Step:
        """Return the ground action in `text`. It keeps a stated start time and duration if the scene is
        temporal.

        Raises ValueError for an unknown name or a wrong argument count.
        """
        action, start, duration = parse_timed_step(text)
        step = parse_step(action)
        if max(start or 0, duration or 0) > _MAX_TIME:
            raise ValueError(f"a start time or a duration is at most {_MAX_TIME:g}")
        self._check_arguments(step.verb, step.args, len(self.schemas[self.parse_verb(step.verb)].parameters))
        return schedule_step(step, start, duration) if start is not None and self.is_temporal else step

    def parse_fact(self, text: str) -> Atom:
        """Return the ground literal or numeric comparison in `text`.

        Raises ValueError for an unknown name or a wrong argument count.
        """
        if _COMPARISON.match(text):
            return parse_comparison(text, self.functions, self._check_arguments)
        if (fact := parse_atom(text)).predicate not in self.predicates:
            raise ValueError(
                format_unknown_symbol("predicate", fact.predicate, self.predicates.keys() - {"="})
            )
        self._check_arguments(fact.predicate, fact.args, len(self.predicates[fact.predicate]))
        return fact

    def parse_goal(self, text: str) -> Sequence[Fact]:
        """Return the ground literal in `text` as a one-element list. Raises ValueError if it is invalid."""
        return [self.parse_fact(text)]

    def parse_avoid_entry(self, text: str) -> str | Fact:
        """Return the object name or literal that the `avoid` entry `text` denotes.

        Raises ValueError if it is invalid.
        """
        if (name := text.strip().lower()) in self.objects:
            return name
        if "(" not in name and " " not in name and name not in self.predicates:
            raise ValueError(format_unknown_symbol("object", name, self.objects))
        return self.parse_fact(text)

    def toggle_initial_facts(self, facts: Collection[Fact]) -> "PddlScene":
        """Return a copy in whose initial state the truth value of each of the atoms `facts` is inverted.

        Its `problem` text is unchanged, so the planner cannot use it.
        """
        initial_facts = self.initial_facts.symmetric_difference((f.predicate, f.args, True) for f in facts)
        return replace(
            self, initial_facts=initial_facts, _bit_by_fact={}, _fact_by_bit=[], _values_by_state={}
        )

    def rebase(self, state: State) -> "PddlScene":
        """Return a copy whose initial state is `state`. Its `problem` text is unchanged."""
        atoms = [fact for fact in self._iter_changed_facts(state) if not is_numeric(fact)]
        values = {term: value for term, (value, _) in self._get_changed_values(state).items()}
        return replace(self.toggle_initial_facts(atoms), function_values={**self.function_values, **values})

    def create_state(self, changed_facts: Sequence[Atom]) -> tuple["PddlScene", State]:
        """Return a copy of this scene, and its state that differs from the initial one in `changed_facts`."""
        bits: dict[Fact, int] = {fact: bit for bit, fact in enumerate(changed_facts)}
        scene = replace(self, _bit_by_fact=bits, _fact_by_bit=list(changed_facts), _values_by_state={})
        return scene, State((1 << len(bits)) - 1)

    def get_value(self, state: State, term: Fact) -> float | None:
        """Return the value of the ground function `term` in `state`, or None if it is undefined."""
        changed = self._get_changed_values(state).get(term)
        return changed[0] if changed else self.function_values.get(term)

    def create_evaluator(
        self,
        state: State,
        action: Action | None = None,
        duration: float | None = None,
        reads: set[Fact] | None = None,
    ) -> StateEvaluator:
        """Return an evaluator for `state`, with the parameters of `action` and its `duration` bound if given.

        It adds to `reads` each basic atom that it reads, and each function term as a negated atom.
        """
        binding = dict(zip(self.schemas[action.verb].parameters, action.args, strict=True)) if action else {}
        is_true: FactLookup = partial(self._is_true, state)
        get_value: ValueLookup = partial(self.get_value, state)
        if reads is not None:
            is_true = partial(_record_read, reads, True, is_true)
            get_value = partial(_record_read, reads, False, get_value)
        if self.derived_predicates:
            is_true = DerivedFacts(
                self.derived_predicates, is_true, partial(self._is_derivable, get_value)
            ).is_true
        return StateEvaluator(is_true, binding, self.deadline, get_value, duration)

    def check_argument_types(self, action: Action) -> None:
        """Raise PreconditionError if an argument of `action` does not have its parameter's type."""
        for name, expected_type in zip(
            action.args, self.schemas[action.verb].parameters.values(), strict=True
        ):
            if not self.types.is_subtype(self.objects[name], expected_type):
                raise AffordanceError(
                    f"{name} has the type {self.objects[name]}, not {format_type(expected_type)}"
                )

    def apply_action(self, state: State, action: Action) -> State:
        """Return the successor of `state` under `action`. A durative action starts and then ends.

        Raises PreconditionError for a wrong argument type, an unsatisfied condition or an undefined number.
        """
        self.check_argument_types(action)
        schema, evaluator = self.schemas[action.verb], self.create_evaluator(state, action)
        if durative := schema.durative:
            evaluator = replace(
                evaluator, duration=evaluator.resolve_duration(durative, get_timing(action)[1])
            )
        label = "`at start` condition" if durative else "precondition"
        if reason := evaluator.explain_conditions(schema.preconditions, label):
            raise inspection.select_error_class(schema, evaluator, self._static_predicates)(reason)
        if (
            isinstance(schema.cost, Atom)
            and (cost := bind_fact(schema.cost, evaluator.binding)) not in self.function_values
        ):
            raise PreconditionError(f"its cost {cost} has no value in :init")
        state = self.apply_changes(state, evaluator.compute_changes(schema))
        if not durative:
            return state
        evaluator = self.create_evaluator(state, action, evaluator.duration)
        evaluator.require_conditions(durative.invariants, "`over all` condition")
        evaluator.require_conditions(durative.end.preconditions, "`at end` condition")
        return self.apply_changes(state, evaluator.compute_changes(durative.end))

    def apply_changes(self, state: State, changes: Changes) -> State:
        """Return `state` after `changes`. Raises PreconditionError if an update is undefined or ambiguous."""
        toggled = [fact for fact in changes.added if not self._is_true(state, fact)]
        toggled += [fact for fact in changes.deleted if self._is_true(state, fact)]
        values: dict[Fact, float] = {}
        symbols: dict[Fact, str] = {}
        for symbol, term, amount in changes.updates:
            value = compute_update(symbol, values.get(term, self.get_value(state, term)), amount)
            if value is None:
                raise PreconditionError(
                    f"the effect `{symbol}` leaves {term} undefined; is it missing in :init?"
                )
            is_additive = {symbols.setdefault(term, symbol), symbol} <= {"increase", "decrease"}
            if not is_additive and values.get(term, value) != value:
                raise PreconditionError(f"its effects give {term} two different values")
            values[term] = value
        bits = int(state)
        for changed_term, value in values.items():
            if previous := self._get_changed_values(state).get(changed_term):
                bits ^= 1 << previous[1]
            if value != self.function_values.get(changed_term):
                toggled.append(create_value_fact(changed_term, value))
        for fact in toggled:
            self.deadline.raise_if_expired()
            if fact not in self._bit_by_fact:
                self._bit_by_fact[fact] = len(self._fact_by_bit)
                self._fact_by_bit.append(fact)
            bits ^= 1 << self._bit_by_fact[fact]
        return State(bits)

    def compute_plan_cost(self, plan: Sequence[Action]) -> float:
        """Return the cost of `plan` in a classical scene: by the metric, or its length if there is none."""
        if not self.metric:
            return len(plan)
        costs = (
            (self.schemas[step.verb].cost, self.create_evaluator(self.initial_state, step).binding)
            for step in plan
        )
        return sum(
            self.function_values[bind_fact(c, binding)] if isinstance(c, Atom) else c for c, binding in costs
        )

    def evaluate_fact(self, state: State, fact: Fact) -> bool:
        """Return whether the literal `fact` holds in `state`."""
        return self.create_evaluator(state).is_literal_satisfied(fact)

    def get_manipulated_objects(self, action: Action) -> Sequence[str]:
        """Return all arguments of `action`."""
        return action.args

    def diff_states(self, before: State, after: State) -> tuple[list[Fact], list[Fact]]:
        """Return the facts added and the facts removed between the states `before` and `after`."""
        changed = sorted(self._iter_changed_facts(before ^ after))
        terms = dict.fromkeys(stated[0] for stated in map(get_stated_value, changed) if stated)

        def get_facts(state: State) -> list[Fact]:
            atoms: list[Fact] = [f for f in changed if not is_numeric(f) and self._is_true(state, f)]
            values = ((term, self.get_value(state, term)) for term in terms)
            return atoms + [create_value_fact(term, value) for term, value in values if value is not None]

        return get_facts(after), get_facts(before)

    def get_side_effects(self, state: State, goal_facts: Collection[Fact]) -> list[SideEffect]:
        """Return the differences between the initial state and `state` that the goal facts do not request.

        None has an undo goal.
        """
        added, removed = self.diff_states(self.initial_state, state)
        changed_literals = (*added, *(fact.negate() for fact in removed if not is_numeric(fact)))
        return [SideEffect(fact, None) for fact in changed_literals if fact not in goal_facts]

    def get_primary_effect(self, before: State, action: Action) -> None:
        """Return None: a PDDL domain does not mark which effect of `action` is the intended one."""

    def is_possibly_redundant(self, state: State, action: Action) -> bool:
        """Return False: no inapplicable `action` is skipped in any `state`."""
        return False

    def find_mutex(self, facts: Sequence[Fact]) -> Sequence[Fact]:
        """Return an empty sequence: the planner itself detects mutually exclusive `facts`."""
        return ()

    def get_assumptions(self, plan: Sequence[Action], end: State, goals: Sequence[Fact]) -> list[str]:
        """Return an empty list: the problem is fully specified, so `plan` needs no assumptions."""
        return []

    def create_heuristic(self, goal: Goal) -> NoReturn:
        """Raise TypeError for any `goal`: Fast Downward uses its own heuristics."""
        raise TypeError("the pddl world has no search heuristic; Fast Downward plans for it")

    def describe_objects(self) -> Iterator[ObjectDescription]:
        """Return each object and constant with its type."""
        return (ObjectDescription(name, format_type(type_name)) for name, type_name in self.objects.items())

    def get_initial_facts(self) -> list[Fact]:
        """Return the true atoms and the function values of the initial state."""
        values = (create_value_fact(term, value) for term, value in self.function_values.items())
        return [*(Atom(*fact) for fact in self.initial_facts), *values]

    def get_candidate_actions(self, state: State) -> Iterator[Action]:
        """Yield the well-typed actions whose literal preconditions hold in `state`."""
        evaluate_fact = self.create_evaluator(state).is_literal_satisfied
        return inspection.iter_candidate_actions(
            self.schemas, self.objects, self.types, evaluate_fact, self.deadline
        )

    @cached_property
    def _static_predicates(self) -> Collection[str]:
        schemas = [*self.schemas.values(), *(schema for _, schema in self.timed_literals)]
        return inspection.find_static_predicates(
            self.predicates.keys() - self.derived_predicates.keys(), schemas
        )

    def _is_true(self, state: State, fact: Fact) -> bool:
        bit = self._bit_by_fact.get(fact)
        return (fact in self.initial_facts) != (bit is not None and bool(state >> bit & 1))

    def _is_derivable(self, get_value: ValueLookup, fact: Fact, is_true: FactLookup) -> bool:
        for parameters, condition in self.derived_predicates[fact.predicate].rules:
            binding = dict(zip(parameters, fact.args, strict=True))
            argument_types = (self.objects[name] for name in fact.args)
            if all(map(self.types.is_subtype, argument_types, parameters.values())) and StateEvaluator(
                is_true, binding, self.deadline, get_value
            ).is_satisfied(condition):
                return True
        return False

    def _get_changed_values(self, state: State) -> dict[Fact, tuple[float, int]]:
        """Return the value and its bit for each function term whose value in `state` is
        not the initial one.
        """
        if (values := self._values_by_state.get(state)) is None:
            stated_values = ((get_stated_value(fact), fact) for fact in self._iter_changed_facts(state))
            values = {
                stated[0]: (stated[1], self._bit_by_fact[fact]) for stated, fact in stated_values if stated
            }
            self._values_by_state.clear()
            self._values_by_state[state] = values
        return values

    def _iter_changed_facts(self, bits: int) -> Iterator[Atom]:
        digits = f"{bits:b}"[::-1]
        position = -1
        while (position := digits.find("1", position + 1)) >= 0:
            yield self._fact_by_bit[position]

    def _check_arguments(self, name: str, args: Sequence[str], count: int) -> None:
        if len(args) != count:
            raise ValueError(f"`{name}` takes {count} arguments, not {len(args)}")
        for argument in args:
            if argument not in self.objects:
                raise ValueError(format_unknown_symbol("object", argument, self.objects))


def create_value_fact(term: Fact, value: float) -> Atom:
    """Return the fact that the ground function `term` has `value`."""
    return Atom(create_term_template("=", term, value), term.args)


def _record_read(reads: set[Fact], is_atom: bool, read: Callable[[Fact], Any], key: Fact) -> Any:
    reads.add(key if is_atom else key.negate())
    return read(key)
