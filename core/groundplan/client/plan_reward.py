"""A reward function for TRL's `GRPOTrainer`."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from groundplan.client import Client

Completion = str | Sequence[Mapping[str, Any]]
"""A model's text, or the messages of a conversational dataset."""


class PlanReward:
    """Scores each completion as a plan for the task in its dataset row.

    Pass an instance as `reward_funcs`. The columns in `task_columns` are sent as the request fields of the
    same names, and other columns are ignored.
    """

    task_columns: tuple[str, ...] = (
        *("world", "scene", "domain", "problem"),
        *("goals", "ordered_goals", "must_do", "avoid", "skills"),
    )

    def __init__(self, client: Client | None = None, **shared_fields: Any) -> None:
        """Score with `client`, by default in process. `shared_fields` apply where a row has no such value."""
        self.__name__ = "plan_reward"  # TRL names the keys of the training log after it.
        self._client, self._shared_fields = client, shared_fields

    def __call__(self, completions: Sequence[Completion], **columns: Any) -> list[float]:
        """Return the reward of each of `completions`. `columns` holds one value per completion."""
        tasks: dict[str, dict[str, Any]] = {}
        indexes_by_key = defaultdict(list)
        for index in range(len(completions)):
            task = {name: columns[name][index] for name in self.task_columns if name in columns}
            tasks[key := json.dumps(task, default=id)] = task
            indexes_by_key[key].append(index)
        rewards: dict[int, float] = {}
        for key, indexes in indexes_by_key.items():
            texts = [_get_completion_text(completions[index]) for index in indexes]
            rewards.update(zip(indexes, self.score_texts(tasks[key], texts), strict=True))
        return [rewards[index] for index in range(len(completions))]

    def score_texts(self, task: Mapping[str, Any], texts: list[str]) -> list[float]:
        """Return the reward of each of `texts` for `task`, which maps `task_columns` to one row's values."""
        self._client = self._client or Client()
        fields = self._shared_fields | {name: value for name, value in task.items() if value is not None}
        # A dataset stores a scene graph more faithfully as JSON text than as nested columns.
        if isinstance(scene := fields.get("scene"), str) and scene.lstrip().startswith("{"):
            fields["scene"] = json.loads(scene)
        return [result.reward for result in self._client.rewards(plans=texts, **fields).results]


def _get_completion_text(completion: Completion) -> str:
    if isinstance(completion, str):
        return completion
    return str(completion[-1].get("content") or "") if completion else ""
