"""Policy pipeline: the planner's episodes, then DAgger rounds, the test and the report.

Each round and stage resumes after an interruption.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import chain, product
from pathlib import Path
from typing import Any

import transformers
import yaml

from groundplan.config.memory import MemoryConfig
from groundplan.config.schema import Config
from groundplan.config.settings import Settings
from groundplan.episodes.memory.demonstrations import record_demonstration
from groundplan.episodes.memory.embedders import HashEmbedder
from groundplan.episodes.memory.store import TrajectoryStore
from groundplan.episodes.memory.trajectory_memory import TrajectoryMemory
from groundplan.episodes.policies.factory import build_policies
from groundplan.io.atomic_writes import write_atomically
from groundplan.language.encoder import load_encoder
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.worlds.robotouille.generating import generate_synchronous_kitchen
from groundplan_training.common.journal import Journal
from groundplan_training.common.launch import require_launcher
from groundplan_training.common.local_model import EVALUATION_CONCURRENCY, load_local_model
from groundplan_training.common.progress import run_concurrently
from groundplan_training.common.pruning import prune_model
from groundplan_training.common.report import write_report_files
from groundplan_training.common.run_directory import (
    lock_run_directory,
    prepare_run_directory,
    save_recipe,
    write_with_backup,
)
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.common.serving import parse_serve_yaml
from groundplan_training.common.trainer import train_stage
from groundplan_training.policy.recipe import PolicyRecipe
from groundplan_training.policy.rollouts import (
    PROMPT_TYPES,
    TENANT,
    EpisodeRecorder,
    Student,
    create_context,
    play_episode,
)
from groundplan_training.policy.serving import MAX_TOKENS, POLICY_TYPES, build_serve_document
from groundplan_training.policy.training_spec import open_rollouts, read_examples

_METHOD = "percentage of generated tasks solved within their step limit, without planner fallback or memory"
_CARD = """\
It selects each step of a Robotouille episode, for policies with `prompt: terse`. It was trained only on
sandwiches and burgers that need no cooking.

## Result

With Graph-in-Graph it solves {after:.1f}% of {cases} unseen generated tasks.
"""


def distill_student(recipe: PolicyRecipe, output_directory: Path, *, retrain: bool = False) -> dict[str, Any]:
    """Train and test the policy student of `recipe` in `output_directory`, and return the content of
    report.json.

    `retrain` allows discarding weights that were trained with other settings.
    """
    run_paths = RunPaths(output_directory.absolute(), recipe)
    transformers.logging.disable_progress_bar()
    require_launcher(recipe)
    parse_serve_yaml(serve_yaml := yaml.safe_dump(build_serve_document(run_paths), sort_keys=False))
    with lock_run_directory(run_paths):
        prepare_run_directory(run_paths, [], retrain=retrain)
        save_recipe(run_paths)
        stages = [_run_stage(run_paths, index) for index in range(len(recipe.stages))]
        write_with_backup(run_paths.root / "serve.yaml", serve_yaml)
        scores = asyncio.run(_test_student(run_paths))
        after, cases = scores[POLICY_TYPES[0]], recipe.test.episodes
        test = {"method": _METHOD, "cases": cases, "seen": False, "policies": scores}
        card = _CARD.format(after=after, cases=cases)
        return write_report_files(
            run_paths, __package__, card, {"after": after, "test": test, "stages": stages}
        )


def _run_stage(run_paths: RunPaths[PolicyRecipe], index: int) -> dict[str, Any]:
    """Record the episodes of stage `index`, train on them, and return the stage's entry of report.json."""
    recipe = run_paths.recipe
    asyncio.run(_record_round(run_paths, index))
    if recipe.shrink and not run_paths.pruned_model_directory.exists():
        with write_atomically(run_paths.pruned_model_directory) as directory:
            prune_model(recipe.base, recipe.shrink, chain(*read_examples(run_paths, 0)), directory)
    rollouts = open_rollouts(run_paths, index).entries.values()
    return {
        "objective": recipe.stages[index].objective,
        "episodes": len(rollouts),
        "states": sum(rollout.step_count for rollout in rollouts),
        "deviations": sum(rollout.deviation_count for rollout in rollouts),
        "log": train_stage(run_paths, index),
    }


async def _record_round(run_paths: RunPaths[PolicyRecipe], index: int) -> None:
    """Play the missing episodes of stage `index`. The policies take turns, with and without memory."""
    recipe, journal, templates = run_paths.recipe, open_rollouts(run_paths, index), Templates()
    if not (pending := [n for n in range(recipe.episodes[index]) if str(n) not in journal.entries]):
        return
    memory = await _fill_memory(run_paths)
    configs = [_build_config(run_paths, has_memory) for has_memory in (False, True)]
    variants = list(product(PROMPT_TYPES, configs))
    async with AsyncExitStack() as stack:
        student = await stack.enter_async_context(_load_student(run_paths, index - 1)) if index else None

        async def record_episode(number: int) -> None:
            recorder = EpisodeRecorder(*variants[number % len(variants)], templates, memory, student)
            task = generate_synchronous_kitchen(f"{recipe.seed}/round-{index}/{number}")
            journal.add(str(number), await recorder.record_episode(task, recipe))

        title = f"Playing the episodes of stage {index + 1}"
        await run_concurrently(pending, record_episode, title, EVALUATION_CONCURRENCY if index else 1)


async def _fill_memory(run_paths: RunPaths[PolicyRecipe]) -> TrajectoryMemory:
    """Return a memory bank with default settings, filled with the planner's episodes in other kitchens."""
    settings, recipe = MemoryConfig(), run_paths.recipe
    (path := run_paths.training_directory / "memory.sqlite").unlink(missing_ok=True)
    memory = TrajectoryMemory(
        TrajectoryStore(path, settings.trajectories), HashEmbedder(), settings.threshold
    )
    for number in range(min(settings.trajectories, recipe.episodes[0])):
        task = generate_synchronous_kitchen(f"{recipe.seed}/memory/{number}")
        if steps := record_demonstration(task):
            trajectory = [(step.belief.facts, step.action) for step in steps]
            await memory.store_trajectory(
                TENANT, task.world, steps[0].belief.goal_text, trajectory, create_context()
            )
    return memory


def _build_config(run_paths: RunPaths[PolicyRecipe], has_memory: bool) -> Config:
    return Config.model_validate(build_serve_document(run_paths, fallback=False, memory=has_memory))


@asynccontextmanager
async def _load_student(run_paths: RunPaths[PolicyRecipe], index: int) -> AsyncIterator[Student]:
    """Yield the student with the weights of stage `index`."""
    recipe, settings = run_paths.recipe, Settings.from_options()
    encoder = load_encoder(settings.encoder_dir, offline=settings.offline)
    trained = str(run_paths.get_stage_weights_directory(index))
    weights, adapter = (recipe.base, trained) if recipe.lora else (trained, None)
    async with load_local_model(recipe, weights, adapter, MAX_TOKENS) as model:
        yield Student(model, encoder)


async def _test_student(run_paths: RunPaths[PolicyRecipe]) -> dict[str, float]:
    """Return the percentage of test tasks that each policy solves."""
    recipe, journal = run_paths.recipe, Journal(run_paths.training_directory / "test.jsonl", bool)
    numbers, config = range(recipe.test.episodes), _build_config(run_paths, has_memory=False)
    async with _load_student(run_paths, len(recipe.stages) - 1) as student:
        policies = build_policies(config, {recipe.name: student.model}, student.encoder, Templates(), None)

        async def test_episode(case: tuple[str, int]) -> None:
            name, number = case
            if (key := f"{name}/{number}") not in journal.entries:
                task = generate_synchronous_kitchen(f"{recipe.seed}/test/{number}")
                journal.add(key, await play_episode(task, policies[name]))

        cases = list(product(POLICY_TYPES, numbers))
        await run_concurrently(cases, test_episode, "Testing the student", EVALUATION_CONCURRENCY)
    return {
        name: round(100 * sum(journal.entries[f"{name}/{number}"] for number in numbers) / len(numbers), 1)
        for name in POLICY_TYPES
    }
