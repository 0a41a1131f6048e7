"""Counts the prompt tokens of each policy with a real tokenizer, using a scripted model."""

import asyncio
import random
from collections.abc import Sequence
from copy import deepcopy
from statistics import fmean
from typing import Any

from tokenizers import Tokenizer

from groundplan.config.schema import Config
from groundplan.episodes.memory.demonstrations import DemonstrationStep
from groundplan.episodes.policies.factory import build_policies
from groundplan.episodes.policy import PolicyInput
from groundplan.episodes.simulator import Simulator
from groundplan.hosting import Weights
from groundplan.models.wire import Choice, Completion, Query, Reply
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.trace import Trace
from groundplan.runtime.worker_pool import WorkerPool
from groundplan_services.weights import open_weights

_POLICY_TYPES = ("graph_in_graph", "react")
_LONG_EPISODE_COUNT = 4


class _ScriptedModel:
    """A model that replays `steps`, and a memory that always returns the next three actions."""

    name = "script"

    def __init__(self, steps: Sequence[DemonstrationStep]) -> None:
        self._actions = [recorded_step.action for recorded_step in steps]
        self.prompts: list[str] = []

    async def create_completion(self, query: Query, deadline: Deadline) -> Completion:
        self.prompts.append("".join(message["content"] for message in query.messages))
        return Completion([Choice(Reply(f"Action: {self._actions[len(self.prompts) - 1]}"))])

    async def score_continuations(self, *_: Any, **__: Any) -> list[float]:
        raise NotImplementedError

    async def retrieve_actions(self, policy_input: PolicyInput, context: Context) -> Sequence[str]:
        return self._actions[policy_input.step : policy_input.step + 3]


def measure_prompt_tokens(
    solved_tasks: Sequence[tuple[Simulator, list[DemonstrationStep]]], tokenizer_name: str, seed: int
) -> dict[str, Any]:
    """Return each policy's prompt tokens per step on `solved_tasks`, counted with `tokenizer_name`.

    Graph-in-Graph is also measured on random walks of ten times the length, generated from `seed`.
    """
    with open_weights(Weights(weights=tokenizer_name)) as source:
        tokenizer = Tokenizer.from_file(str(source.get_path("tokenizer.json")))

    def count_tokens(policy_type: str, steps: Sequence[DemonstrationStep]) -> list[int]:
        return [
            len(tokenizer.encode(prompt).ids) for prompt in asyncio.run(_collect_prompts(policy_type, steps))
        ]

    normal_counts = {
        policy_type: [count_tokens(policy_type, steps) for _, steps in solved_tasks]
        for policy_type in _POLICY_TYPES
    }
    long_counts = [
        count_tokens(_POLICY_TYPES[0], _generate_long_walk(*pair, seed))
        for pair in solved_tasks[:_LONG_EPISODE_COUNT]
    ]
    return {
        policy_type: _summarize_token_counts(episodes) for policy_type, episodes in normal_counts.items()
    } | {
        "graph_in_graph_by_length": {
            "usual": _summarize_token_counts(normal_counts[_POLICY_TYPES[0]][: len(long_counts)]),
            "ten_times": _summarize_token_counts(long_counts),
        }
    }


def _summarize_token_counts(episodes: Sequence[Sequence[int]]) -> dict[str, int]:
    token_counts = [count for episode in episodes for count in episode]
    return {"mean": round(fmean(token_counts)), "most": max(token_counts), "steps": len(token_counts)}


def _generate_long_walk(
    task: Simulator, steps: Sequence[DemonstrationStep], seed: int
) -> list[DemonstrationStep]:
    """Return a random walk ten times as long as `steps`. It revisits many states."""
    simulator, rng = deepcopy(task), random.Random(seed)
    walk = [steps[0]]
    while len(walk) < 10 * len(steps):
        observation, belief, action = walk[-1]
        simulator.step(action)
        observation = observation._replace(
            content=simulator.observation, valid_actions=list(simulator.valid_actions), last_action=action
        )
        walk.append(
            DemonstrationStep(
                observation,
                belief.update_state(observation, Deadline.from_timeout(60)),
                rng.choice(observation.valid_actions),
            )
        )
    return walk


async def _collect_prompts(policy_type: str, steps: Sequence[DemonstrationStep]) -> list[str]:
    model, policy_state, workers = _ScriptedModel(steps), None, WorkerPool()
    settings = {"kind": policy_type, "model": model.name, "memory": policy_type != "react", "fallback": False}
    config = Config.model_validate({"version": 1, "episodes": {"policies": {policy_type: settings}}})
    policy = build_policies(config, {model.name: model}, None, Templates(), model)[policy_type]
    for step, (observation, belief, _) in enumerate(steps):
        policy_input = PolicyInput("robotouille", "", step, observation, belief, policy_state)
        policy_state = (
            await policy.select_action(policy_input, Context(Deadline.from_timeout(60), workers, Trace()))
        ).policy_state
    return model.prompts
