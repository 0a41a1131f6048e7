"""Keypoint solves: their time beside ReKep's dual annealing, and recovery when the object is moved."""

import time
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
from scipy.optimize import dual_annealing

from groundplan.api.trajectories import TrajectoryRequest
from groundplan.control.expressions import Array
from groundplan.control.motion.execution import PlannedPath
from groundplan.control.motion.stage_model import PATH_MARGIN, StageModel
from groundplan.control.simulators.mujoco import create_simulation
from groundplan.control.solvers import Solution
from groundplan.control.solvers.keypoint import WAYPOINT_COUNT, PathProblem, plan_path
from groundplan.errors import NoTrajectory
from groundplan_benchmarks.control import ControlOptions
from groundplan_benchmarks.control.arm_scenes import (
    create_random_scene,
    execute_once,
    replay_actions,
    summarize_durations,
)
from groundplan_benchmarks.harness.measurement import summarize_ratios, track_progress

_DEFAULT_SEED_COUNT = 30
_PLAN = ["GRAB(red_cube)", "OPEN(drawer)", "PUTIN(red_cube, drawer)"]
_STAGE_INDICES = {"approach": 4, "grasp": 5, "carry": 7}
_DISPLACEMENT_RANGE = (0.04, 0.12)
_OBJECT_AREA = ((0.36, 0.17), (0.64, 0.42))
_ANNEALING_SCENE_COUNT = 5
_ANNEALING_EVALUATIONS = 5000  # As in ReKep, which also refines with SLSQP.


def measure_part(options: ControlOptions) -> dict[str, Any]:
    """Put the cube in the drawer, undisturbed and then with the cube moved at a random step of one stage."""
    seeds = range(options.seed, options.seed + (options.seed_count or _DEFAULT_SEED_COUNT))
    durations_ms, carries = list[float](), list[tuple[StageModel, PlannedPath, float]]()
    outcomes: dict[str, list[bool]] = {name: [] for name in _STAGE_INDICES}
    failures = {}

    def observe_plan(model: StageModel, path: PlannedPath, duration_ms: float) -> None:
        durations_ms.append(duration_ms)
        is_first_detour = model.grasped and len(path.points) > 2 and not is_disturbed
        if is_first_detour and len(carries) < _ANNEALING_SCENE_COUNT:
            carries.append((model, path, duration_ms))

    for seed in track_progress(seeds, "Keypoint constraints"):
        rng, stage_name = np.random.default_rng(seed), list(_STAGE_INDICES)[seed % len(_STAGE_INDICES)]
        scene, is_disturbed = create_random_scene(rng), False
        try:
            nominal = execute_once({"scene": scene, "plan": _PLAN}, plan_path, observe_plan)
            scene["disturbances"] = [_sample_disturbance(rng, scene, nominal, _STAGE_INDICES[stage_name])]
            is_disturbed = True
            solution = execute_once({"scene": scene, "plan": _PLAN}, plan_path, observe_plan)
            if not replay_actions(scene, solution.actions).is_above("red_cube", "drawer", (0.09, 0.12, 0.04)):
                failures[seed] = "the independent replay collides or misses the goal"
        except NoTrajectory as error:
            failures[seed] = error.detail
        outcomes[stage_name].append(seed not in failures)
    return {
        "scene_count": len(seeds),
        "success_count": len(seeds) - len(failures),
        "successes_by_disturbed_stage": {
            name: f"{sum(flags)}/{len(flags)}" for name, flags in outcomes.items()
        },
        "solve_cpu_ms": summarize_durations(durations_ms),
        "dual_annealing": _compare_with_annealing(carries) if carries else None,
        "failures": failures,
    }


def _sample_disturbance(
    rng: np.random.Generator, scene: dict[str, Any], nominal: Solution, stage_index: int
) -> dict[str, Any]:
    """Return a move of the cube, during a stage of `nominal`, to a free position on the table near its
    first.
    """
    simulation = create_simulation(TrajectoryRequest.from_fields({"scene": scene}))
    model, initial = simulation.scene.model, simulation.get_values()
    steps = np.flatnonzero(np.equal(nominal.stage_indices, stage_index))
    step = int(rng.choice(steps))
    for action in nominal.actions[:step]:
        simulation.apply_action(action)
    joint, cube_geom = model.body("red_cube").jntadr[0], model.body("red_cube").geomadr[0]
    current, data = simulation.get_values()["red_cube"], simulation.data
    while True:
        angle, distance = rng.uniform(-np.pi, np.pi), rng.uniform(*_DISPLACEMENT_RANGE)
        position = initial["red_cube"] + [distance * np.cos(angle), distance * np.sin(angle), 0.002]
        data.joint(joint).qpos[:3] = position
        mujoco.mj_forward(model, data)
        is_in_area = (np.clip(position[:2], *_OBJECT_AREA) == position[:2]).all()
        is_free = not np.isin(
            cube_geom, data.contact.geom[data.contact.geom.min(axis=1) != model.geom("table").id]
        )
        if is_in_area and is_free and np.linalg.norm(position - initial["green_can"]) > 0.1:
            return {"step": step, "object": "red_cube", "offset": (position - current).tolist()}


def _anneal(compute_residuals: Callable[[Array], Array], low: Array, high: Array, guess: Array) -> Array:
    result = dual_annealing(
        lambda vector: np.square(compute_residuals(vector)).sum(),
        list(zip(low, high, strict=True)),
        maxfun=_ANNEALING_EVALUATIONS,
        x0=guess,
        seed=0,
        minimizer_kwargs={"method": "SLSQP", "options": {"maxiter": 200}},
    )
    return np.asarray(result.x)


def _compare_with_annealing(carries: list[tuple[StageModel, PlannedPath, float]]) -> dict[str, Any]:
    """Solve the subgoal and the path of each of `carries` by dual annealing, on the same objectives."""
    annealing_ms, feasible_counts = [], {"least_squares": 0, "dual_annealing": 0}
    for model, path, _ in carries:
        started, (low, high) = time.process_time(), model.simulation.workspace
        rotation_bound, guess = np.full(3, np.pi), model.get_parameters(model.start)
        bounds = np.concatenate([low, -rotation_bound]), np.concatenate([high, rotation_bound])
        problem = PathProblem(
            model, model.create_pose(_anneal(model.compute_subgoal_residuals, *bounds, guess))
        )
        bounds = np.tile(low, WAYPOINT_COUNT), np.tile(high, WAYPOINT_COUNT)
        points = problem.get_points(
            _anneal(problem.compute_residuals, *bounds, problem.create_guesses(None)[0])
        )
        annealing_ms.append(1000 * (time.process_time() - started))
        for name, candidate in (
            ("least_squares", path),
            ("dual_annealing", PlannedPath(points, problem.goal)),
        ):
            is_at_subgoal = model.evaluate_terms(model.stage.subgoal_constraints, candidate.goal).max() <= 0
            violation = PathProblem(model, candidate.goal).measure_violation(candidate.points)
            feasible_counts[name] += bool(is_at_subgoal and violation <= PATH_MARGIN)
    least_squares_ms = [duration_ms for _, _, duration_ms in carries]
    return {
        "cpu_ms": summarize_durations(annealing_ms),
        "least_squares_cpu_ms": summarize_durations(least_squares_ms),
        **summarize_ratios("speedup", annealing_ms, least_squares_ms),
        "feasible_counts": feasible_counts,
    }
