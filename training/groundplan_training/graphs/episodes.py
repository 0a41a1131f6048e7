"""Planner demonstrations, in four splits that share no task."""

import random
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from groundplan.episodes.graphs.action_transfer import DecisionPoint
from groundplan.episodes.graphs.scene import SceneGraph, build_scene_graph
from groundplan.episodes.memory.demonstrations import DemonstrationStep, record_demonstration
from groundplan.episodes.simulator import Simulator
from groundplan.errors import create_field_error
from groundplan.io.disk_cache import compute_digest
from groundplan.worlds.robotouille.generating import generated_kitchens
from groundplan.worlds.robotouille.simulator import load_kitchens
from groundplan_training.common.journal import Journal
from groundplan_training.common.progress import track_progress
from groundplan_training.graphs.recipe import GENERATED, GraphRecipe


class DemonstrationState(NamedTuple):
    """One state of a demonstration, with the action that the planner took in it."""

    graph: SceneGraph
    observation: str
    valid_actions: Sequence[str]
    action: str

    @classmethod
    def from_step(cls, step: DemonstrationStep) -> "DemonstrationState":
        """Return the state for the demonstration step `step`."""
        observation, belief, action = step
        graph = build_scene_graph(belief.facts, belief.goal_text)
        return cls(graph, str(observation.content), observation.valid_actions, action)

    def to_retrieval_context(self) -> DecisionPoint:
        """Return the graph and the valid actions, in the form that retrieval takes."""
        return DecisionPoint(self.graph, self.valid_actions)


class Episode(NamedTuple):
    """A task and the states of the planner's solution."""

    task: Simulator
    states: Sequence[DemonstrationState]

    @property
    def actions(self) -> list[str]:
        """The action taken in each state."""
        return [state.action for state in self.states]


class EpisodeSplits(NamedTuple):
    """Episodes for training, validation, the test's retrieval bank and the test's queries.

    The field names are keys of report.json.
    """

    training: list[Episode]
    validation: list[Episode]
    bank: list[Episode]
    test: list[Episode]


def compute_task_id(task: Simulator) -> str:
    """Return a digest of the goal and the observation of `task`."""
    return compute_digest([task.goal, task.observation])


def build_episode_splits(recipe: GraphRecipe, journal: Journal[list[str]]) -> EpisodeSplits:
    """Sample the tasks of `recipe`, solve them with the planner, and return the splits. `journal` caches the
    plans.

    Raises:
        InvalidRequest: A split has too few distinct solved tasks.
    """
    training_counts, test_counts = (
        [recipe.episodes, recipe.validation],
        [recipe.test.bank, recipe.test.episodes],
    )
    if (source := recipe.test.tasks or recipe.tasks) == recipe.tasks != GENERATED:
        groups = _sample_task_groups(source, training_counts + test_counts, recipe.seed)
    else:
        groups = _sample_task_groups(source, test_counts, recipe.seed + 1)
        held_out = [compute_task_id(task) for group in groups for task in group]
        groups = _sample_task_groups(recipe.tasks, training_counts, recipe.seed, held_out) + groups
    splits = []
    for name, tasks in zip(EpisodeSplits._fields, groups, strict=True):
        episodes = (
            _run_demonstration(task, journal) for task in track_progress(tasks, f"Playing the {name} set")
        )
        splits.append([episode for episode in episodes if len(episode.states) > 1])
        if len(splits[-1]) < (2 if name == "training" else 1):
            raise create_field_error(
                "tasks", f"too few distinct tasks solved by the planner remain for the {name} set"
            )
    return EpisodeSplits(*splits)


def _sample_task_groups(
    source: str, counts: Sequence[int], seed: int, excluded_ids: Sequence[str] = ()
) -> list[list[Simulator]]:
    """Return one group of tasks per entry of `counts`.

    If there are too few tasks, all groups shrink proportionally.
    """
    candidates = generated_kitchens(sum(counts), seed) if source == GENERATED else load_kitchens(Path(source))
    distinct: dict[str, Simulator] = {compute_task_id(task): task for task in candidates}
    tasks = [distinct[key] for key in sorted(distinct.keys() - set(excluded_ids))]
    random.Random(seed).shuffle(tasks)
    scale = min(1, len(tasks) / sum(counts))
    ends = [round(scale * sum(counts[:index])) for index in range(len(counts) + 1)]
    return [tasks[start:end] for start, end in pairwise(ends)]


def _run_demonstration(task: Simulator, journal: Journal[list[str]]) -> Episode:
    steps = record_demonstration(task, journal.entries.get(key := compute_task_id(task), ()))
    if key not in journal.entries:
        journal.add(key, [step.action for step in steps])
    return Episode(task, [DemonstrationState.from_step(step) for step in steps])
