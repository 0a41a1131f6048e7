"""Best-first search over macro steps, each of which achieves one unsatisfied goal condition."""

from collections import Counter
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Generic

from groundplan.logic.atoms import Fact
from groundplan.logic.goal import RequiredAction
from groundplan.logic.world import S
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.problem import SearchNode


class BestFirstSearch(Generic[S]):
    """Resumable search from `start` that tries conditions in the heuristic's order.

    A condition that a later step undoes becomes unsatisfied again. `width` limits the number of nodes
    expanded for each set of unsatisfied conditions, which bounds the search space of a small goal.
    """

    def __init__(self, means_ends: MeansEndsSearch[S], start: SearchNode[S], width: float = inf) -> None:
        self._width = width
        self._node_counts = Counter[tuple[Fact | RequiredAction, ...]]()
        self._means_ends = means_ends
        self._ordered_goals = means_ends.heuristic.order_goals()
        self._frontier: list[tuple[int, int, Iterator[SearchNode[S]]]] = []
        self._tie_breaker = count(0, -1)
        self._visited: set[object] = set()
        self.solution: SearchNode[S] | None = None
        self.fewest_unsatisfied = self._ordered_goals  # Smallest list of unsatisfied conditions so far.
        self._visit_node(start)

    @property
    def is_exhausted(self) -> bool:
        """Whether the frontier is empty and no solution was found."""
        return not self.solution and not self._frontier

    def expand_nodes(self, max_expansions: int) -> SearchNode[S] | None:
        """Continue for at most `max_expansions` expansions.

        Return the solution node, or None if there is none yet.
        """
        while max_expansions and self._frontier and not self.solution:
            max_expansions -= 1
            priority, _, successors = heappop(self._frontier)
            if successor := next(successors, None):
                # Each expansion lowers the node's priority, so other branches are soon explored.
                heappush(self._frontier, (priority + 1, next(self._tie_breaker), successors))
                self._visit_node(successor)
        return self.solution

    def _visit_node(self, node: SearchNode[S]) -> None:
        key = node.state.get_key(), node.completed_required_count
        if key in self._visited:
            return
        self._visited.add(key)
        unsatisfied = list(self._iter_unsatisfied_conditions(node))
        self.fewest_unsatisfied = min(self.fewest_unsatisfied, unsatisfied, key=len)
        if self._width < inf:
            self._node_counts[signature := tuple(unsatisfied)] += 1
            if self._node_counts[signature] > self._width:
                return
        if unsatisfied:
            heappush(
                self._frontier,
                (len(unsatisfied), next(self._tie_breaker), self._iter_successors(node, unsatisfied)),
            )
        else:
            self.solution = node

    def _iter_unsatisfied_conditions(self, node: SearchNode[S]) -> Iterator[Fact | RequiredAction]:
        evaluate_fact, required_action_counter = self._means_ends.problem.scene.evaluate_fact, count(1)
        for condition in self._ordered_goals:
            if not (
                next(required_action_counter) <= node.completed_required_count
                if isinstance(condition, RequiredAction)
                else evaluate_fact(node.state, condition)
            ):
                yield condition

    def _iter_successors(
        self, node: SearchNode[S], unsatisfied: list[Fact | RequiredAction]
    ) -> Iterator[SearchNode[S]]:
        next_required_action = next(
            (condition for condition in unsatisfied if isinstance(condition, RequiredAction)), None
        )
        for condition in unsatisfied:
            if isinstance(condition, Fact):
                yield from self._means_ends.achieve_fact(node, condition)
            elif condition is next_required_action:
                yield from self._means_ends.apply_achievers(node, condition)


def achieve_goals_greedily(means_ends: MeansEndsSearch[S], node: SearchNode[S]) -> SearchNode[S]:
    """Extend `node` with the first working achiever of each condition, in one pass without backtracking.

    Return the last node.
    """
    required_action_counter = count(1)
    for condition in means_ends.heuristic.order_goals():
        if isinstance(condition, Fact):
            node = next(means_ends.achieve_fact(node, condition), node)
        elif next(required_action_counter) == node.completed_required_count + 1:
            node = next(means_ends.apply_achievers(node, condition), node)
    return node
