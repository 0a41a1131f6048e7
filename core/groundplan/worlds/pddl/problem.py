"""Combines a PDDL domain, a problem and a request's constraints into a `Problem` for the shared validator."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from threading import Lock
from typing import TYPE_CHECKING

from cachetools import LRUCache, cached

from groundplan.errors import Unavailable, create_field_error
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.formulas import Formula
from groundplan.logic.goal import Goal, RequiredAction
from groundplan.planning.problem import Problem, parse_entries, parse_planning_problem
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.action_costs import convert_to_classical
from groundplan.worlds.pddl.derived import DerivationRule, DerivedPredicate
from groundplan.worlds.pddl.notation import Atom, format_condition
from groundplan.worlds.pddl.numeric import TOTAL_COST, is_numeric
from groundplan.worlds.pddl.scene import Metric, PddlScene, State
from groundplan.worlds.pddl.schemas import (
    ActionSchema,
    Effect,
    ObjectLookup,
    convert_action,
    convert_condition,
    convert_conjuncts,
)
from groundplan.worlds.pddl.type_hierarchy import TypeHierarchy

if TYPE_CHECKING:
    from groundplan.worlds.pddl.parser import Domain

PddlProblem = Problem[State]
_MAX_CACHED_LENGTH = 500_000  # A parsed domain takes about 30 bytes per character.
_ENTRY_OVERHEAD_LENGTH = 1000


@cache
def require_pddl_extra() -> None:
    """Raise Unavailable if the `pddl` extra is missing or TextWorld's Fast Downward fork has
    overwritten it.
    """
    if not (find_spec("up_fast_downward") and find_spec("fast_downward")):
        raise Unavailable(
            "the pddl world is not installed: run `pip install 'groundplan[pddl]'`, then restart",
            reason="missing_extra",
        )
    if any(distributions(name="fast_downward_textworld")):
        raise Unavailable(
            "TextWorld's fork of Fast Downward overwrites the pddl world's: run `pip uninstall "
            "fast-downward-textworld fast-downward.translate`, then `pip install 'groundplan[pddl]'`",
            reason="missing_extra",
        )


def parse_domain(text: str, deadline: Deadline) -> "Domain":
    """Return the domain parsed from `text` before `deadline`.

    Raises InvalidRequest if it is invalid, and Unavailable without the `pddl` extra.
    """
    return _parse_cached_domain(text, deadline).copy(deadline)


@cached(
    LRUCache(_MAX_CACHED_LENGTH, getsizeof=lambda domain: domain.text_length + _ENTRY_OVERHEAD_LENGTH),
    key=lambda text, _: text,
    lock=Lock(),
)
def _parse_cached_domain(text: str, deadline: Deadline) -> "Domain":
    require_pddl_extra()
    from groundplan.worlds.pddl.parser import Domain

    return Domain(text, deadline)


def make_object_lookup(
    hierarchy: TypeHierarchy, objects: Mapping[str, str], deadline: Deadline
) -> ObjectLookup:
    """Return a cached function from a type of `hierarchy` to the names of the `objects` of that type.

    It checks `deadline`.
    """

    @cache
    def get_objects(expected_type: str) -> tuple[str, ...]:
        deadline.raise_if_expired()
        subtypes = {
            type_name for type_name in hierarchy.parents if hierarchy.is_subtype(type_name, expected_type)
        }
        return tuple(name for name, type_name in objects.items() if type_name in subtypes)

    return get_objects


def parse_pddl_problem(domain_text: str, problem_text: str, deadline: Deadline) -> PddlProblem:
    """Return the planning problem that `domain_text` and `problem_text` define.

    Raises InvalidRequest if either is invalid, and TimedOut at `deadline`.
    """
    return classify_problem(parse_unclassified_problem(domain_text, problem_text, deadline))


def parse_unclassified_problem(domain_text: str, problem_text: str, deadline: Deadline) -> PddlProblem:
    """Return the input of `classify_problem`. The arguments and the errors are `parse_pddl_problem`'s."""
    domain = parse_domain(domain_text, deadline)
    task, values, timed_literals, metric, is_maximized = domain.parse_problem(problem_text)
    symbols = domain.symbols
    get_objects = make_object_lookup(symbols.types, symbols.objects, deadline)
    rules = defaultdict(list)
    for axiom in task.axioms:
        parameters = {parameter.name: parameter.type_name for parameter in axiom.parameters}
        rules[axiom.name].append(DerivationRule(parameters, convert_condition(axiom.condition, get_objects)))
    timed_effects = defaultdict(list)
    for time, literal in sorted(timed_literals):
        timed_effects[time].append(Effect({}, None, literal))
    scene = PddlScene(
        domain_text,
        problem_text,
        symbols.types,
        symbols.objects,
        symbols.predicates,
        {a.name: convert_action(a, get_objects, domain.durative_parts[a.name]) for a in task.actions},
        frozenset((fact.predicate, fact.args, True) for fact in task.init if fact.predicate != "="),
        symbols.functions,
        dict(values.items()),
        metric and Metric(metric, is_maximized),
        {name: DerivedPredicate(domain.strata[name], tuple(rules[name])) for name in rules},
        [(time, ActionSchema({}, (), tuple(effects))) for time, effects in timed_effects.items()],
    )
    parts = list(convert_conjuncts(task.goal, get_objects))
    facts = dict.fromkeys(part for part in parts if isinstance(part, Fact))
    formulas = (Formula(format_condition(part), part) for part in parts if not isinstance(part, Fact))
    return Problem(scene, Goal(tuple(facts), formulas=tuple(formulas)))


def classify_problem(problem: PddlProblem) -> PddlProblem:
    """Return `problem` with action costs if it is classical, and otherwise with an initial `total-cost`."""
    scene, goal = get_scene(problem), problem.goal
    conditions = (*goal.facts, *(formula.condition for formula in goal.formulas))
    scene = convert_to_classical(scene, conditions) or replace(
        scene, function_values={Atom(TOTAL_COST, ()): 0, **scene.function_values}
    )
    return Problem(scene, goal)


def add_constraints(
    problem: PddlProblem,
    must_do: Sequence[str],
    avoid: Sequence[str],
    skills: Sequence[str] | None,
    ordered_goals: Sequence[Sequence[str]] = (),
) -> PddlProblem:
    """Return `problem` with the request's `must_do`, `avoid`, `skills` and `ordered_goals`.

    Raises InvalidRequest for an invalid entry.
    """
    scene = get_scene(problem)

    def parse_option(text: str) -> Action:
        is_bare = len(text.replace("(", " ").replace(")", " ").split()) == 1
        return Action(scene.parse_verb(text)) if is_bare else scene.parse_action(text)

    required_actions = parse_entries(
        "must_do", must_do, lambda text: RequiredAction(tuple(map(parse_option, text.split("|"))))
    )
    constraints = parse_planning_problem(
        scene, (), avoid=avoid, skills=skills, ordered_goals=ordered_goals
    ).goal
    for field, facts in ("avoid", constraints.avoid_facts), ("ordered_goals", constraints.all_facts):
        if scene.is_classical and (comparison := next(filter(is_numeric, facts), None)):
            raise create_field_error(
                field,
                f"{comparison} is numeric, but the domain has only action costs; put it in the goal",
            )
    goal = replace(
        constraints, facts=problem.goal.facts, formulas=problem.goal.formulas, must_do=tuple(required_actions)
    )
    return Problem(scene, goal)


def bind_deadline(problem: PddlProblem, deadline: Deadline) -> PddlProblem:
    """Return a copy of `problem` whose rule evaluation checks `deadline`."""
    return Problem(replace(get_scene(problem), deadline=deadline), problem.goal)


def get_scene(problem: PddlProblem) -> PddlScene:
    """Return the scene of `problem`, typed as a `PddlScene`."""
    assert isinstance(problem.scene, PddlScene)
    return problem.scene
