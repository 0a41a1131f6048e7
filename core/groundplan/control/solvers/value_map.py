"""The VoxPoser solver: evaluate a stage on a voxel grid, and follow the cheapest path through the maps.

The affordance map comes from the costs and subgoal constraints, and the avoidance map from the path
constraints. The paper descends greedily, which stops in local minima; here Dijkstra's algorithm searches the
grid.
"""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from groundplan.control.cartesian import HandPose
from groundplan.control.expressions import Array
from groundplan.control.motion.execution import PlannedPath, execute_program
from groundplan.control.motion.stage_model import StageModel
from groundplan.control.solvers import ControlProblem, Solution
from groundplan.runtime.deadline import Deadline

GRID_SIZE = 32
_AFFORDANCE_GRID_SIZE = 16
_GRID_PADDING = 0.3
_MIN_PATH_LENGTH = 0.02
_VIOLATION_COST = 1000.0
_MARGIN_COST = 20.0
_PROXIMITY_COST = 1.0
_PROXIMITY_SIGMA = 0.03
_DESCENT_COST = 2.0
_MAX_RELATIVE_COST = 20.0
_SHORTCUT_SAMPLE_COUNT = 64
_SHORTCUT_TOLERANCE = 1.05


def solve_program(problem: ControlProblem, deadline: Deadline) -> Solution:
    """Return actions that execute the stages of `problem`. Raise NoTrajectory or TimedOut on failure."""
    return execute_program(problem, plan_path, deadline)


def plan_path(model: StageModel, previous: PlannedPath | None) -> PlannedPath:
    """Return the cheapest path to the minimum of the affordance map of `model`. `previous` is not used."""
    goal = _find_goal(model)
    ends = np.array([model.start.position, goal.position])
    if np.linalg.norm(ends[1] - ends[0]) < _MIN_PATH_LENGTH:
        return PlannedPath(ends, goal)
    low, high = ends.min(axis=0) - _GRID_PADDING, ends.max(axis=0) + _GRID_PADDING
    voxels, spacing = _create_grid(low, high, GRID_SIZE), (high - low) / (GRID_SIZE - 1)
    compute_violations = model.create_margin_function(goal)
    cost_map = _create_cost_map(model, HandPose(voxels, goal.rotation), ends, spacing, compute_violations)
    indices = _search_grid(cost_map, spacing, *np.rint((ends - low) / spacing).astype(int))
    points = np.vstack([ends[0], low + indices[1:-1] * spacing, ends[1]])

    def compute_costs(positions: Array) -> Array:
        coordinates = np.moveaxis((positions - low) / spacing, -1, 0)
        costs = ndimage.map_coordinates(np.minimum(cost_map, 2 * _MARGIN_COST), coordinates, order=1)
        violations = compute_violations(HandPose(positions, goal.rotation)).max(axis=-1)
        return np.asarray(costs + _VIOLATION_COST * np.maximum(violations, 0))

    return PlannedPath(_shorten_path(points, compute_costs), goal)


def _create_grid(low: Array, high: Array, size: int) -> Array:
    return np.stack(np.meshgrid(*np.linspace(low, high, size).T, indexing="ij"), axis=-1)


def _find_goal(model: StageModel) -> HandPose:
    """Return the minimum of the affordance map, refined below the voxel size and in rotation."""
    start = model.get_parameters(model.start)
    candidates = np.tile(start, (_AFFORDANCE_GRID_SIZE**3 + 1, 1))
    candidates[1:, :3] = _create_grid(*model.simulation.workspace, _AFFORDANCE_GRID_SIZE).reshape(-1, 3)
    affordance = np.square(model.compute_subgoal_residuals(candidates)).sum(axis=-1)
    # The current pose is the better guess if the subgoal leaves a direction free, and the best voxel is if
    # the subgoal has several local minima.
    goals = [
        model.solve_subgoal(model.create_pose(candidates[index])) for index in {0, int(affordance.argmin())}
    ]
    errors = [np.linalg.norm(model.compute_subgoal_residuals(model.get_parameters(goal))) for goal in goals]
    return goals[-1] if errors[-1] < 0.9 * errors[0] - 0.01 else goals[0]


def _create_cost_map(
    model: StageModel,
    voxels: HandPose,
    ends: Array,
    spacing: Array,
    compute_violations: Callable[[HandPose], Array],
) -> Array:
    """Return the cost per metre of moving through each of `voxels`, on the way between the positions
    `ends`.
    """
    costs = model.evaluate_terms(model.stage.costs, voxels).sum(axis=-1)
    start_cost = model.evaluate_terms(model.stage.costs, model.start).sum()
    cost_map = 1 + np.minimum((costs - costs.min()) / max(start_cost - costs.min(), 0.1), _MAX_RELATIVE_COST)
    # The program need not mention the table, so a detour below both ends is the last choice.
    cost_map += _DESCENT_COST * (voxels.position[..., 2] < ends[:, 2].min() - spacing[2])
    is_avoided = compute_violations(voxels).max(axis=-1) > 0
    if is_avoided.any():
        clearance = ndimage.distance_transform_edt(~is_avoided, sampling=spacing)
        cost_map += (
            _PROXIMITY_COST * np.exp(-0.5 * np.square(clearance / _PROXIMITY_SIGMA))
            + _MARGIN_COST * is_avoided
        )
        violations = model.evaluate_terms(model.stage.path_constraints, voxels)
        cost_map += _VIOLATION_COST * (violations > 0).any(axis=-1)
    return np.asarray(cost_map)


@cache
def _list_edges() -> tuple[Any, Any, Any, Any]:
    """Return the offsets to a voxel's neighbours, and the source, target and offset index of each grid
    edge.
    """
    offsets = np.array([offset for offset in product((-1, 0, 1), repeat=3) if offset > (0, 0, 0)])
    shape = (GRID_SIZE,) * 3
    neighbours = np.indices(shape).reshape(3, -1).T[:, None] + offsets
    sources, kinds = np.nonzero(((neighbours >= 0) & (neighbours < GRID_SIZE)).all(axis=-1))
    return offsets, sources, np.ravel_multi_index(tuple(neighbours[sources, kinds].T), shape), kinds


def _search_grid(cost_map: Array, spacing: Array, start: Any, goal: Any) -> Any:
    """Return the voxel indices of the cheapest path through `cost_map` from `start` to `goal`."""
    offsets, sources, targets, kinds = _list_edges()
    costs, (start_node, goal_node) = (
        cost_map.ravel(),
        np.ravel_multi_index(tuple(zip(start, goal, strict=True)), cost_map.shape),
    )
    weights = (costs[sources] + costs[targets]) * np.linalg.norm(offsets * spacing, axis=1)[kinds]
    row_starts = np.searchsorted(sources, np.arange(costs.size + 1))
    graph = sparse.csr_array((weights, targets, row_starts), shape=(costs.size, costs.size))
    _, predecessors = dijkstra(graph, directed=False, indices=goal_node, return_predecessors=True)
    nodes = [start_node]
    while nodes[-1] != goal_node:
        nodes.append(predecessors[nodes[-1]])
    return np.column_stack(np.unravel_index(nodes, cost_map.shape))


def _shorten_path(points: Array, compute_costs: Callable[[Array], Array]) -> Array:
    """Return the polyline `points` with each part replaced by a straight line where that costs no more."""
    fractions = np.linspace(0, 1, _SHORTCUT_SAMPLE_COUNT)[:, None, None]

    def integrate_costs(starts: Array, ends: Array) -> Array:
        mean_costs = compute_costs(starts + fractions * (ends - starts)).mean(axis=0)
        return np.asarray(mean_costs * np.linalg.norm(ends - starts, axis=-1))

    segment_costs, kept = integrate_costs(points[:-1], points[1:]), [0]
    while (index := kept[-1]) < len(points) - 1:
        limits = _SHORTCUT_TOLERANCE * segment_costs[index:].cumsum()
        is_cheaper = integrate_costs(points[index], points[index + 1 :]) <= limits
        kept.append(index + 1 + int(np.flatnonzero(is_cheaper).max(initial=0)))
    return points[kept]
