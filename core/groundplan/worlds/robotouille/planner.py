"""Beam search over macro actions.

Timers are simulated, so plans that overlap waiting with other work are shorter.
"""

from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple

from groundplan.errors import NoPlan
from groundplan.logic.atoms import Action
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.robotouille.binding import ground_goal
from groundplan.worlds.robotouille.cost_estimator import DEAD_END_COST, CostEstimator
from groundplan.worlds.robotouille.goal import Goal
from groundplan.worlds.robotouille.grounded_goal import GroundedGoal
from groundplan.worlds.robotouille.macro_actions import iter_macro_actions
from groundplan.worlds.robotouille.state import State

_SEARCH_BUDGET = 2000
"""The beam width times the squared number of goal variables. Search time grows with this product."""
_MIN_BEAM_WIDTH, _MAX_BEAM_WIDTH = 2, 24
_MAX_STALLED_ROUNDS = 6
"""The number of consecutive rounds without progress after which a search stops."""


class _Node(NamedTuple):
    estimator: CostEstimator
    actions: tuple[Action, ...]
    heuristic_cost: int
    """The estimated number of remaining steps. Zero only if the goal holds."""

    def get_priority(self, heuristic_weight: int = 1) -> tuple[float, int]:
        """Return the weighted A* sort key, with `heuristic_weight` applied to `heuristic_cost`.

        Lower is better.
        """
        return (
            len(self.actions)
            + heuristic_weight * self.heuristic_cost
            + 0.75 * self.estimator.unstarted_timer_count,
            self.heuristic_cost,
        )


def find_plan(
    goal: Goal,
    state: State,
    deadline: Deadline,
    is_valid_first_action: Callable[[Action], bool] = lambda _: True,
    excluded_actions: Collection[Action] = (),
) -> tuple[Action, ...]:
    """Return a plan from `state` to `goal` whose first action satisfies `is_valid_first_action`. It has none
    of `excluded_actions`, and may be suboptimal.

    Raises:
        NoPlan: The goal is unreachable, or the search found no plan.
        TimedOut: `deadline` expired.
    """
    initial_nodes, cause = [], "it requires a missing station, or an object that is no longer usable"
    for atoms in ground_goal(goal, state, deadline):
        try:
            initial_nodes.append(_make_node(state, GroundedGoal(state, atoms), ()))
        except ValueError as error:
            cause = str(error)
    initial_nodes = sorted(
        (node for node in initial_nodes if node.heuristic_cost < DEAD_END_COST), key=_Node.get_priority
    )
    if not initial_nodes:
        raise NoPlan(f"the goal is unreachable: {cause}")
    width = max(_MIN_BEAM_WIDTH, min(_MAX_BEAM_WIDTH, _SEARCH_BUDGET // len(goal.variables) ** 2))
    for is_extended in (False, True):
        plan = _run_beam_search(
            initial_nodes[: width * (1 + is_extended)],
            width,
            is_extended,
            is_valid_first_action,
            excluded_actions,
            deadline,
        )
        if plan is not None:
            return plan
    raise NoPlan("the search found no plan that starts with one of valid_actions")


def _run_beam_search(
    beam: list[_Node],
    width: int,
    is_extended: bool,
    is_valid_first_action: Callable[[Action], bool],
    excluded_actions: Collection[Action],
    deadline: Deadline,
) -> tuple[Action, ...] | None:
    """Return the shortest plan found from `beam`, or None.

    `is_extended` marks the second attempt, which has more macro actions and a higher heuristic weight.
    """
    best = next((node.actions for node in beam if not node.heuristic_cost), None)
    heuristic_weight = 3 if is_extended else 1
    best_lengths: dict[Hashable, int] = {}
    best_heuristic_cost, stalled_rounds = DEAD_END_COST, 0
    while beam and stalled_rounds < _MAX_STALLED_ROUNDS:
        successors = []
        for estimator, prefix, _ in beam:
            for macro in iter_macro_actions(estimator, is_extended=is_extended):
                deadline.raise_if_expired()
                state, actions = macro.state, (*prefix, *macro.actions)
                key = (
                    id(estimator.grounded_goal),
                    state.robot_station,
                    state.held_object,
                    *state.stacks.values(),
                    state.nonspatial_atoms,
                    state.timers,
                )
                if not macro.actions or best_lengths.get(key, DEAD_END_COST) <= len(actions):
                    continue
                if excluded_actions and any(action in excluded_actions for action in macro.actions):
                    continue
                if prefix or is_valid_first_action(actions[0]):
                    best_lengths[key] = len(actions)
                    successors.append(_make_node(state, estimator.grounded_goal, actions))
        for node in successors:
            if not node.heuristic_cost and (best is None or len(node.actions) < len(best)):
                best = node.actions
        bound = DEAD_END_COST if best is None else len(best)
        within_bound = (node for node in successors if len(node.actions) + node.heuristic_cost < bound)
        beam = sorted(within_bound, key=lambda node: node.get_priority(heuristic_weight))[:width]
        min_heuristic_cost = min((node.heuristic_cost for node in beam), default=0)
        best_heuristic_cost, stalled_rounds = (
            (min_heuristic_cost, 0)
            if min_heuristic_cost < best_heuristic_cost
            else (best_heuristic_cost, stalled_rounds + 1)
        )
    return best


def _make_node(state: State, grounded_goal: GroundedGoal, actions: tuple[Action, ...]) -> _Node:
    estimator = CostEstimator(state, grounded_goal)
    if estimator.estimated_steps:
        return _Node(estimator, actions, estimator.estimated_steps)
    return _Node(estimator, actions, len(grounded_goal.atoms - state.get_atoms()))
