"""Compares the text policies on one model, with and without memory, on Robotouille.

Planner fallback is off.
"""

import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import deepcopy
from itertools import repeat
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

import typer
import yaml

from groundplan import Client
from groundplan.config.options import CLIENT_TIMEOUT_S, Model, create_option
from groundplan.config.policies import PromptStyle
from groundplan.episodes.simulator import Simulator
from groundplan.errors import create_field_error, format_unknown_name
from groundplan_benchmarks.harness.episodes import EpisodeResult, run_episode
from groundplan_benchmarks.harness.servers import serve_gateway

DEFAULT_WEIGHTS = "HuggingFaceTB/SmolLM2-135M-Instruct"
_MODEL_NAME = "compared"
_KEY_VARIABLE = "GROUNDPLAN_MODEL_API_KEY"
# In units of --max-tokens, which is sized for a thought and an action. The cheapest come first.
_ANSWER_LENGTHS = {
    "saycan": None,
    "zero_shot": 0.5,
    "inner_monologue": 0.5,
    "graph_in_graph": 1,
    "code_as_policies": 1.5,
    "react": 1,
}


def run_benchmark(
    folder: Annotated[Path, typer.Argument(help="Robotouille task files. The shortest are played.")],
    tasks: Annotated[int, create_option("tasks", "How many tasks each policy plays (2).", min=1)] = 2,
    kinds: Annotated[
        list[str] | None, create_option("kind", "Only this kind of policy; may be repeated.")
    ] = None,
    only: Annotated[
        Literal["on", "off"] | None, create_option("memory", "Only with memory on, or off.")
    ] = None,
    lessons: Annotated[
        Path | None,
        create_option("lessons", "Tasks that the planner solves to fill the memory (generated ones)."),
    ] = None,
    remembered: Annotated[
        int, create_option("remembered", "How many tasks fill the memory (20).", min=1, max=500)
    ] = 20,
    weights: Annotated[
        str, create_option("weights", f"The model to host ({DEFAULT_WEIGHTS}).")
    ] = DEFAULT_WEIGHTS,
    model_url: Annotated[str | None, create_option("model_url", "Use this OpenAI base URL instead.")] = None,
    model: Model = None,
    max_tokens: Annotated[int, create_option("max_tokens", "For a thought and an action (32).", min=2)] = 32,
    history_chars: Annotated[
        int, create_option("history_chars", "The longest history (16000).", min=0)
    ] = 16_000,
    prompt: Annotated[
        PromptStyle, create_option("prompt", "`terse` for a student of the recipe cpu-policy (full).")
    ] = "full",
    concurrency: Annotated[
        int, create_option("concurrency", "How many policies play at once (1).", min=1)
    ] = 1,
    serve_config: Annotated[
        Path | None,
        create_option("serve_config", "Use the hosted models and the policy options of this serve.yaml."),
    ] = None,
) -> dict[str, Any]:
    """Report for each policy: success in percent, prompt tokens per step, and the percentage of steps whose
    output was mapped to a valid action.
    """
    from groundplan.worlds.robotouille.generating import generated_kitchens
    from groundplan.worlds.robotouille.simulator import load_kitchens

    for kind in set(kinds or ()) - _ANSWER_LENGTHS.keys():
        raise create_field_error("kind", format_unknown_name("text policy", kind, _ANSWER_LENGTHS))
    if bool(model_url) != bool(model):
        raise create_field_error("model", "--model-url and --model must be given together")
    if serve_config and (model_url or weights != DEFAULT_WEIGHTS):
        raise create_field_error("serve_config", "--serve-config excludes --weights and --model-url")
    hosted, configured_options = _read_config(serve_config) if serve_config else ([], {})
    sample = _select_shortest_tasks(load_kitchens(folder), tasks)
    candidate_tasks = load_kitchens(lessons) if lessons else generated_kitchens(remembered, 0)
    initial_observations = {str(task.observation) for task in sample}
    memory_tasks = _select_shortest_tasks(
        [task for task in candidate_tasks if str(task.observation) not in initial_observations], remembered
    )

    policies = {
        kind + "-memory" * memory: _build_policy_config(kind, memory, max_tokens, history_chars)
        | {"prompt": prompt}
        | configured_options.get(kind, {})
        for kind in kinds or _ANSWER_LENGTHS
        for memory in ([only == "on"] if only else [False, True])
    }
    # Memory is per API key, so no policy sees another policy's solution to a task.
    keys = {name: secrets.token_hex() for name in policies}
    episodes = {"policies": policies, "memory": {"folder": ".", "trajectories": remembered + tasks}}
    results: dict[str, list[EpisodeResult]] = {name: [] for name in policies}
    with ExitStack() as stack:
        document: dict[str, Any] = {"version": 1, "hosted": hosted, "episodes": episodes}
        if not serve_config:
            remote = {
                "url": model_url or stack.enter_context(_host_model(weights)),
                "model": model or _MODEL_NAME,
                "api_key_env": _KEY_VARIABLE,
                "timeout_s": CLIENT_TIMEOUT_S,
            }
            document["models"] = {_MODEL_NAME: remote}
        url = stack.enter_context(_run_gateway(document, keys.values()))
        clients = {
            n: stack.enter_context(Client(url, api_key=k, timeout=CLIENT_TIMEOUT_S)) for n, k in keys.items()
        }

        def run_policy(name: str, task: Simulator) -> None:
            for memory_task in memory_tasks if policies[name]["memory"] and not results[name] else ():
                _run_task(clients[name], memory_task, "planner")
            results[name].append(_run_task(clients[name], task, name))
            summary = _summarize_results(results[name])
            del summary["lost"]
            typer.echo(f"{name}, up to {task.name}: {summary}", err=True)

        executor = ThreadPoolExecutor(concurrency)
        stack.callback(executor.shutdown, wait=False, cancel_futures=True)
        for task in sample:
            list(executor.map(run_policy, policies, repeat(task)))
    summaries = {name: _summarize_results(policy_results) for name, policy_results in results.items()}
    return {
        "model": str(serve_config or model or weights),
        "tasks": [task.name for task in sample],
        "policies": summaries,
    }


def _read_config(path: Path) -> tuple[list[dict[str, Any]], dict[str, dict[str, Any]]]:
    """Return the hosted models of the config file `path`, and its options for each kind of text policy.

    A kind that the file does not declare gets the model and the prompt style of its first text policy.
    """
    from groundplan.config.profiles import load_effective_config
    from groundplan.config.settings import Settings
    from groundplan.worlds.registry import WORLDS

    settings = Settings(config=path.absolute(), profile="embedded", model_url=None, model=None)
    config = load_effective_config(settings, WORLDS).config
    policies = [
        policy
        for policy in config.episodes.policies.values()
        if policy.model and set(policy.model) <= config.hosted_by_name.keys()
    ]
    if not policies:
        raise create_field_error("serve_config", f"{path} has no text policy with a hosted model")
    declared: dict[str, dict[str, Any]] = {
        policy.kind: policy.model_dump(exclude_unset=True, exclude={"memory", "fallback"})
        for policy in reversed(policies)
    }
    default_options = policies[0].model_dump(include={"model", "prompt"})
    hosted = [model.model_dump(mode="json", exclude_unset=True) for model in config.hosted]
    return hosted, {kind: declared.get(kind, default_options) for kind in _ANSWER_LENGTHS}


def _host_model(weights: str) -> AbstractContextManager[str]:
    from groundplan.hosting import HostedModel
    from groundplan_services.local import hosting

    return hosting([HostedModel(name=_MODEL_NAME, weights=weights)])


@contextmanager
def _run_gateway(document: dict[str, Any], keys: Iterable[str]) -> Iterator[str]:
    variables = {
        "GROUNDPLAN_API_KEYS": ",".join(keys),
        "GROUNDPLAN_DEADLINE_S": str(CLIENT_TIMEOUT_S),
        _KEY_VARIABLE: os.environ.get(_KEY_VARIABLE, ""),
    }
    with TemporaryDirectory() as directory:
        config = Path(directory, "config.yaml")
        config.write_text(yaml.safe_dump(document))
        with serve_gateway("--config", str(config), variables=variables) as url:
            yield url


def _select_shortest_tasks(tasks: Sequence[Simulator], count: int) -> list[Simulator]:
    """Return the `count` shortest of `tasks`. Kitchens that are identical for different seeds count once."""
    ordered = sorted(tasks, key=lambda task: (task.step_limit, len(task.observation), task.name))
    distinct: dict[str, Simulator] = {}
    for task in ordered:
        distinct.setdefault(str(task.observation), task)
    return list(distinct.values())[:count]


def _build_policy_config(
    policy_type: str, memory: bool, max_tokens: int, history_chars: int
) -> dict[str, Any]:
    policy: dict[str, Any] = {"kind": policy_type, "model": _MODEL_NAME, "memory": memory, "fallback": False}
    if length := _ANSWER_LENGTHS[policy_type]:
        policy["max_tokens"] = round(max_tokens * length)
    if policy_type == "code_as_policies":
        return policy | {"retries": 0, "depth": 1}
    return policy if policy_type == "graph_in_graph" else policy | {"history_chars": history_chars}


def _run_task(client: Client, task: Simulator, policy: str) -> EpisodeResult:
    return run_episode(client, deepcopy(task), policy, failures=0, limit_factor=1, rng=Random(0))


def _summarize_results(results: list[EpisodeResult]) -> dict[str, Any]:
    traces = [answer.trace for result in results for answer in result.responses]

    def compute_step_percentage(outcome: str) -> float:
        return round(100 * fmean([any(e.outcome == outcome for e in trace) for trace in traces] or [0]), 1)

    return {
        "success": round(100 * fmean(result.is_won for result in results), 1),
        "lost": [result.name for result in results if not result.is_won],
        "steps": len(traces),
        "prompt_tokens_per_step": round(fmean([sum(e.prompt_tokens for e in t) for t in traces] or [0])),
        "mapped": compute_step_percentage("mapped"),
        "recalled": compute_step_percentage("recalled"),
        "seconds": round(sum(sum(result.step_seconds) for result in results)),
        "errors": {result.name: str(result.error) for result in results if result.error},
    }
