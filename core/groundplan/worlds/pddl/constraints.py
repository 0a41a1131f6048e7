"""Compiles a job's costs, start state, target and constraints into the actions and goal of a Fast Downward
task.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import Any

from fast_downward.translate import instantiate, pddl

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.goal import GoalStage, RequiredAction
from groundplan.worlds.pddl.job import SearchJob, SearchReport
from groundplan.worlds.pddl.notation import Atom
from groundplan.worlds.pddl.numeric import TOTAL_COST, is_numeric
from groundplan.worlds.pddl.schemas import convert_literal

_MAX_GOAL_INSTANCES = 10_000
_STAGE_ACTION = "@reach-stage"


def compile_action_costs(job: SearchJob, task: Any, function_values: Mapping[Atom, float]) -> None:
    """Replace the numeric effects of `task` with the action costs of `job`, which read `function_values`."""

    def to_term(term: Fact) -> Any:
        return pddl.PrimitiveNumericExpression(term.predicate, term.args)

    task.use_min_cost_metric = job.has_metric
    task.init += [
        pddl.Assign(to_term(term), pddl.NumericConstant(value)) for term, value in function_values.items()
    ]
    for action in task.actions:
        action.effects = [
            effect for effect in action.effects if not is_numeric(convert_literal(effect.literal))
        ]
        if cost := job.action_costs[action.name]:
            amount = to_term(cost) if isinstance(cost, Atom) else pddl.NumericConstant(cost)
            action.cost = pddl.Increase(to_term(Atom(TOTAL_COST, ())), amount)


def compile_constraints(job: SearchJob, task: Any) -> None:
    """Modify `task` in place to use the start state, target and constraints of `job`."""
    constraints = job.constraints
    if job.added or job.removed:
        removed = set(map(_to_downward_literal, job.removed))
        kept = (entry for entry in task.init if not (isinstance(entry, pddl.Atom) and entry in removed))
        task.init = [*kept, *map(_to_downward_literal, job.added)]
    # Every state of a plan either precedes a step or is final, so invariants go into all preconditions and
    # the goal.
    invariants = [_to_downward_literal(fact.negate()) for fact in constraints.avoid_facts]
    task.goal = _build_conjunction(
        _to_downward_literal(job.target) if job.target else _expand_universal_goals(task.goal, task),
        *invariants,
    )
    task.actions = [action for action in task.actions if constraints.is_verb_allowed(action.name)]
    if constraints.avoid_objects:
        task.predicates.append(pddl.Predicate("@avoided", [pddl.TypedObject("?x", "object")]))
        task.init += [pddl.Atom("@avoided", [name]) for name in sorted(constraints.avoid_objects)]
    for action in task.actions:
        checked_parameters = action.parameters if constraints.avoid_objects else ()
        avoidance_conditions = (
            pddl.NegatedAtom("@avoided", [parameter.name]) for parameter in checked_parameters
        )
        action.precondition = _build_conjunction(action.precondition, *invariants, *avoidance_conditions)
    if constraints.excluded_actions:
        _compile_excluded_actions(constraints.excluded_actions, task)
    if constraints.must_do:
        _compile_required_actions(constraints.must_do, task)
    if constraints.ordered_goals:
        _compile_stages(constraints.ordered_goals, job.deferred_stages, task)


def remove_stage_steps(report: SearchReport) -> SearchReport:
    """Return `report` without the auxiliary steps that mark a stage of `ordered_goals` as reached."""
    return report._replace(
        plan=tuple(step for step in report.plan if not step.verb.startswith(_STAGE_ACTION))
    )


def _compile_stages(stages: Sequence[GoalStage], deferred_stages: Sequence[int], task: Any) -> None:
    """Add to `task` one auxiliary action for each of `stages`, and make the last one's effect a goal.

    Each requires its stage and the previous one's effect. No other action applies while a stage in
    `deferred_stages` holds before the preceding stage is reached.
    """
    reached = [pddl.Atom(f"@reached{index}", []) for index in range(len(stages))]
    task.predicates += [pddl.Predicate(atom.predicate, []) for atom in reached]
    task.goal = _build_conjunction(task.goal, reached[-1])
    conditions = [_build_conjunction(*map(_to_downward_literal, stage.facts)) for stage in stages]
    guards = [pddl.Disjunction([reached[index - 1], conditions[index].negate()]) for index in deferred_stages]
    for action in task.actions:
        action.precondition = _build_conjunction(action.precondition, *guards)
    for index, condition in enumerate(conditions):
        precondition = _build_conjunction(condition, *reached[:index][-1:])
        effects = [pddl.Effect([], pddl.Truth(), reached[index])]
        task.actions.append(pddl.Action(f"{_STAGE_ACTION}{index}", [], 0, precondition, effects, None))


def _expand_universal_goals(goal: Any, task: Any) -> Any:
    """Return `goal` with each `forall` expanded to a conjunction, up to `_MAX_GOAL_INSTANCES` instances.

    The heuristics measure no progress within a `forall`.
    """
    objects_by_type, variables = instantiate.get_objects_by_type(task.objects, task.types), dict[str, str]()

    def expand_condition(condition: Any, max_instances: int) -> Any:
        if isinstance(condition, pddl.Conjunction):
            return pddl.Conjunction([expand_condition(part, max_instances) for part in condition.parts])
        if not isinstance(condition, pddl.UniversalCondition):
            return condition
        choices = {variable.name: objects_by_type[variable.type_name] for variable in condition.parameters}
        if (count := math.prod(map(len, choices.values()))) > max_instances:
            return condition
        bindings = (dict(zip(choices, objects, strict=True)) for objects in product(*choices.values()))
        cases = (condition.parts[0].uniquify_variables(variables, binding) for binding in bindings)
        return pddl.Conjunction([expand_condition(case, max_instances // count) for case in cases])

    return expand_condition(goal, _MAX_GOAL_INSTANCES)


def _compile_required_actions(required_actions: Sequence[RequiredAction], task: Any) -> None:
    """Add to `task` a copy of each action that satisfies one of `required_actions`.

    Each copy advances a counter whose final value is a goal.
    """
    counter_atoms = [pddl.Atom(f"@done{count}", []) for count in range(len(required_actions) + 1)]
    task.predicates += [pddl.Predicate(atom.predicate, []) for atom in counter_atoms]
    task.init.append(counter_atoms[0])
    task.goal = _build_conjunction(task.goal, counter_atoms[-1])
    actions = {action.name: action for action in task.actions}
    for required_action, before, after in zip(
        required_actions, counter_atoms, counter_atoms[1:], strict=False
    ):
        for option in required_action.options:
            if action := actions.get(option.verb):
                pairs = zip(action.parameters, option.args, strict=False)
                equalities = (pddl.Atom("=", [parameter.name, name]) for parameter, name in pairs)
                effects = [effect.copy() for effect in action.effects]
                effects += [pddl.Effect([], pddl.Truth(), literal) for literal in (before.negate(), after)]
                parameters, condition = (
                    list(action.parameters),
                    _build_conjunction(action.precondition, before, *equalities),
                )
                task.actions.append(
                    pddl.Action(action.name, parameters, len(parameters), condition, effects, action.cost)
                )


def _compile_excluded_actions(excluded_actions: Collection[Action], task: Any) -> None:
    """Add to `task` a static precondition that is false for exactly the ground `excluded_actions`."""
    for action in task.actions:
        if argument_lists := sorted(args for verb, args in excluded_actions if verb == action.name):
            name, parameters = f"@excluded-{action.name}", list(action.parameters)
            task.predicates.append(pddl.Predicate(name, parameters))
            task.init += [pddl.Atom(name, args) for args in argument_lists]
            condition = pddl.NegatedAtom(name, [parameter.name for parameter in parameters])
            action.precondition = _build_conjunction(action.precondition, condition)


def _to_downward_literal(fact: Fact) -> Any:
    return (pddl.Atom if fact.positive else pddl.NegatedAtom)(fact.predicate, fact.args)


def _build_conjunction(*conditions: Any) -> Any:
    return pddl.Conjunction(conditions).simplified()
