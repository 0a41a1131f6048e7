"""Sends the public prompts through the service to students on Ray Serve, and scores their answers."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from random import Random
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psutil
from tokenizers import Tokenizer

from groundplan.config.schema import Config, ModelStep, Route
from groundplan.config.settings import Settings
from groundplan.eai.bddl import open_bddl
from groundplan.eai.behavior.simulator import Simulator
from groundplan.eai.scoring import benchmark_prompts, score_file
from groundplan.eai.wheel import open_wheel
from groundplan.errors import GroundplanError, create_field_error, format_unknown_name
from groundplan.hosting import HostedModel
from groundplan.io.disk_cache import compute_digest
from groundplan.runtime.resources import load_resources
from groundplan.service import Service
from groundplan.worlds.behavior.activity import Activity
from groundplan.worlds.behavior.eai.activities import load_public_activities, perturb_activity
from groundplan.worlds.behavior.generator import generate_activity
from groundplan_services.local import hosting
from groundplan_services.weights import fetch_weights
from groundplan_training.common.local_model import EVALUATION_CONCURRENCY
from groundplan_training.common.progress import run_concurrently
from groundplan_training.common.recipe_files import read_run_file
from groundplan_training.common.serving import load_config_file
from groundplan_training.text.dataset import read_dataset
from groundplan_training.text.generators import parse_benchmark_prompt
from groundplan_training.text.recipe import VERIFIABLE_MODULES
from groundplan_training.text.run_paths import TextRunPaths, open_text_run
from groundplan_training.text.serving import build_model_only_route
from groundplan_training.text.sources import MODULE_ABBREVIATIONS
from groundplan_training.text.training_context import TrainingContext

_DEADLINE_S = 600
_TOKEN_FIELDS = ("prompt_tokens", "completion_tokens")


class _Test(NamedTuple):
    """The `prompts` that `step` answers. `simulator` scores them unless they are public ones.

    `is_seen` says whether the student was trained on a label of theirs, or is None if that is not recorded.
    """

    name: str
    step: ModelStep
    is_seen: bool | None
    prompts: Mapping[str, str]
    simulator: Simulator | None = None


def score_students(
    directory: Path, routes: Collection[str], sample_size: int | None = None
) -> dict[str, Any]:
    """Return the start-up cost of the students in `directory` on `routes` (if empty, all), and their scores
    on up to `sample_size` tasks per test. The answers are saved in the subdirectory `answers`.

    Raises:
        InvalidRequest: One of `routes` has no student, or a student has no run directory.
    """
    config = load_config_file(directory / "serve.yaml")
    steps = _select_model_steps(config, routes)
    is_single_run = (directory / "recipe.json").exists()
    runs = {
        route: open_text_run(directory if is_single_run else directory / step.model[0])
        for route, step in steps.items()
    }
    used_names = {name for step in steps.values() for name in step.model_names}
    hosted = [model for model in config.hosted if used_names.intersection(model.served_names)]
    tests_by_route = {
        route: list(_iter_tests(route, steps[route], run, sample_size)) for route, run in runs.items()
    }
    results: dict[str, Any] = {}
    answered_tests, start_time = [], time.monotonic()
    with hosting(hosted) as url:
        results["start"] = {"wall_s": round(time.monotonic() - start_time), **_measure_child_processes()}
        for route, tests in tests_by_route.items():
            token_count = _count_tokens(runs[route].recipe.base, tests[0].prompts)
            results[route] = {"official_prompt_tokens": token_count}
            for test in tests:
                alone = config.model_copy(update={"routes": {route: Route(steps=[test.step], rules=False)}})
                answered_tests.append(
                    (route, test, asyncio.run(_answer_prompts(alone, url, test.prompts, route)))
                )
    (directory / "answers").mkdir(exist_ok=True)
    for route, test, rows in answered_tests:
        path = directory / "answers" / f"{route.replace('/', '-')}-{test.name}.json"
        path.write_text(json.dumps(rows))
        score = _compute_score(route, test, path) if rows else None
        results[route][test.name] = {"score": score, "seen": test.is_seen, **_summarize_rows(rows)}
    return results


def _compute_score(route: str, test: _Test, answers_path: Path) -> float:
    world, module = route.split("/")
    if test.simulator:
        outputs = {row["identifier"]: row["llm_output"] for row in json.loads(answers_path.read_bytes())}
        return float(test.simulator.score_answers(MODULE_ABBREVIATIONS[module], outputs)["score"])
    result = score_file(answers_path, MODULE_ABBREVIATIONS[module], world=world, tasks=list(test.prompts))
    return float(result.findings["score"])


def _summarize_rows(rows: list[dict[str, Any]]) -> dict[str, Any]:
    answered_rows = [row for row in rows if "source" in row]
    return {
        "prompts": len(rows),
        "sources": Counter(row["source"] for row in answered_rows),
        "errors": Counter(row["error"] for row in rows if "error" in row),
        **{name: round(mean(row[name] for row in answered_rows)) for name in _TOKEN_FIELDS if answered_rows},
    }


def _select_model_steps(config: Config, routes: Collection[str]) -> dict[str, ModelStep]:
    """Return the first model step of each of `routes` in `config` (if empty, all), without repair."""
    available = {name: route for name, route in config.routes.items() if route.model_steps}
    if unknown_names := [name for name in routes if name not in available]:
        raise create_field_error("route", format_unknown_name("student's route", unknown_names[0], available))
    return {name: build_model_only_route(available[name]).model_steps[0] for name in routes or available}


def _select_public_prompts(route: str, run: TextRunPaths) -> tuple[dict[str, str], bool | None]:
    """Return the public prompts of `route`, and whether `run` was trained on a label of theirs, if its report
    says so. A run that is tested on its held-out public prompts gets only those.
    """
    world, module = route.split("/")
    prompts, test = benchmark_prompts(MODULE_ABBREVIATIONS[module], world), run.recipe.test
    if test.route != route or test.tasks == "held_out" or not (run.root / "report.json").exists():
        return prompts, None
    if test.tasks == "benchmark_held_out":
        rows = json.loads((run.root / "answers-after.json").read_bytes())
        prompts = {row["identifier"]: prompts[row["identifier"]] for row in rows}
    return prompts, read_run_file(run.root / "report.json")["test"]["seen"]


def _iter_tests(route: str, step: ModelStep, run: TextRunPaths, sample_size: int | None) -> Iterator[_Test]:
    """Yield the tests of `step`: the public prompts, then new tasks for BEHAVIOR plans and subgoals."""
    world, module = route.split("/")
    prompts, is_seen = _select_public_prompts(route, run)
    prompts = {name: prompts[name] for name in sorted(prompts, key=compute_digest)[:sample_size]}
    alone = step.model_copy(update={"vote": None, "refine": None, "temperature": 0, "top_p": None})
    yield _Test("alone", alone, is_seen, prompts)
    if step.vote or step.refine:
        yield _Test("with_strategies", step, is_seen, prompts)
    if world == "behavior" and module in VERIFIABLE_MODULES:
        rng, public = Random(0), load_public_activities(open_wheel(), open_bddl())
        generated = [generate_activity(rng, rng.randint(1, 4)) for _ in public]
        perturbed = [perturb_activity(activity, rng) for activity in public.values()]
        yield _Test("generated", alone, False, *_select_unseen_tasks(generated[:sample_size], module, run))
        yield _Test("perturbed", alone, False, *_select_unseen_tasks(perturbed[:sample_size], module, run))


def _select_unseen_tasks(
    activities: Sequence[Activity], module: str, run: TextRunPaths
) -> tuple[dict[str, str], Simulator]:
    """Return the official prompts and the scorer of the `activities` whose text `run` was not trained on."""
    context = TrainingContext(run.recipe, run.root)
    training_texts = {example.prompt[0]["content"] for example in read_dataset(run, "finetuning")}
    by_name = {f"{activity.title}_{number}": activity for number, activity in enumerate(activities)}
    prompts = {}
    for name, texts in Simulator(by_name).generate_prompts().items():
        task = parse_benchmark_prompt(
            context.adapters["behavior"], prompt := texts[MODULE_ABBREVIATIONS[module]]
        )
        if task and context.prompters["behavior"].build_prompt(task).text not in training_texts:
            prompts[name] = prompt
    return prompts, Simulator({name: by_name[name] for name in prompts})


def _measure_child_processes() -> dict[str, int]:
    children = psutil.Process().children(recursive=True)
    return {
        "cpu_s": round(sum(sum(child.cpu_times()[:2]) for child in children)),
        "memory_mb": sum(child.memory_full_info().pss for child in children) >> 20,
    }


def _count_tokens(base: str, prompts: Mapping[str, str]) -> int:
    """Return the mean length of `prompts` in the tokens of the model `base`."""
    weights = fetch_weights(HostedModel(name="base", weights=base)).weights
    tokenizer = Tokenizer.from_file(str(Path(weights, "tokenizer.json")))
    return round(mean(map(len, tokenizer.encode_batch(list(prompts.values())))))


async def _answer_prompts(
    config: Config, url: str, prompts: Mapping[str, str], title: str
) -> list[dict[str, Any]]:
    """Return a row for each of `prompts`, with an empty output if the service returns an error."""
    rows: dict[str, dict[str, Any]] = {
        identifier: {"identifier": identifier, "llm_output": ""} for identifier in prompts
    }
    with TemporaryDirectory() as directory:
        (path := Path(directory, "config.json")).write_text(config.model_dump_json(exclude_unset=True))
        settings = Settings(
            profile="embedded",
            config=path,
            hosted_url=url,
            deadline_s=_DEADLINE_S,
            redis_url=None,
            model_url=None,
            model=None,
        )
        service = Service(settings, load_resources(settings))

    async def answer_prompt(identifier: str) -> None:
        try:
            response = await service.answer_prompt(prompts[identifier])
        except GroundplanError as error:
            rows[identifier]["error"] = error.reason
        else:
            rows[identifier] |= {"llm_output": response.output, "source": response.source}
            for name in _TOKEN_FIELDS:
                rows[identifier][name] = sum(getattr(entry, name) for entry in response.trace)

    async with aclosing(service):
        await run_concurrently(list(prompts), answer_prompt, title, EVALUATION_CONCURRENCY)
    return list(rows.values())
