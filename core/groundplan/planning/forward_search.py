"""Weighted A* over applicable actions, for worlds that have no search heuristic."""

import heapq
from collections.abc import Callable, Hashable, Iterable
from itertools import count

from groundplan.errors import NoPlan
from groundplan.logic.atoms import Action
from groundplan.logic.world import PreconditionError, S
from groundplan.planning.problem import Problem, SearchNode
from groundplan.runtime.deadline import Deadline

_MAX_EXPANSIONS = 100_000  # The search retains its frontier, so this bounds its memory.
_HEURISTIC_WEIGHT = 3


def search_forward(
    problem: Problem[S],
    get_actions: Callable[[S], Iterable[Action]],
    deadline: Deadline,
    max_expansions: int = _MAX_EXPANSIONS,
) -> SearchNode[S]:
    """Return the final node of a plan for `problem`. `get_actions` returns a state's candidate actions.

    The heuristic is the number of unsatisfied goals.

    Raises:
        NoPlan: No reachable state satisfies the goal.
        TimedOut: `deadline` expired, or `max_expansions` nodes were expanded.
    """
    scene, goal, tie_breaker = problem.scene, problem.goal, count()
    root = SearchNode(scene.initial_state)
    if fact := problem.find_forbidden_fact(root.state):
        raise NoPlan(f"{fact} is to be avoided, but holds from the start", goals=[str(fact)])
    frontier, visited = [(0, next(tie_breaker), 0, root)], set[Hashable]()
    for _ in range(max_expansions):
        if not frontier:
            goals = [str(part) for part in (*goal.ordered_goals, *goal.conditions, *goal.must_do)]
            raise NoPlan(f"no reachable state satisfies {', '.join(goals)}", goals=goals)
        *_, depth, node = heapq.heappop(frontier)
        if problem.find_unsatisfied_goal(node) is None:
            return node
        for action in get_actions(node.state):
            deadline.raise_if_expired()
            try:
                successor = problem.apply_action(node, action)
            except PreconditionError:
                continue
            progress = successor.completed_required_count, problem.count_reached_stages(successor)
            if (key := (successor.state.get_key(), progress)) not in visited:
                visited.add(key)
                unsatisfied_count = sum(not scene.evaluate_fact(successor.state, f) for f in goal.facts)
                priority = depth + _HEURISTIC_WEIGHT * (unsatisfied_count - sum(progress))
                heapq.heappush(frontier, (priority, next(tie_breaker), depth + 1, successor))
    raise deadline.create_timeout_error()
