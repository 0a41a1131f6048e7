"""The vector environment that PPO trains in."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from groundplan.control.expressions import Array, Values
from groundplan.control.policies import ACTION_SIZE, compute_features, scale_actions
from groundplan_training.eureka.recipe import Learner
from groundplan_training.eureka.rewards import CompiledReward
from groundplan_training.eureka.scenes import Scene, SceneBatch


class RewardEnvironment(VecEnv):
    """Episodes of equal length in `batch`, each in one of `scenes`, which `seed` selects.

    The reward of a step is the decrease of the costs of `reward`, or the success flag if that is None.
    Each curve gains one point, a mean over the batch, whenever the episodes end.
    """

    def __init__(
        self,
        batch: SceneBatch,
        scenes: Sequence[Scene],
        reward: CompiledReward | None,
        learner: Learner,
        seed: int,
    ) -> None:
        self._batch, self._scenes, self._reward, self._learner = batch, scenes, reward, learner
        self._rng = np.random.default_rng(seed)
        self.success_curve: list[float] = []
        """The fraction of the episodes that ended in success."""
        self.component_curves: dict[str, list[float]] = defaultdict(list)
        """The final value of each weighted component."""
        feature_shape = compute_features(batch.example_values, batch.example_values).shape
        super().__init__(learner.episodes, Box(-np.inf, np.inf, feature_shape), Box(-1, 1, (ACTION_SIZE,)))

    def reset(self) -> Array:
        """Start new episodes, and return their observations."""
        indices = self._rng.integers(len(self._scenes), size=self.num_envs)
        self._values = self._batch.reset([self._scenes[index] for index in indices])
        self._components = self._compute_components(self._values)
        self._step_count = 0
        return compute_features(self._values, self._values)

    def step_async(self, actions: Array) -> None:
        """Store `actions` for `step_wait`."""
        self._actions = scale_actions(actions, self._learner.speed)

    def step_wait(self) -> VecEnvStepReturn:
        """Apply the stored actions, and return the observations, rewards, episode ends and empty infos."""
        values = self._batch.step(self._actions)
        observations, components = compute_features(values, self._values), self._compute_components(values)
        if self._reward:
            rewards = np.sum([self._components[name] - cost for name, cost in components.items()], axis=0)
        else:
            rewards = self._batch.get_success_flags().astype(float)
        self._values, self._components = values, components
        self._step_count += 1
        if is_done := self._step_count == self._learner.episode_steps:
            self.success_curve.append(float(self._batch.get_success_flags().mean()))
            for name, cost in components.items():
                self.component_curves[name].append(float(cost.mean()))
            observations = self.reset()
        return observations, rewards, np.full(self.num_envs, is_done), [{} for _ in range(self.num_envs)]

    def close(self) -> None:
        """Do nothing, because the caller owns the batch."""

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """Return None for each of `indices`. The base class reads `render_mode` through this method."""
        return [None for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Raise NotImplementedError, because an episode has no environment object."""
        raise NotImplementedError

    def env_method(self, method_name: str, *arguments: Any, indices: Any = None, **keywords: Any) -> Any:
        """Raise NotImplementedError, because an episode has no environment object."""
        raise NotImplementedError

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        """Return False for each of `indices`."""
        return [False for _ in self._get_indices(indices)]

    def _compute_components(self, values: Values) -> dict[str, Array]:
        return self._reward.compute_components(values) if self._reward else {}
