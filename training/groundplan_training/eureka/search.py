"""Eureka's loop: propose rewards, train on each, select by success, and reflect.

Every proposal and trial is journaled, so an interrupted search repeats only the candidate in progress.
"""

import asyncio
from pathlib import Path
from random import Random
from typing import Any

from groundplan.control.expressions import ExpressionError
from groundplan_training.common.journal import Journal
from groundplan_training.common.progress import track_progress
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.eureka.learner import PolicyLearner
from groundplan_training.eureka.mutation import mutate_reward
from groundplan_training.eureka.proposals import request_rewards
from groundplan_training.eureka.recipe import EurekaRecipe
from groundplan_training.eureka.reflection import Candidate, Trial

_SPARSE_KEY = "sparse"


class RewardSearch:
    """The search of the recipe in `run_paths`. The key of a trial is `GENERATION-CANDIDATE`, from `1-1`."""

    def __init__(self, run_paths: RunPaths[EurekaRecipe], learner: PolicyLearner) -> None:
        self._run_paths, self._recipe, self._learner = run_paths, run_paths.recipe, learner
        self._proposals = Journal(run_paths.training_directory / "proposals.jsonl", list[dict[str, Any]])
        self._trials = Journal(run_paths.training_directory / "trials.jsonl", dict[str, Any])

    def run_generations(self) -> dict[str, Trial]:
        """Run or resume every generation, and return the trials by key, in order."""
        trials: dict[str, Trial] = {}
        parent_key = None
        for generation in track_progress(range(1, self._recipe.search.generations + 1), "Generations"):
            parent = trials[parent_key] if parent_key else None
            keys = []
            for number, candidate in enumerate(self._propose_candidates(generation, parent), start=1):
                keys.append(key := f"{generation}-{number}")
                trials[key] = self._run_trial(key, candidate, parent_key, self._recipe.learner.iterations)
            if not trials[best_key := max(keys, key=lambda key: trials[key].fitness)].error:
                parent_key = best_key
        return trials

    def train_sparse_baseline(self, iteration_count: int) -> tuple[Trial, Path]:
        """Return the trial and the checkpoint path of `iteration_count` iterations on the success flag."""
        trial = self._run_trial(_SPARSE_KEY, Candidate(origin="the success flag"), None, iteration_count)
        return trial, self.get_checkpoint_path(_SPARSE_KEY)

    def get_checkpoint_path(self, key: str) -> Path:
        """Return the path of the checkpoint of the trial `key`."""
        return self._run_paths.training_directory / "checkpoints" / f"{key}.safetensors"

    def _propose_candidates(self, generation: int, parent: Trial | None) -> list[Candidate]:
        """Return the reward of `parent`, if any, and new ones. A mutation replaces each invalid proposal."""
        if str(generation) not in self._proposals.entries:
            candidates = [Candidate(origin="unchanged", costs=parent.costs)] if parent else []
            count, batch = self._recipe.search.candidates, self._learner.batch
            candidates += asyncio.run(
                request_rewards(self._run_paths, batch, generation, parent, count - len(candidates))
            )
            missing_count = count - sum(not candidate.error for candidate in candidates)
            rng = Random(f"{self._recipe.seed}/{generation}")
            candidates += mutate_reward(parent, batch.example_values, missing_count, rng)
            self._proposals.add(str(generation), [candidate.model_dump() for candidate in candidates])
        return list(map(Candidate.model_validate, self._proposals.entries[str(generation)]))

    def _run_trial(
        self, key: str, candidate: Candidate, parent_key: str | None, iteration_count: int
    ) -> Trial:
        if candidate.error:
            return Trial(**dict(candidate))
        if key not in self._trials.entries:
            parent_path = self.get_checkpoint_path(parent_key) if parent_key else None
            seed = Random(f"{self._recipe.seed}/{key}").getrandbits(31)
            try:
                trial = self._learner.train_candidate(
                    candidate, parent_path, self.get_checkpoint_path(key), iteration_count, seed
                )
            except ExpressionError as error:
                trial = Trial(origin=candidate.origin, costs=candidate.costs, error=error.detail)
            self._trials.add(key, trial.model_dump())
        return Trial.model_validate(self._trials.entries[key])
