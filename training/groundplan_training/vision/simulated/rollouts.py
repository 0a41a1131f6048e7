"""Runs a task's scripted expert and converts the simulator's state to a recording."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from random import Random
from typing import Any, NamedTuple

import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE as ENVIRONMENTS
from metaworld.policies import ENV_POLICY_MAP
from numpy.typing import NDArray

from groundplan.errors import Unavailable
from groundplan_training.vision.recording import Recording, Step, View, VisibleObject
from groundplan_training.vision.simulated.renderer import (
    RGBA_BY_COLOUR,
    Block,
    SimulationRenderer,
    sample_distractor_blocks,
)
from groundplan_training.vision.simulated.tasks import METAWORLD_TASKS

_ATTEMPTS_PER_EPISODE = 20
_MAX_FRAMES, _TRAILING_FRAMES, _RANDOM_START_FRAMES, _MIN_STEP_FRAMES = 200, 8, 20, 5
_CONTACT_DISPLACEMENT_M, _OVERHEAD_M, _DESCENT_M = 0.008, 0.08, 0.02
_MIN_VISIBLE_FRACTION = 1 / 1500  # of the frame
_DIRECTIONS = (("left", "right"), ("back", "forward"), ("down", "up"))


class _Trajectory(NamedTuple):
    """Simulator state, one row per frame."""

    joints: NDArray[np.float64]
    markers: NDArray[np.float64]
    hand: NDArray[np.float64]
    opening: NDArray[np.float64]
    handle: NDArray[np.float64]


def generate_rollouts(name: str, episode_count: int, size: int, seed: int) -> Iterator[Recording]:
    """Yield `episode_count` recordings of the Meta-World task `name`, with frames of `size` pixels,
    determined by `seed`.

    Episodes in which the expert fails, or a step is too short, are skipped.
    Raises Unavailable if nearly all are.
    """
    attempt_count, recording_count = _ATTEMPTS_PER_EPISODE * (episode_count + 5), 0
    with closing(simulator := _TaskSimulator(name, size)):
        attempts = (simulator.record_episode(f"{name}/{seed}/{number}") for number in range(attempt_count))
        for recording in islice(filter(None, attempts), episode_count):
            recording_count += 1
            yield recording
    if recording_count < episode_count:
        raise Unavailable(
            f"the expert of {name!r} gave {recording_count} usable episodes in {attempt_count} attempts; "
            f"{episode_count} are required"
        )


class _TaskSimulator:
    def __init__(self, name: str, size: int) -> None:
        self._task = METAWORLD_TASKS[name]
        environment: Any = ENVIRONMENTS[f"{name}-v3-goal-observable"]
        expert: Any = ENV_POLICY_MAP[f"{name}-v3"]
        self._env, self._expert = environment(seed=0), expert()
        self._env._freeze_rand_vec, self._env.seeded_rand_vec = False, True  # a new layout at each reset
        model = self._env.model
        self._renderer = SimulationRenderer(model, size)
        self._gripper_bodies = [
            model.body(part).id for part in ("leftclaw", "rightclaw", "leftpad", "rightpad")
        ]
        self._object_bodies = np.flatnonzero(model.body_rootid == model.body_rootid[-1])

    def close(self) -> None:
        """Release the renderer."""
        self._renderer.close()

    def record_episode(self, name: str) -> Recording | None:
        """Return the recording of an episode seeded by `name`, or None if the expert fails or a step is too
        short.
        """
        rng = Random(name)
        if not (trajectory := self._run_expert(rng)):
            return None
        done_at = len(trajectory.hand) - _TRAILING_FRAMES - 1
        contact = int(
            np.argmax(
                np.linalg.norm(trajectory.handle - trajectory.handle[0], axis=1) > _CONTACT_DISPLACEMENT_M
            )
        )
        overhead = _find_descent_start(trajectory.hand[: contact + 1])
        if min(np.diff([0, overhead, contact, done_at])) < _MIN_STEP_FRAMES:
            return None
        steps = [Step(*step) for step in zip(self._task.steps, (0, overhead, contact), strict=True)]
        colour = rng.choice(list(RGBA_BY_COLOUR)) if self._task.is_movable else None
        load_views = partial(self._render_views, trajectory, sample_distractor_blocks(rng), colour)
        return Recording(
            name,
            self._task.task,
            len(trajectory.hand),
            steps,
            done_at,
            load_views,
            trajectory.hand,
            trajectory.opening,
            _DIRECTIONS,
            "simulator",
        )

    def _run_expert(self, rng: Random) -> _Trajectory | None:
        env = self._env
        env.seed(rng.getrandbits(31))
        observation, _ = env.reset()
        # Randomize the start position, or the task alone would determine the direction of motion.
        start_action = np.array([rng.uniform(-1, 1), rng.uniform(-0.4, 0.6), rng.uniform(0, 0.6), -1])
        for _ in range(_RANDOM_START_FRAMES):
            observation = env.step(start_action)[0]
        rows, ends_at = [], None
        for frame in range(_MAX_FRAMES):
            with warnings.catch_warnings(action="ignore"):  # Experts warn that their actions are clipped.
                observation, *_, info = env.step(self._expert.get_action(observation.copy()))
            rows.append(
                (
                    env.data.qpos.copy(),
                    env.data.site_xpos.copy(),
                    env.tcp_center,
                    observation[3],
                    observation[4:7],
                )
            )
            ends_at = ends_at or (frame + _TRAILING_FRAMES if info["success"] else None)
            if frame == ends_at:
                return _Trajectory(*map(np.array, zip(*rows, strict=True)))
        return None

    def _render_views(
        self, trajectory: _Trajectory, blocks: list[Block], colour: str | None, frames: Sequence[int]
    ) -> list[View]:
        if colour:
            geom = self._env.model.geom("objGeom")
            geom.matid, geom.rgba = -1, RGBA_BY_COLOUR[colour]
        return [self._render_view(trajectory, frame, blocks, colour) for frame in frames]

    def _render_view(
        self, trajectory: _Trajectory, frame: int, blocks: list[Block], colour: str | None
    ) -> View:
        task, data = self._task, self._env.data
        data.qpos = trajectory.joints[frame]
        mujoco.mj_forward(self._env.model, data)
        data.site_xpos = trajectory.markers[frame]
        rendered = self._renderer.render_frame(data, blocks)

        moved = np.linalg.norm(trajectory.handle - trajectory.handle[0], axis=1)
        travelled, handle = moved[frame] / moved.max(), self._renderer.project_point(trajectory.handle[frame])
        target = VisibleObject(
            task.object_name,
            task.object_name,
            np.isin(rendered.bodies, self._object_bodies),
            colour,
            {}
            if task.ends_open is None
            else _classify_open_state(travelled if task.ends_open else 1 - travelled, 0.05, 0.5),
            handle if 0 < min(handle) <= max(handle) < 1 else None,
            float(np.linalg.norm(trajectory.hand[frame] - trajectory.handle[frame])),
        )
        objects = [
            target,
            VisibleObject(
                "gripper",
                "gripper",
                np.isin(rendered.bodies, self._gripper_bodies),
                None,
                _classify_open_state(trajectory.opening[frame], 0.65, 0.9),
            ),
            *(
                VisibleObject(f"{block.colour} block", "block", mask)
                for block, mask in zip(blocks, rendered.blocks, strict=True)
            ),
        ]
        visible = [
            scene_object for scene_object in objects if scene_object.mask.mean() >= _MIN_VISIBLE_FRACTION
        ]
        categories = dict.fromkeys(["block", *(other.object_name for other in METAWORLD_TASKS.values())])
        absent = [
            category
            for category in categories
            if all(scene_object.category != category for scene_object in objects)
        ]
        return View(rendered.pixels, rendered.depth, visible, absent, "simulator")


def _find_descent_start(approach: NDArray[np.float64]) -> int:
    """Return the first frame by which the end effector is above the contact point and has left its maximum
    height for the last time.
    """
    horizontal_distance, height = np.linalg.norm((approach - approach[-1])[:, :2], axis=1), approach[:, 2]
    return int(
        max(
            np.argmax(horizontal_distance < _OVERHEAD_M),
            np.flatnonzero(height > height.max() - _DESCENT_M)[-1],
        )
    )


def _classify_open_state(fraction: float, closed_below: float, open_above: float) -> dict[str, bool]:
    return {} if closed_below < fraction < open_above else {"open": bool(fraction >= open_above)}
