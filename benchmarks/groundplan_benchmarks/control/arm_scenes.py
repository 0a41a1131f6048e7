"""Random variations of the demo arm scene, and a replay that uses only MuJoCo."""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any, NamedTuple
from xml.etree import ElementTree

import mujoco
import numpy as np

from groundplan.api.cost_programs import CostProgram
from groundplan.api.trajectories import TrajectoryRequest
from groundplan.control.demo import create_demo_scene
from groundplan.control.motion.execution import PathPlanner, PlannedPath, execute_program
from groundplan.control.motion.stage_model import StageModel
from groundplan.control.simulators import create_simulation
from groundplan.control.solvers import IDLE_STEP_COUNT, Solution
from groundplan.control.solving import create_problem
from groundplan.runtime.deadline import Deadline

TIMEOUT_S = 600
_SUBSTEP_COUNT = 10
_MAX_OBJECT_SPEED = 1.0
_MIN_OBJECT_DISTANCE = 0.1
_OBJECT_AREA = ((0.38, 0.19), (0.62, 0.38))


def create_random_scene(rng: np.random.Generator, is_cube_in_drawer: bool = False) -> dict[str, Any]:
    """Return the demo scene with random poses of all its objects, and random sizes of the cube and the
    obstacle.
    """
    scene = create_demo_scene()
    root = ElementTree.fromstring(scene["mjcf"])
    bodies = {body.get("name"): body for body in root.iter("body")}

    def set_pose(name: str, position: Any, max_yaw: float, size: Sequence[float] = ()) -> None:
        bodies[name].attrib.update(
            pos=" ".join(map(str, position)), euler=f"0 0 {rng.uniform(-max_yaw, max_yaw)}"
        )
        if size:
            bodies[name].findall("geom")[0].set("size", " ".join(map(str, size)))

    cube_position, can_position = rng.uniform(*_OBJECT_AREA, size=(2, 2))
    while np.linalg.norm(cube_position - can_position) < _MIN_OBJECT_DISTANCE:
        cube_position, can_position = rng.uniform(*_OBJECT_AREA, size=(2, 2))
    cabinet_position = rng.uniform((0.66, -0.36), (0.73, -0.27))
    cube_size, obstacle_height = rng.uniform(0.016, 0.024), rng.uniform(0.06, 0.14)
    cube_pose = (
        [*(cabinet_position - [0.03, 0]), cube_size + 0.025]
        if is_cube_in_drawer
        else [*cube_position, cube_size]
    )
    set_pose("cabinet", [*cabinet_position, 0], 0.3)
    set_pose("red_cube", cube_pose, np.pi, [cube_size] * 3)
    set_pose("green_can", [*can_position, 0.03], 0)
    set_pose("tray", [*rng.uniform((0.12, 0.42), (0.25, 0.52)), 0], 0.5)
    obstacle_position = [*rng.uniform((0.45, 0.0), (0.55, 0.04)), obstacle_height]
    set_pose("obstacle", obstacle_position, 0.15, [rng.uniform(0.06, 0.14), 0.015, obstacle_height])
    return scene | {"mjcf": ElementTree.tostring(root, encoding="unicode")}


class PlainReplay(NamedTuple):
    """The final `data` of a replay, and whether it had no collision with a fixture and no fast object."""

    data: Any
    is_safe: bool

    def get_offset(self, body: str, frame: str) -> Any:
        """Return the position of `body` in the frame of the body `frame`."""
        origin = self.data.body(frame)
        return (self.data.body(body).xpos - origin.xpos) @ origin.xmat.reshape(3, 3)

    def is_above(self, body: str, frame: str, limits: Sequence[float]) -> bool:
        """Return whether `body` is above the origin of `frame`, and within `limits` along each of its
        axes.
        """
        offset = self.get_offset(body, frame)
        return bool(self.is_safe and offset[2] > 0 and (np.abs(offset) < limits).all())


def replay_actions(scene: dict[str, Any], actions: Any) -> PlainReplay:
    """Replay `actions` and the idle steps in a variation `scene` of the demo, without any groundplan code."""
    files = {name: text.encode() for name, text in scene["includes"].items()}
    model = mujoco.MjModel.from_xml_string(scene["mjcf"], files)
    data, is_safe = mujoco.MjData(model), True
    body_names = [model.body(body).name for body in model.geom_bodyid]
    is_robot = model.body_rootid[model.geom_bodyid] == model.body("link0").id
    is_fixture = np.isin(body_names, ["world", "obstacle", "cabinet", "tray"])
    forbidden = np.outer(is_robot, is_fixture) | np.equal(body_names, "obstacle")
    forbidden |= forbidden.T
    for step, action in enumerate([*actions, *[actions[-1]] * IDLE_STEP_COUNT]):
        for disturbance in scene.get("disturbances", []):
            if disturbance["step"] == step:
                data.joint(model.body(disturbance["object"]).jntadr[0]).qpos[:3] += disturbance["offset"]
        data.ctrl[:] = action
        for _ in range(_SUBSTEP_COUNT):
            mujoco.mj_step(model, data)
            is_safe = is_safe and not forbidden[tuple(data.contact.geom.T)].any()
        velocities = [data.joint(model.body(name).jntadr[0]).qvel[:3] for name in ("red_cube", "green_can")]
        is_safe = is_safe and bool(np.linalg.norm(velocities, axis=1).max() < _MAX_OBJECT_SPEED)
    return PlainReplay(data, is_safe)


def execute_once(
    fields: dict[str, Any],
    plan_path: PathPlanner,
    observe_plan: Callable[[StageModel, PlannedPath, float], None],
) -> Solution:
    """Execute the cost program of the request `fields`, or else its first template, with no retry.

    `observe_plan` receives each stage, its path from `plan_path`, and the milliseconds of CPU time that it
    took.
    """
    request = TrajectoryRequest.from_fields(fields)
    simulation = create_simulation(request)
    program: CostProgram = request.cost_program or next(simulation.propose_programs()).program

    def plan_timed_path(model: StageModel, previous: PlannedPath | None) -> PlannedPath:
        started = time.process_time()
        path = plan_path(model, previous)
        observe_plan(model, path, 1000 * (time.process_time() - started))
        return path

    problem = create_problem(request, simulation, program)
    return execute_program(problem, plan_timed_path, Deadline.from_timeout(TIMEOUT_S))


def summarize_durations(durations: Sequence[float]) -> dict[str, float]:
    """Return the count, median and maximum of `durations`."""
    return {
        "count": len(durations),
        "median": round(median(durations or [0]), 1),
        "max": round(max(durations, default=0), 1),
    }
