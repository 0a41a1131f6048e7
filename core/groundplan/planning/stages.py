"""Plans for `ordered_goals` one stage at a time."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Generic, NamedTuple

from groundplan.errors import NoPlan
from groundplan.logic.atoms import Fact
from groundplan.logic.goal import Goal, GoalStage
from groundplan.logic.world import S
from groundplan.planning.action_elimination import eliminate_redundant_actions
from groundplan.planning.conflicts import create_early_stage_error, create_stage_error
from groundplan.planning.grounding import GoalGrounder
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.problem import Problem, SearchNode
from groundplan.planning.search import BestFirstSearch
from groundplan.runtime.deadline import Deadline

_MAX_DEFERRED_FACTS = 32  # The nearest ones. Each is tested in every state of a stage's plan.
_MAX_DEFERRAL_ATTEMPTS = 4
_MAX_EXPANSIONS_PER_DEFERRAL = 30


class Solution(NamedTuple, Generic[S]):
    """The final `node` of a plan, and the `problem` that it solves, with formulas grounded to facts."""

    problem: Problem[S]
    node: SearchNode[S]


class StagePlanner(Generic[S]):
    """Plans for the stages and the final goal of `problem` before `deadline`.

    `solve` extends a node until it satisfies a problem's final goal, or raises NoPlan.
    """

    def __init__(
        self,
        problem: Problem[S],
        solve: Callable[[Problem[S], SearchNode[S], Deadline], Solution[S]],
        deadline: Deadline,
    ) -> None:
        self._problem = problem
        self._solve = solve
        self._deadline = deadline
        goal = problem.goal
        self._segment_goals = [
            *map(goal.create_stage_goal, goal.ordered_goals),
            replace(goal, ordered_goals=()),
        ]
        self._segment_index = 0

    def find_solution(self, start: SearchNode[S]) -> Solution[S]:
        """Return a solution that extends `start`. Raise NoPlan, naming the stage, if none is found."""
        try:
            return self._solve_segments(start)
        except NoPlan as error:
            if self._segment_index == 0:
                raise
            # An earlier stage may be irreversible, such as slicing, so achieve the failed segment before it.
            failed_goal = self._segment_goals[self._segment_index]
            try:
                return self._solve_segments(
                    self._append_plan(start, self._solve_segment(failed_goal, start).node)
                )
            except NoPlan:
                raise error from None

    def _solve_segments(self, node: SearchNode[S]) -> Solution[S]:
        stage_count = len(self._problem.goal.ordered_goals)
        while (index := self._problem.count_reached_stages(node)) < stage_count:
            self._segment_index = index
            try:
                node = self._undo_early_stage(node, index)
                solution = self._solve_segment(self._segment_goals[index], node)
            except NoPlan as error:
                raise create_stage_error(index, error) from None
            solution = self._revert_urgent_side_effects(solution, index, node)
            node = self._append_plan(node, self._defer_later_facts(solution, index))
        self._segment_index = stage_count
        return self._solve(self._problem, node, self._deadline)

    def _undo_early_stage(self, node: SearchNode[S], index: int) -> SearchNode[S]:
        """Return `node`, extended until the unreached stage `index` is false. Raises NoPlan."""
        problem, stage = self._problem, self._problem.goal.ordered_goals[index]
        negations: list[Fact] = []
        while problem.find_unsatisfied_condition(node.state, stage) is None:
            for fact in problem.get_goal_facts(node.state, stage):
                with suppress(NoPlan):
                    goal = problem.goal.create_stage_goal(GoalStage((*negations, fact.negate())))
                    undone = self._append_plan(node, self._solve_segment(goal, node).node)
                    if undone is not node:
                        node, negations = undone, list(goal.facts)
                        break
            else:
                raise create_early_stage_error(stage)
        return node

    def _solve_segment(self, goal: Goal, node: SearchNode[S]) -> Solution[S]:
        root = SearchNode(node.state, node.completed_required_count)
        return self._solve(replace(self._problem, goal=goal), root, self._deadline)

    def _append_plan(self, node: SearchNode[S], segment_end: SearchNode[S]) -> SearchNode[S]:
        for action in segment_end.extract_plan():
            node = self._problem.apply_action(node, action)
        return node

    def _revert_urgent_side_effects(
        self, solution: Solution[S], index: int, start: SearchNode[S]
    ) -> Solution[S]:
        """Return `solution` for stage `index`, replanned from `start` if it has an urgent side effect on an
        object whose state the stage sets: a microwave must be closed while it runs, not only at the end.

        The restoring facts are added to the stage, so that action elimination keeps their achievers.
        """
        goal, scene = self._segment_goals[index], self._problem.scene
        subjects = {fact.args for fact in goal.facts if len(fact.args) == 1}
        requested = {fact for earlier in self._segment_goals[: index + 1] for fact in earlier.facts}
        restoring_facts = [
            effect.restoring_fact
            for effect in (scene.get_side_effects(solution.node.state, requested) if subjects else ())
            if effect.is_urgent and effect.restoring_fact and effect.fact.args in subjects
        ]
        if restoring_facts:
            with suppress(NoPlan):
                goal = replace(goal, facts=(*goal.facts, *restoring_facts))
                solution, self._segment_goals[index] = self._solve_segment(goal, start), goal
                stages = list(self._problem.goal.ordered_goals)
                stages[index] = GoalStage(goal.facts, goal.formulas)
                self._problem = replace(
                    self._problem, goal=replace(self._problem.goal, ordered_goals=tuple(stages))
                )
        return solution

    def _defer_later_facts(self, solution: Solution[S], index: int) -> SearchNode[S]:
        """Return the final node of a plan for stage `index` that achieves as few later facts as a short
        search allows. `solution` is a plan for that stage.
        """
        goal, node = self._segment_goals[index], solution.node
        later_facts = dict.fromkeys(
            fact for later in self._segment_goals[index + 1 :] for fact in later.facts
        )
        candidates = [fact for fact in later_facts if fact not in goal.facts][:_MAX_DEFERRED_FACTS]
        for _ in range(_MAX_DEFERRAL_ATTEMPTS):
            root, *path = node.get_path()
            fact = next(self._iter_achieved_facts(candidates, root, path), None)
            if fact is None:
                break
            candidates.remove(fact)
            stricter_goal = replace(goal, avoid_facts=(*goal.avoid_facts, fact))
            if alternative := self._search_briefly(stricter_goal, root):
                goal, node = stricter_goal, alternative
        return node

    def _search_briefly(self, goal: Goal, root: SearchNode[S]) -> SearchNode[S] | None:
        problem = replace(self._problem, goal=goal)
        facts = (
            GoalGrounder(problem, root.state, self._deadline).select_facts() if goal.formulas else goal.facts
        )
        if facts is None:
            return None
        problem = replace(problem, goal=replace(goal, facts=facts, formulas=()))
        node = BestFirstSearch(MeansEndsSearch(problem, self._deadline), root).expand_nodes(
            _MAX_EXPANSIONS_PER_DEFERRAL
        )
        return node and eliminate_redundant_actions(problem, node, self._deadline)

    def _iter_achieved_facts(
        self, facts: list[Fact], root: SearchNode[S], path: list[SearchNode[S]]
    ) -> Iterator[Fact]:
        evaluate_fact = self._problem.scene.evaluate_fact
        for fact in facts:
            if not evaluate_fact(root.state, fact) and any(evaluate_fact(node.state, fact) for node in path):
                yield fact
