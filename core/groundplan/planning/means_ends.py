"""Means-ends analysis: try an action, and if a precondition fails, achieve that precondition first."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Generic

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.goal import RequiredAction
from groundplan.logic.world import Achiever, PreconditionError, S
from groundplan.planning.problem import Problem, SearchNode
from groundplan.runtime.deadline import Deadline

# Results differ mostly in the choice of an object, so only the first few are useful.
_MAX_NODES_PER_TARGET = 6
_MAX_NODES_PER_ACHIEVER = 3
# Achieving one precondition can undo another, so this exceeds any action's precondition count.
_MAX_ATTEMPTS_PER_ACTION = 8

GoalStack = tuple[Action | Fact | RequiredAction, ...]
"""The pending actions and targets, outermost first."""


class MeansEndsSearch(Generic[S]):
    """Means-ends search on `problem`, guided by the world's heuristic and bounded by `deadline`."""

    def __init__(self, problem: Problem[S], deadline: Deadline) -> None:
        self.problem = problem
        self.deadline = deadline
        self.heuristic = problem.scene.create_heuristic(problem.goal)
        self.failure_reason: str | None = None  # The first precondition that could not be achieved.

    def apply_achievers(
        self, node: SearchNode[S], target: Fact | RequiredAction, goal_stack: GoalStack = ()
    ) -> Iterator[SearchNode[S]]:
        """Return nodes that extend `node` by an achiever of `target`, best first.

        `goal_stack` prevents cycles.
        """
        return islice(self._try_achievers(node, target, goal_stack), _MAX_NODES_PER_TARGET)

    def achieve_fact(
        self, node: SearchNode[S], fact: Fact, goal_stack: GoalStack = ()
    ) -> Iterator[SearchNode[S]]:
        """Return nodes that extend `node` and satisfy `fact`; only `node` itself if `fact` already holds
        there.
        """
        evaluate_fact = self.problem.scene.evaluate_fact
        if evaluate_fact(node.state, fact):
            return iter([node])
        reached = (
            successor
            for successor in self._try_achievers(node, fact, goal_stack)
            if evaluate_fact(successor.state, fact)
        )
        return islice(reached, _MAX_NODES_PER_TARGET)

    def perform_action(
        self,
        node: SearchNode[S],
        action: Action,
        goal_stack: GoalStack = (),
        remaining_attempts: int = _MAX_ATTEMPTS_PER_ACTION,
    ) -> Iterator[SearchNode[S]]:
        """Yield nodes that extend `node` and end with `action`, after achieving at most `remaining_attempts`
        failed preconditions.
        """
        self.deadline.raise_if_expired()
        try:
            successor = self.problem.apply_action(node, action)
        except PreconditionError as error:
            reason, required_fact = error.reason, error.required_fact
        else:
            yield successor
            return
        if required_fact and remaining_attempts:
            for ready in self.apply_achievers(node, required_fact, (*goal_stack, action)):
                yield from self.perform_action(ready, action, goal_stack, remaining_attempts - 1)
        self.failure_reason = (
            self.failure_reason
            or f"{action} cannot run: {reason}{', for which there is no way' if required_fact else ''}"
        )

    def perform_actions(self, node: SearchNode[S], actions: Iterable[Action]) -> SearchNode[S]:
        """Return `node` extended by `actions` and the steps that their preconditions need.

        An action that cannot be made applicable is skipped.
        """
        for action in actions:
            node = next(self.perform_action(node, action), node)
        return node

    def _try_achievers(
        self, node: SearchNode[S], target: Fact | RequiredAction, goal_stack: GoalStack
    ) -> Iterator[SearchNode[S]]:
        if target not in goal_stack:
            in_use = [name for step in goal_stack if isinstance(step, Action) for name in step.args]
            for achiever in self.heuristic.get_achievers(node.state, target, in_use):
                yield from islice(
                    self._execute_achiever(node, achiever, (*goal_stack, target)), _MAX_NODES_PER_ACHIEVER
                )

    def _execute_achiever(
        self, node: SearchNode[S], achiever: Achiever, goal_stack: GoalStack
    ) -> Iterator[SearchNode[S]]:
        if not achiever:
            yield node
            return
        step = achiever[0]
        results = (
            self.perform_action(node, step, goal_stack)
            if isinstance(step, Action)
            else self.achieve_fact(node, step, goal_stack)
        )
        for successor in results:
            yield from self._execute_achiever(successor, achiever[1:], goal_stack)
