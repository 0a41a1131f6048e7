"""The proposer that searches under the world's rules."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from groundplan.errors import NoPlan
from groundplan.logic.atoms import Action
from groundplan.pipeline.proposers import Candidate
from groundplan.pipeline.tasks import ActionsTask, SubgoalsTask
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import Problem
from groundplan.planning.repair import repair_plan
from groundplan.planning.subgoals import find_subgoals
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline

SearchFunction = Callable[[Problem[Any], Deadline], list[Any]]


class PlannerProposer:
    """Runs the means-ends planner in the worker pool."""

    async def propose_answer(self, task: ActionsTask | SubgoalsTask, context: Context) -> Candidate[Any]:
        """Return a plan or subgoals for `task`.

        For a benchmark prompt, unreachable goal conditions are dropped.
        """
        search: SearchFunction = find_plan if isinstance(task, ActionsTask) else find_subgoals
        with context.record_stage(task.module, "planner"):
            job = search if task.prompt is None else partial(find_partial_solution, search)
            steps = await context.worker_pool.run_job(job, task.problem, deadline=context.deadline)
        return Candidate(steps, "planner")

    async def repair_plan(self, task: ActionsTask, plan: list[Action], context: Context) -> list[Action]:
        """Return a valid plan for `task` that keeps the useful actions of `plan`."""
        return await context.worker_pool.run_job(repair_plan, task.problem, plan, deadline=context.deadline)


def find_partial_solution(search: SearchFunction, problem: Problem[Any], deadline: Deadline) -> list[Any]:
    """Return the result of `search` on `problem`, dropping unreachable goal conditions one at a time until it
    succeeds. Validation later reports the omission.
    """
    while True:
        try:
            return search(problem, deadline)
        except NoPlan as error:
            dropped_condition, goal = error.extra["goals"][-1], problem.goal
        facts = tuple(fact for fact in goal.facts if str(fact) != dropped_condition)
        required_actions = tuple(
            required_action for required_action in goal.must_do if str(required_action) != dropped_condition
        )
        formulas = tuple(formula for formula in goal.formulas if str(formula) != dropped_condition)
        problem = Problem(
            problem.scene, replace(goal, facts=facts, must_do=required_actions, formulas=formulas)
        )
