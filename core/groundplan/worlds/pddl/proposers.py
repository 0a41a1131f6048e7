"""Model-free proposers of the PDDL world: the planner and the operator learner."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import anyio

from groundplan.errors import NoPlan
from groundplan.logic.atoms import Action
from groundplan.pipeline.proposers import Candidate
from groundplan.pipeline.tasks import ValidationResult
from groundplan.planning.operators import Operator
from groundplan.planning.problem import SearchNode
from groundplan.planning.validation import validate_plan
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.learner import learn_operators
from groundplan.worlds.pddl.notation import get_timing
from groundplan.worlds.pddl.ordering import find_ordered_plan
from groundplan.worlds.pddl.planner import SearchResult
from groundplan.worlds.pddl.problem import PddlProblem, bind_deadline, get_scene
from groundplan.worlds.pddl.scene import State
from groundplan.worlds.pddl.subgoals import extract_subgoals
from groundplan.worlds.pddl.tasks import LearningTask, PddlActionsTask, PddlSubgoalsTask

_MIN_RESERVE_S = 0.15


@dataclass
class _SharedSearch:
    lock: anyio.Lock = field(default_factory=anyio.Lock)
    result: SearchResult | None = None
    validation_cache: dict[Hashable, ValidationResult] = field(default_factory=dict)

    async def validate_plan(
        self, task: PddlActionsTask, context: Context, plan: list[Action]
    ) -> ValidationResult:
        """Return the validation result of `plan` for `task`, computed once per plan."""
        if (key := (*plan, *map(get_timing, plan))) not in self.validation_cache:
            self.validation_cache[key] = await context.validate_answer(task, plan)
        return self.validation_cache[key]


# Keyed by scene, which lives as long as its request, so that the subgoals and the plan of /v1/plan share one
# search.
_searches: WeakKeyDictionary[object, _SharedSearch] = WeakKeyDictionary()


class PddlPlanProposer:
    """Proposes plans and subgoals with the planning engines."""

    async def propose_answer(
        self, task: PddlActionsTask | PddlSubgoalsTask, context: Context
    ) -> Candidate[Any]:
        """Return a validated plan for `task`, or the subgoals extracted from that plan.

        Raises NoPlan if none exists.
        """
        problem, planner = task.problem, task.search.planner
        search = _searches.setdefault(problem.scene, _SharedSearch())
        validate_plan = partial(
            search.validate_plan, PddlActionsTask(task.world, problem, task.search), context
        )
        async with search.lock:
            if not search.result:
                with context.record_stage(task.module, "planner"):
                    validate = validate_plan if task.search.should_optimize else None
                    search.result = await find_ordered_plan(
                        planner,
                        problem,
                        context.worker_pool,
                        _reserve_validation_time(context.deadline),
                        validate,
                    )
            plan, is_optimal = search.result
            validation = await validate_plan(plan)
        if isinstance(task, PddlActionsTask):
            details = {
                **validation.details,
                **({"optimal": is_optimal} if task.search.should_optimize else {}),
            }
            return Candidate(plan, "planner", _validation_result=validation._replace(details=details))
        # The plan achieves the subgoals in order, so its verdict applies to them.
        valid_plan = [] if validation.verdict.status == "rejected" else plan
        subgoals = await context.worker_pool.run_job(
            extract_subgoals, problem, valid_plan, deadline=context.deadline
        )
        return Candidate(subgoals, "planner", _validation_result=ValidationResult(validation.verdict))

    async def repair_plan(self, task: PddlActionsTask, plan: list[Action], context: Context) -> list[Action]:
        """Return the valid prefix of `plan` followed by a new plan from the resulting state.

        If that state is a dead end, or `task` is temporal or has stages, which the prefix may achieve out of
        order, plan `task` from its initial state.
        """
        deadline = context.deadline
        if task.problem.goal.ordered_goals or get_scene(task.problem).is_temporal:
            deadline = _reserve_validation_time(deadline)
            return (
                await find_ordered_plan(task.search.planner, task.problem, context.worker_pool, deadline)
            ).plan
        problem, prefix, node = await context.worker_pool.run_job(
            _find_valid_prefix, task.problem, plan, deadline=deadline
        )
        remaining_problem = replace(
            problem, goal=replace(problem.goal, must_do=problem.goal.must_do[node.completed_required_count :])
        )
        try:
            return (
                prefix
                + (
                    await task.search.planner.find_plan(
                        remaining_problem, deadline.allocate_time(0.5), start=node.state
                    )
                ).plan
            )
        except NoPlan:  # The prefix leads to a dead end, but the problem may be solvable.
            return (
                await task.search.planner.find_plan(task.problem, _reserve_validation_time(deadline))
            ).plan


class OperatorLearner:
    """Proposes operators learned from traces."""

    async def propose_answer(self, task: LearningTask, context: Context) -> Candidate[dict[str, Operator]]:
        """Return the operators learned from the traces of `task`."""
        with context.record_stage(task.module, "learner"):
            learned = await context.worker_pool.run_job(
                learn_operators, task.traces, task.actions, deadline=context.deadline
            )
        return Candidate(learned, "learner")


def _reserve_validation_time(deadline: Deadline) -> Deadline:
    """Return a deadline earlier than `deadline`, so that validation has time even if the search uses all of
    its own.
    """
    remaining_s = deadline.remaining_s
    return Deadline.from_timeout(max(remaining_s / 2, min(remaining_s * 0.95, remaining_s - _MIN_RESERVE_S)))


def _find_valid_prefix(
    problem: PddlProblem, plan: list[Action], deadline: Deadline
) -> tuple[PddlProblem, list[Action], SearchNode[State]]:
    _, node = validate_plan(bind_deadline(problem, deadline), plan, deadline)
    return problem, node.extract_plan(), SearchNode(node.state, node.completed_required_count)
