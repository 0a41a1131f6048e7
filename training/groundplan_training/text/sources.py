"""Loads the tasks of a recipe's sources and decides which are held out."""

import asyncio
import json
import math
from collections.abc import Iterator
from itertools import islice
from random import Random
from typing import cast

from groundplan.eai.scoring import benchmark_prompts
from groundplan.eai.wheel import REQUIREMENT
from groundplan.io.disk_cache import compute_digest, load_or_compute
from groundplan.pipeline.tasks import TransitionsTask
from groundplan_training.common.progress import track_progress
from groundplan_training.text.generators import generate_goals_tasks, generate_tasks, parse_benchmark_prompt
from groundplan_training.text.recipe import RouteSection, Source
from groundplan_training.text.task_files import load_task_file
from groundplan_training.text.training_context import TaskItem, TrainingContext

MODULE_ABBREVIATIONS = {"goals": "gi", "subgoals": "sd", "actions": "as", "transitions": "tm"}


class TaskSources:
    """The tasks of every source in the recipe of `training_context`, loaded on construction."""

    def __init__(self, training_context: TrainingContext) -> None:
        self._training_context = training_context
        self._items_by_source: dict[tuple[str, str], list[TaskItem]] = {}
        # Sources that differ only in `count` share their first tasks, so only the largest is loaded.
        for source in sorted(training_context.recipe.sources, key=lambda source: -(source.count or math.inf)):
            if (key := (source.route, source.tasks)) not in self._items_by_source:
                first = islice(self._load_items(source), source.count)
                self._items_by_source[key] = list(
                    track_progress(first, f"Tasks for {source.route}", source.count)
                )

    def get_items(self, source: Source) -> list[TaskItem]:
        """Return the tasks of `source`, limited to `source.count`."""
        return self._items_by_source[source.route, source.tasks][: source.count]

    def get_split_key(self, item: TaskItem) -> str:
        """Return the key that `item` shares with all tasks that are held out together with it."""
        is_split_by_title = self._training_context.recipe.split_by == "title"
        return item.task.title.lower() if is_split_by_title and item.task.title else item.split_key

    def is_held_out(self, item: TaskItem) -> bool:
        """Return whether `item` is excluded from training.

        The result depends only on its world and split key, and on the recipe's `seed` and `held_out`.
        """
        recipe = self._training_context.recipe
        return (
            Random(f"{recipe.seed}/{item.task.world}/{self.get_split_key(item)}").random() < recipe.held_out
        )

    def load_benchmark_items(self, route: RouteSection) -> Iterator[TaskItem]:
        """Yield the benchmark's public tasks for `route`, in hash order, so that any prefix is an unbiased
        sample.
        """

        def encode_prompts() -> bytes:
            return json.dumps(benchmark_prompts(MODULE_ABBREVIATIONS[route.module], route.world)).encode()

        prompts = json.loads(
            load_or_compute(f"public-prompts-{compute_digest([REQUIREMENT, route.route])}", encode_prompts)
        )
        for identifier in sorted(prompts, key=compute_digest):
            if task := parse_benchmark_prompt(
                self._training_context.adapters[route.world], prompts[identifier]
            ):
                yield TaskItem(identifier, task)

    def _load_items(self, source: Source) -> Iterator[TaskItem]:
        adapter, recipe = self._training_context.adapters[source.world], self._training_context.recipe
        if source.tasks == "generated" and source.module == "goals":
            return generate_goals_tasks(adapter, self._training_context.wheel, recipe.seed)
        if source.tasks == "generated":
            return (
                TaskItem(*named)
                for named in generate_tasks(
                    self._training_context.worlds[source.world],
                    source.module,
                    self._training_context.wheel,
                    recipe.seed,
                )
            )
        items = (
            iter(asyncio.run(load_task_file(self._training_context, source)))
            if source.is_file
            else self.load_benchmark_items(source)
        )
        if not (recipe.per_action and source.module == "transitions"):
            return items
        if not source.is_file and adapter.operators:
            return (
                TaskItem(name, TransitionsTask(adapter.world, (name,))) for name in adapter.operators.by_name
            )
        items_by_action = {
            name: item._replace(name=name, task=TransitionsTask(adapter.world, (name,)))
            for item in items
            for name in cast(TransitionsTask, item.task).actions
        }
        return iter(items_by_action.values())
