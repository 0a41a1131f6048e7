"""Create the environment of a Meta-World scene without `gymnasium.make`'s cost.

`gymnasium.make("Meta-World/MT1", env_name=task, seed=seed)` compiles the task's model twice and
simulates 50 resets to draw 50 layouts, of which `reset` selects one. That takes about a second.
This module compiles each model once per process and draws the layouts with the physics disabled.
The resulting state is bit-identical, which the tests check against `gymnasium.make`.
"""

import copy
import functools
import pickle
from typing import Any

import mujoco
import numpy as np
from gymnasium.utils import seeding
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from metaworld.types import Task

TASK_NAMES: tuple[str, ...] = tuple(ALL_V3_ENVIRONMENTS)
# The number of layouts that the MT1 benchmark draws for a task.
_LAYOUT_COUNT = 50
# A compiled model holds about 20 MB of textures and meshes.
_CACHED_MODEL_COUNT = 4


def create_environment(task: str, seed: int) -> Any:
    """Return a new unwrapped environment of `task`, in its state after `reset(seed=seed)`."""
    environment = _define_environment_class(task)()
    environment.seed(seed)
    layout = {
        "env_cls": type(environment).__base__,
        "rand_vec": _draw_layout(task, seed),
        "partially_observable": False,
    }
    environment.set_task(Task(task, pickle.dumps(layout)))
    environment.reset(seed=seed)
    return environment


@functools.lru_cache(maxsize=_CACHED_MODEL_COUNT)
def _compile_model(path: str) -> Any:
    return mujoco.MjModel.from_xml_path(path)


@functools.cache
def _define_environment_class(task: str) -> Any:
    """Return a subclass of `task`'s environment that copies a cached model."""

    def initialize_simulation(environment: Any) -> tuple[Any, Any]:
        model = copy.copy(_compile_model(environment.fullpath))
        return model, mujoco.MjData(model)

    base = ALL_V3_ENVIRONMENTS[task]
    return type(base.__name__, (base,), {"_initialize_simulation": initialize_simulation})


def _create_layout_sampler(task: str) -> Any:
    """Return an environment of `task` whose `reset_model` only draws a layout."""
    sampler = _define_environment_class(task)()
    sampler._freeze_rand_vec = False
    sampler.seeded_rand_vec = True
    sampler._reset_hand = sampler.set_state = sampler._get_obs = lambda *_: None
    sampler.init_tcp = sampler.tcp_center
    return sampler


@functools.lru_cache(maxsize=1024)
def _draw_layout(task: str, seed: int) -> Any:
    """Return the vector of object and goal positions that MT1 selects for `task` and `seed`."""
    layout_index = seeding.np_random(seed)[0].choice(_LAYOUT_COUNT)
    sampler = _create_layout_sampler(task)
    # MT1 draws from numpy's legacy global generator, and each `reset` calls `reset_model` twice.
    sampler.np_random = np.random.RandomState(seed)
    for _ in range(2 * (layout_index + 1)):
        sampler.reset_model()
    return sampler._last_rand_vec
