"""Finds a PDDL plan that achieves no stage of `ordered_goals` early."""

from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

from groundplan.errors import NoPlan
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.goal import GoalStage
from groundplan.logic.world import PreconditionError
from groundplan.planning.conflicts import create_early_stage_error, create_stage_error
from groundplan.planning.problem import SearchNode
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.worker_pool import WorkerPool
from groundplan.worlds.pddl.planner import PlanValidator, SearchResult, SubprocessPlanner
from groundplan.worlds.pddl.problem import PddlProblem, bind_deadline, get_scene
from groundplan.worlds.pddl.scene import State
from groundplan.worlds.pddl.temporal.simulation import execute_plan


async def find_ordered_plan(
    planner: SubprocessPlanner,
    problem: PddlProblem,
    workers: WorkerPool,
    deadline: Deadline,
    validate: PlanValidator | None = None,
    start: State = State(),  # noqa: B008  It is immutable.
    *,
    is_sequential: bool = False,
) -> SearchResult:
    """Return a plan for `problem`. The options and the errors are as in `planner.find_plan`.

    The compiled task accepts a stage that is achieved early, so such a plan causes another search. It defers
    the stage, which then stays false until its predecessor is reached, or else undoes it at that point.
    """
    find_plan = partial(planner.find_plan, validate=validate, start=start, is_sequential=is_sequential)
    stages = problem.goal.ordered_goals
    if len(stages) < 2:
        return await find_plan(problem, deadline)
    first = await find_plan(problem, deadline.allocate_time(0.6) if validate else deadline)
    plan, deferred, negations = first.plan, set[int](), dict[int, Fact]()

    async def replan(deferred_indexes: set[int]) -> list[Action]:
        extended: list[GoalStage] = []
        positions = []
        for index, stage in enumerate(stages):
            if index in negations:
                extended.append(GoalStage((negations[index],)))
            elif index in deferred_indexes:
                positions.append(len(extended))
            extended.append(stage)
        stricter = replace(problem, goal=replace(problem.goal, ordered_goals=tuple(extended)))
        search_deadline = deadline.allocate_time(0.5) if validate else deadline
        return (await find_plan(stricter, search_deadline, deferred_stages=tuple(positions))).plan

    while early := await workers.run_job(_find_early_stage, problem, start, plan, deadline=deadline):
        index, fact, deferrable = early
        if index in negations:
            raise _create_order_error(index, stages[index])
        # The first attempt defers all stages at once, which usually makes it the only one.
        attempts = [] if deferred or negations or deferrable <= {index} else [deferrable | {index}]
        for attempt in attempts + [deferred | {index}] * (index not in deferred):
            with suppress(NoPlan):
                plan, deferred = await replan(attempt), attempt
                break
        else:
            negations[index] = fact.negate()
            try:
                plan = await replan(deferred)
            except NoPlan:
                raise _create_order_error(index, stages[index]) from None
    compute_cost = get_scene(problem).compute_plan_cost
    return SearchResult(plan, first.is_optimal and compute_cost(plan) == compute_cost(first.plan))


def _find_early_stage(
    problem: PddlProblem, start: State, plan: list[Action], deadline: Deadline
) -> tuple[int, Fact, set[int]] | None:
    """Return the index of the first stage that `plan` achieves early, the fact that completes it, and the
    indexes of all stages that may be deferred. Return None if `plan` achieves no stage early.
    """
    problem, stages = bind_deadline(problem, deadline), problem.goal.ordered_goals
    try:
        if (scene := get_scene(problem)).is_temporal:
            problem, start = replace(problem, scene=scene.rebase(start)), State()
            end = execute_plan(problem, plan).last_event_node
        else:
            end = reduce(problem.apply_action, plan, SearchNode(start))
    except PreconditionError:  # Validation reports it.
        return None
    if (early_index := problem.count_reached_stages(end)) == len(stages):
        return None
    node = next(node for node in end.get_path() if problem.count_reached_stages(node) == early_index)
    achiever = problem.find_early_achiever(node, early_index)
    if not (achiever and achiever.parent):
        return None
    fact = problem.find_unsatisfied_condition(achiever.parent.state, stages[early_index])
    assert isinstance(fact, Fact)
    deferrable = {
        index
        for index, stage in enumerate(stages)
        if index
        and problem.find_unsatisfied_condition(start, stage)
        and not any(set(stage.facts) <= set(earlier.facts) for earlier in stages[:index])
    }
    return early_index, fact, deferrable


def _create_order_error(index: int, stage: GoalStage) -> NoPlan:
    return create_stage_error(index, create_early_stage_error(stage))
