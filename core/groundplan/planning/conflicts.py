"""Explains an unreachable goal by finding a small unreachable subset of its conditions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from groundplan.errors import NoPlan
from groundplan.logic.atoms import Fact
from groundplan.logic.goal import GoalStage, RequiredAction
from groundplan.logic.world import S
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.problem import Problem, SearchNode
from groundplan.planning.search import BestFirstSearch
from groundplan.runtime.deadline import Deadline

GoalConditions = Sequence[Fact | RequiredAction]
_MAX_EXPANSIONS_PER_SUBSET = 250


def check_goal_consistency(problem: Problem[Any]) -> None:
    """Raise NoPlan if the goal of `problem` has a contradiction that is detectable without search.

    Different stages may contradict one another and the final goal.
    """
    for index, stage in enumerate(problem.goal.ordered_goals):
        try:
            _check_fact_consistency(problem, stage.facts)
        except NoPlan as error:
            raise create_stage_error(index, error) from None
    _check_fact_consistency(problem, problem.goal.facts)
    if forbidden := problem.find_forbidden_fact(problem.scene.initial_state):
        raise NoPlan(f"{forbidden} is to be avoided, but holds from the start", goals=[str(forbidden)])


def create_stage_error(index: int, error: NoPlan) -> NoPlan:
    """Return `error` attributed to the stage `ordered_goals[index]`."""
    return NoPlan(f"ordered_goals[{index}]: {error.detail}", **error.extra)


def create_early_stage_error(stage: GoalStage) -> NoPlan:
    """Return the NoPlan error for a `stage` that the planner can neither defer nor undo."""
    cause = "every plan tried achieves it before the preceding stage, and cannot undo it"
    return NoPlan(f"no plan was found that reaches {stage} in order: {cause}", goals=[str(stage)])


def _check_fact_consistency(problem: Problem[Any], facts: Sequence[Fact]) -> None:
    goal_facts = set(facts)
    for fact in facts:
        if fact.negate() in goal_facts:
            raise create_no_plan_error([fact, fact.negate()], "they contradict each other")
    if mutex := problem.scene.find_mutex(facts):
        raise create_no_plan_error(mutex, "they contradict each other")
    for fact in problem.goal.avoid_facts:
        if fact in goal_facts:
            raise create_no_plan_error([fact], "it is also to be avoided")


def check_goal_conflicts(problem: Problem[Any], unsatisfied: GoalConditions, deadline: Deadline) -> None:
    """Raise NoPlan if one of the `unsatisfied` conditions is unreachable, alone or with a few other goal
    facts of `problem`.
    """
    _check_subsets(problem, _iter_candidate_subsets(problem, unsatisfied), deadline)


def check_goal_reachability(problem: Problem[Any], deadline: Deadline) -> None:
    """Raise NoPlan if a goal fact or required action of `problem` is unreachable even in isolation."""
    conditions: GoalConditions = (*problem.goal.all_facts, *problem.goal.must_do)
    _check_subsets(problem, ([condition] for condition in conditions), deadline)


def _check_subsets(problem: Problem[Any], subsets: Iterator[GoalConditions], deadline: Deadline) -> None:
    for conditions in subsets:
        means_ends = create_subset_search(problem, conditions, deadline)
        search = BestFirstSearch(means_ends, SearchNode(means_ends.heuristic.get_initial_state()))
        search.expand_nodes(_MAX_EXPANSIONS_PER_SUBSET)
        if search.is_exhausted:
            single_condition_cause = means_ends.failure_reason or "no action brings it about"
            raise create_no_plan_error(
                conditions,
                single_condition_cause if len(conditions) == 1 else "achieving one undoes or blocks another",
            )


def create_subset_search(
    problem: Problem[S], conditions: GoalConditions, deadline: Deadline
) -> MeansEndsSearch[S]:
    """Return a search for only `conditions` of `problem`, under its constraints and `deadline`."""
    facts = tuple(condition for condition in conditions if isinstance(condition, Fact))
    required_actions = tuple(entry for entry in problem.goal.must_do if entry in conditions)
    goal = replace(problem.goal, facts=facts, must_do=required_actions, ordered_goals=())
    return MeansEndsSearch(Problem(problem.scene, goal), deadline)


def create_unreachable_error(unsatisfied: GoalConditions) -> NoPlan:
    """Return the NoPlan error for `unsatisfied` conditions that cannot be achieved together with the rest of
    the goal.
    """
    return create_no_plan_error(unsatisfied, "not together with the other goals")


def _iter_candidate_subsets(problem: Problem[Any], unsatisfied: GoalConditions) -> Iterator[GoalConditions]:
    facts = problem.goal.facts
    yield from ([condition] for condition in unsatisfied)
    for condition in unsatisfied:
        yield from ([other, condition] for other in facts if other != condition)
    for condition in unsatisfied:
        names = {problem.scene.robot, *(condition.args if isinstance(condition, Fact) else ())}
        yield [
            *(other for other in facts if other != condition and names.intersection(other.args)),
            condition,
        ]


def create_no_plan_error(conditions: GoalConditions, cause: str) -> NoPlan:
    """Return the NoPlan error that names `conditions` and their `cause`."""
    names = [str(condition) for condition in conditions]
    return NoPlan(f"no plan reaches {' and '.join(names)}: {cause}", goals=names)
