"""Trains a policy on one reward with PPO, and validates it by the task's success flag."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize

from groundplan.api.cost_programs import MAX_STAGE_STEPS, CostTerm
from groundplan.control.policies import ControlPolicy, PolicyMetadata
from groundplan.io.atomic_writes import write_atomically
from groundplan_training.eureka.environment import RewardEnvironment
from groundplan_training.eureka.recipe import EurekaRecipe
from groundplan_training.eureka.reflection import Candidate, Trial
from groundplan_training.eureka.rewards import CompiledReward, build_program
from groundplan_training.eureka.scenes import Scene, SceneBatch, create_scene

_SPLITS = ("training", "validation", "test")
_SPLIT_SIZE = 2**30
_ACTOR_LAYERS = ("mlp_extractor.policy_net.0", "mlp_extractor.policy_net.2", "action_net")
_MINIBATCH_COUNT = 4
_EPOCH_COUNT = 5
_GAE_LAMBDA = 0.8
_INITIAL_LOG_STD = -0.7
# A served policy may take this many times the length of a training episode.
_STEP_LIMIT_FACTOR = 2


def draw_scene_seeds(seed: int, split: Literal["training", "validation", "test"], count: int) -> list[int]:
    """Return `count` consecutive scene seeds for the recipe's `seed`. Each `split` has its own range."""
    start = _SPLITS.index(split) * _SPLIT_SIZE + int(np.random.default_rng(seed).integers(_SPLIT_SIZE // 2))
    return list(range(start, start + count))


class PolicyLearner:
    """Trains policies for the task of `recipe`. A checkpoint is a safetensors file of actor and critic."""

    def __init__(self, recipe: EurekaRecipe) -> None:
        self._recipe = recipe
        self.batch = SceneBatch(recipe.task, recipe.learner.action_repeat)

    def train_candidate(
        self, candidate: Candidate, parent_path: Path | None, path: Path, iteration_count: int, seed: int
    ) -> Trial:
        """Train on `candidate` for `iteration_count` iterations with `seed`, and save a checkpoint at `path`.

        Training starts from the checkpoint at `parent_path`, if any. A candidate without costs is the sparse
        reward. Returns the results, or raises ExpressionError if the reward cannot be evaluated.
        """
        settings = self._recipe.learner
        reward = CompiledReward(candidate.costs, self.batch.example_values) if candidate.costs else None
        environment = RewardEnvironment(self.batch, self._training_scenes, reward, settings, seed)
        algorithm = PPO(
            "MlpPolicy",
            # Normalized returns let one critic continue across rewards of different scales.
            VecNormalize(environment, norm_obs=False, gamma=settings.discount),
            learning_rate=settings.learning_rate,
            n_steps=settings.episode_steps,
            batch_size=max(2, -(-settings.iteration_steps // _MINIBATCH_COUNT)),
            n_epochs=_EPOCH_COUNT,
            gamma=settings.discount,
            gae_lambda=_GAE_LAMBDA,
            policy_kwargs={"net_arch": [settings.width] * 2, "log_std_init": _INITIAL_LOG_STD},
            seed=seed,
            device="cpu",
        )
        algorithm.set_logger(Logger(None, []))  # The default logger creates a temporary directory.
        if parent_path:
            algorithm.policy.load_state_dict(load_file(parent_path))
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)  # More threads slow down a network of this size.
        try:
            algorithm.learn(iteration_count * settings.iteration_steps)
        finally:
            torch.set_num_threads(thread_count)
        with write_atomically(path) as temporary_path:
            save_file({k: v.contiguous() for k, v in algorithm.policy.state_dict().items()}, temporary_path)
        success, goal_distance = self._validate_policy(self.export_policy(path, candidate.costs))
        return Trial(
            **dict(candidate),
            success=success,
            goal_distance=goal_distance,
            success_curve=environment.success_curve,
            component_curves=environment.component_curves,
        )

    def export_policy(self, checkpoint_path: Path, costs: Sequence[CostTerm]) -> ControlPolicy:
        """Return the actor in the checkpoint at `checkpoint_path`, which was trained on `costs`."""
        settings, tensors = self._recipe.learner, load_file(checkpoint_path)
        max_steps = min(MAX_STAGE_STEPS, _STEP_LIMIT_FACTOR * settings.episode_steps * settings.action_repeat)
        metadata = PolicyMetadata(
            task=self._recipe.task,
            action_repeat=settings.action_repeat,
            speed=settings.speed,
            cost_program=build_program(costs, max_steps),
        )
        layers = [
            torch.column_stack([tensors[f"{name}.weight"], tensors[f"{name}.bias"]]).double().numpy()
            for name in _ACTOR_LAYERS
        ]
        return ControlPolicy(metadata, layers)

    def _validate_policy(self, policy: ControlPolicy) -> tuple[float, float]:
        values = previous_values = self.batch.reset(self._validation_scenes)
        for _ in range(self._recipe.learner.episode_steps):
            values, previous_values = self.batch.step(policy.compute_action(values, previous_values)), values
        distances = np.linalg.norm(values["object"] - values["goal"], axis=-1)
        return float(self.batch.get_success_flags().mean()), float(distances.mean())

    @cached_property
    def _training_scenes(self) -> list[Scene]:
        seeds = draw_scene_seeds(self._recipe.seed, "training", self._recipe.learner.scenes)
        return [create_scene(self._recipe.task, seed) for seed in seeds]

    @cached_property
    def _validation_scenes(self) -> list[Scene]:
        seeds = draw_scene_seeds(self._recipe.seed, "validation", self._recipe.search.validation_scenes)
        return [create_scene(self._recipe.task, seed) for seed in seeds]
