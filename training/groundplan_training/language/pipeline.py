"""Tagger pipeline: word vectors, training and report."""

import json
from pathlib import Path
from typing import Any

from groundplan.io.atomic_writes import write_atomically
from groundplan.language.tagger import WEIGHTS_PATH, Tagger
from groundplan_training.common.progress import track_progress
from groundplan_training.common.run_directory import lock_run_directory, prepare_run_directory, save_recipe
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.language.embeddings import distill_embeddings
from groundplan_training.language.generator import GRAMMAR_PATHS, InstructionGenerator
from groundplan_training.language.network import train_tagger
from groundplan_training.language.recipe import TaggerRecipe

_UNKNOWN_WORDS = ("widget", "sprocket", "gizmo", "canister", "turbine", "ampoule")


def distill_student(recipe: TaggerRecipe, output_directory: Path, *, retrain: bool = False) -> dict[str, Any]:
    """Train the tagger of `recipe` in `output_directory`, and return the content of report.json.

    `retrain` allows discarding weights that were trained from another grammar or other settings.
    """
    run_paths = RunPaths(output_directory.absolute(), recipe)
    weights_path = run_paths.weights_directory / WEIGHTS_PATH.name
    with lock_run_directory(run_paths):
        prepare_run_directory(run_paths, [path.read_bytes() for path in GRAMMAR_PATHS], retrain=retrain)
        save_recipe(run_paths)
        if not weights_path.exists():
            _train_weights(recipe, run_paths.weights_directory)
        report = {
            "version": 1,
            "name": recipe.name,
            "weights": str(weights_path),
            "test": {
                name: evaluate_tagger(Tagger(path), recipe.test, recipe.seed + 1)
                for name, path in (("trained", weights_path), ("shipped", WEIGHTS_PATH))
            },
            "method": "percentage of fresh generated instructions in which every word has its tag",
        }
        with write_atomically(run_paths.root / "report.json") as temporary_path:
            temporary_path.write_text(json.dumps(report, indent=1), "utf-8")
        return report


def _train_weights(recipe: TaggerRecipe, weights_directory: Path) -> None:
    pieces, embeddings = distill_embeddings(recipe.base, recipe.width)
    with (
        track_progress(range(recipe.steps), "training") as bar,
        write_atomically(weights_directory) as directory,
    ):

        def report_loss(step: int, loss: float) -> None:
            bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
            bar.update(step - bar.n)

        directory.mkdir()
        train_tagger(
            pieces,
            embeddings,
            directory / WEIGHTS_PATH.name,
            step_count=recipe.steps,
            learning_rate=recipe.learning_rate,
            seed=recipe.seed,
            report_loss=report_loss,
        )


def evaluate_tagger(tagger: Tagger, sample_count: int, seed: int) -> float:
    """Return the percentage of `sample_count` instructions of `seed` whose tags `tagger` gets all right."""
    generator = InstructionGenerator(seed, _UNKNOWN_WORDS)
    correct_count = 0
    for tokens, nouns, verbs in (generator.generate_sample() for _ in range(sample_count)):
        predicted = tagger.predict_tags([token.word for token in tokens], nouns, verbs)
        correct_count += predicted.tags.argmax(axis=1).tolist() == [token.tag for token in tokens]
    return round(100 * correct_count / sample_count, 1)
