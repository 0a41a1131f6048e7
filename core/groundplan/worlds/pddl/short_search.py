"""A* on the lifted actions of a classical problem, with a small work limit.

It finds a short plan in less time than Fast Downward needs to start. The plan is optimal, so it is never
worse than Fast Downward's. The limit counts operations, so machine load does not change the result.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.formulas import Condition
from groundplan.logic.world import PreconditionError
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.inspection import find_static_predicates
from groundplan.worlds.pddl.matching import Arguments, SchemaMatcher
from groundplan.worlds.pddl.notation import Atom, Binding, Step, bind_fact
from groundplan.worlds.pddl.problem import PddlProblem, get_scene
from groundplan.worlds.pddl.rules import StateEvaluator
from groundplan.worlds.pddl.schemas import ActionSchema

MAX_WORK = 8000  # About 12 ms.
_LITERAL_WORK, _MATCH_WORK, _OPERATOR_WORK = 3, 5, 10
_COST_WEIGHT = 1 << 20  # Of two plans with the same cost, the shorter one has the lower weight.


@dataclass(frozen=True, slots=True)
class _WorkLimit(Deadline):
    """A deadline that expires after a number of work units. Each check counts as one evaluated literal."""

    remaining: list[int]

    def consume_work(self, amount: int) -> None:
        """Subtract `amount` from the remaining units. Raises TimedOut if none remain."""
        self.remaining[0] -= amount
        if self.remaining[0] < 0:
            raise self.create_timeout_error()

    def raise_if_expired(self) -> None:
        """Consume the work of one literal."""
        self.consume_work(_LITERAL_WORK)


class _Operator(NamedTuple):
    step: Step
    binding: Binding
    weight: int
    goal_object_count: int
    effects: tuple[int, int] | None
    """The bitsets of the added and the deleted atoms; None if they depend on the state."""


def is_searchable(problem: PddlProblem) -> bool:
    """Return whether `find_short_plan` supports `problem`."""
    scene, goal = get_scene(problem), problem.goal
    return (
        scene.is_classical
        and not (scene.derived_predicates or goal.must_do or goal.ordered_goals)
        and len(scene.initial_facts) + len(scene.objects) * len(scene.schemas) < MAX_WORK // 2
    )


def find_short_plan(problem: PddlProblem) -> list[Action] | None:
    """Return a cheapest plan for `problem`, or None if none exists. Raises TimedOut after `MAX_WORK`."""
    return _ShortSearch(problem).find_plan()


class _ShortSearch:
    """A state is the bitset of its true fluent atoms."""

    def __init__(self, problem: PddlProblem) -> None:
        self._problem, self._scene = problem, (scene := get_scene(problem))
        self._limit = _WorkLimit(math.inf, [MAX_WORK - len(scene.initial_facts)])
        self._static_predicates = find_static_predicates(set(scene.predicates), scene.schemas.values())
        self._atoms: list[Fact] = []
        self._mask_by_atom: dict[Fact, int] = {}
        self._mask_by_predicate = defaultdict[str, int](int)
        self._static_arguments = defaultdict[str, list[Arguments]](list)
        facts = [Fact(*fact) for fact in sorted(scene.initial_facts)]
        for fact in facts:
            if fact.predicate in self._static_predicates:
                self._static_arguments[fact.predicate].append(fact.args)
        self._initial_state = self._encode_atoms(
            fact for fact in facts if fact.predicate not in self._static_predicates
        )
        self._matchers = {
            verb: SchemaMatcher(schema, scene, self._static_predicates, self._limit.consume_work)
            for verb, schema in scene.schemas.items()
            if problem.goal.is_verb_allowed(verb)
        }
        self._goal_objects = {name for fact in problem.goal.facts for name in fact.args}
        self._operators: dict[tuple[str, Arguments], _Operator | None] = {}
        self._operators_by_state: dict[tuple[str, int], list[_Operator]] = {}

    def find_plan(self) -> list[Action] | None:
        goal, tie_breaker = self._problem.goal, count()
        goal_atoms = [f for f in goal.facts if f.positive and f.predicate not in self._static_predicates]
        goal_mask, estimates = self._encode_atoms(goal_atoms), self._estimate_weights(goal_atoms)
        other_goals: list[Condition] = [*set(goal.facts).difference(goal_atoms)]
        other_goals = [*sorted(other_goals, key=str), *(formula.condition for formula in goal.formulas)]
        invariants = [fact.negate() for fact in goal.avoid_facts]
        weights = {self._initial_state: 0}
        parents: dict[int, tuple[int, Step]] = {}
        frontier = [(0, 0, 0, next(tie_breaker), 0, self._initial_state)]
        while frontier:
            _, _, rank, _, weight, state = heappop(frontier)
            if weight > weights[state] or not self._are_satisfied(invariants, state, {}):
                continue
            if state & goal_mask == goal_mask and self._are_satisfied(other_goals, state, {}):
                plan: list[Action] = []
                while state in parents:
                    state, step = parents[state]
                    plan.append(step)
                return plan[::-1]
            for operator, successor in self._iter_successors(state):
                if (new_weight := weight + operator.weight) < weights.get(successor, math.inf):
                    weights[successor], parents[successor] = new_weight, (state, operator.step)
                    estimate = estimates[(goal_mask & ~successor).bit_count()]
                    # Among equally promising states, prefer those whose steps involve the goal's objects.
                    priority = new_weight + estimate, estimate, rank - operator.goal_object_count
                    heappush(frontier, (*priority, next(tie_breaker), new_weight, successor))
        return None

    def _estimate_weights(self, goal_atoms: list[Fact]) -> list[int]:
        """Return, for each number of false `goal_atoms`, a lower bound on the weight of achieving them."""
        predicates, max_count, min_cost = {fact.predicate for fact in goal_atoms}, 1, math.inf
        for schema in self._scene.schemas.values():
            counts = [
                math.prod(map(len, variables.values()))
                for variables, _, literal, _ in schema.effects
                if literal.positive and literal.predicate in predicates
            ]
            if counts:
                max_count = max(max_count, sum(counts))
                min_cost = min(min_cost, 0 if isinstance(schema.cost, Atom) else schema.cost)
        weight = self._compute_weight(0 if min_cost == math.inf else min_cost)
        return [math.ceil(false_count / max_count) * weight for false_count in range(len(goal_atoms) + 1)]

    def _compute_weight(self, cost: float) -> int:
        return int(cost) * _COST_WEIGHT + 1 if self._scene.metric else 1

    def _iter_successors(self, state: int) -> Iterator[tuple[_Operator, int]]:
        for verb, matcher in self._matchers.items():
            operators = self._match_operators(verb, state)
            self._limit.consume_work(1 + len(operators))
            for operator in operators:
                if self._are_satisfied(matcher.other_conditions, state, operator.binding):
                    added, deleted = operator.effects or self._compute_effects(
                        self._scene.schemas[verb], state, operator.binding
                    )
                    yield operator, state & ~deleted | added

    def _match_operators(self, verb: str, state: int) -> list[_Operator]:
        """Return the allowed instances of the action `verb` whose precondition atoms are true in `state`."""
        matcher, masks = self._matchers[verb], self._mask_by_predicate
        key = verb, state & sum(map(masks.__getitem__, matcher.predicates))
        if (operators := self._operators_by_state.get(key)) is None:
            self._limit.consume_work(_MATCH_WORK * len(matcher.predicates))
            matches = matcher.match_arguments(lambda name: state & masks[name], self._list_arguments)
            for args in matches:
                if (verb, args) not in self._operators:
                    self._operators[verb, args] = self._create_operator(Step(verb, args))
            operators = [operator for args in matches if (operator := self._operators[verb, args])]
            self._operators_by_state[key] = operators
        return operators

    def _list_arguments(self, predicate: str, bits: int) -> list[Arguments]:
        """Return the arguments of the atoms of `predicate`: those in `bits`, or all if it is static."""
        arguments = []
        while bits:
            arguments.append(self._atoms[index := bits.bit_length() - 1].args)
            bits ^= 1 << index
        return arguments[::-1] or self._static_arguments[predicate]

    def _create_operator(self, step: Step) -> _Operator | None:
        """Return the operator of `step`, or None if a constraint forbids it or its cost is undefined."""
        self._limit.consume_work(_OPERATOR_WORK)
        schema = self._scene.schemas[step.verb]
        binding = dict(zip(schema.parameters, step.args, strict=True))
        cost: float | None = (
            self._scene.function_values.get(bind_fact(schema.cost, binding))
            if isinstance(schema.cost, Atom)
            else schema.cost
        )
        try:
            self._problem.check_action_constraints(step)
        except PreconditionError:
            return None
        if cost is None:
            return None
        is_conditional = any(effect.condition is not None for effect in schema.effects)
        effects = None if is_conditional else self._compute_effects(schema, 0, binding)
        goal_object_count = len(self._goal_objects.intersection(step.args))
        return _Operator(step, binding, self._compute_weight(cost), goal_object_count, effects)

    def _compute_effects(self, schema: ActionSchema, state: int, binding: Binding) -> tuple[int, int]:
        added, deleted, _ = self._create_evaluator(state, binding).compute_changes(schema)
        return self._encode_atoms(sorted(added)), self._encode_atoms(sorted(deleted))

    def _are_satisfied(self, conditions: Iterable[Condition], state: int, binding: Binding) -> bool:
        return not conditions or all(map(self._create_evaluator(state, binding).is_satisfied, conditions))

    def _create_evaluator(self, state: int, binding: Binding) -> StateEvaluator:
        def is_true(fact: Fact) -> bool:
            mask = self._mask_by_atom.get(fact)
            return bool(state & mask) if mask else fact in self._scene.initial_facts

        return StateEvaluator(is_true, binding, self._limit)

    def _encode_atoms(self, atoms: Iterable[Fact]) -> int:
        bits = 0
        for atom in atoms:
            if not (mask := self._mask_by_atom.get(atom)):
                mask = self._mask_by_atom[atom] = 1 << len(self._atoms)
                self._mask_by_predicate[atom.predicate] |= mask
                self._atoms.append(atom)
            bits |= mask
        return bits
