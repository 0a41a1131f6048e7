"""Graph pipeline: episodes, selection of lambda, training and report.

Each stage resumes after an interruption.
"""

import json
import random
from collections.abc import Sequence
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any

import yaml

from groundplan.config.settings import Settings
from groundplan.episodes.memory.trajectory_index import RetrievalResult
from groundplan.hosting import HostedModel
from groundplan.io.atomic_writes import write_atomically
from groundplan.language.encoder import SentenceEncoder, load_encoder
from groundplan.pages import render_page
from groundplan_services.graph_encoder.network import GraphEncoder
from groundplan_services.graph_encoder.serving import GraphModel
from groundplan_training.common.journal import Journal
from groundplan_training.common.progress import track_progress
from groundplan_training.common.run_directory import (
    lock_run_directory,
    prepare_run_directory,
    save_recipe,
    write_with_backup,
)
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.graphs import retrieval
from groundplan_training.graphs.episodes import EpisodeSplits, build_episode_splits, compute_task_id
from groundplan_training.graphs.recipe import GraphRecipe
from groundplan_training.graphs.trainer import TrainingStates, create_network, train_network

_METHOD = (
    "the action after the nearest stored state, carried over to this kitchen, is valid "
    "and starts a plan no longer than the planner's"
)


def distill_student(recipe: GraphRecipe, output_directory: Path, *, retrain: bool = False) -> dict[str, Any]:
    """Train and evaluate the graph encoder of `recipe` in `output_directory`, and return the content of
    report.json.

    `retrain` allows discarding weights that were trained from other episodes or settings.
    """
    run_paths, settings = RunPaths(output_directory.absolute(), recipe), Settings.from_options()
    with lock_run_directory(run_paths):
        encoder = load_encoder(settings.encoder_dir, offline=settings.offline)
        splits = build_episode_splits(recipe, Journal(run_paths.root / "episodes.jsonl", list[str]))
        training_plans = [
            [compute_task_id(episode.task), episode.actions]
            for episode in splits.training + splits.validation
        ]
        prepare_run_directory(run_paths, training_plans, retrain=retrain)
        save_recipe(run_paths)

        trials = _train_encoder(run_paths, splits, encoder)
        network = GraphModel(
            HostedModel(name=recipe.name, weights=str(run_paths.weights_directory), engine="graph")
        ).network
        threshold = retrieval.select_threshold(*_retrieve_validation_set(recipe, network, splits, encoder))
        write_with_backup(run_paths.root / "serve.yaml", _format_serve_yaml(run_paths, threshold))

        report = {
            "version": 1,
            "name": recipe.name,
            **_evaluate_encoder(run_paths, network, splits, encoder, threshold),
        }
        report["uniformity"] = {"chosen": _select_best_weight(trials), "validation": trials}
        report["data"] = {
            name: {"episodes": len(episodes), "states": sum(len(episode.states) for episode in episodes)}
            for name, episodes in splits._asdict().items()
        }
        page = render_page(__package__, "report.html", **report)
        for name, text in (("report.html", page), ("report.json", json.dumps(report, indent=1))):
            with write_atomically(run_paths.root / name) as temporary_path:
                temporary_path.write_text(text, "utf-8")
        return report


def _train_encoder(
    run_paths: RunPaths[GraphRecipe], splits: EpisodeSplits, encoder: SentenceEncoder
) -> dict[str, float]:
    """Run a short trial for each lambda, train with the best one, and return each lambda's
    validation score.
    """
    recipe, trials = run_paths.recipe, Journal(run_paths.training_directory / "trials.jsonl", float)
    get_training_states = cache(lambda: TrainingStates(splits.training))
    for weight in recipe.loss.uniformity:
        if str(weight) not in trials.entries:
            network = train_network(
                recipe, get_training_states(), encoder, weight, recipe.training.trial_steps
            )
            trials.add(
                str(weight), _compute_agreement(*_retrieve_validation_set(recipe, network, splits, encoder))
            )
    if not run_paths.weights_directory.exists():
        network = train_network(
            recipe, get_training_states(), encoder, _select_best_weight(trials.entries), recipe.training.steps
        )
        with write_atomically(run_paths.weights_directory) as temporary_path:
            network.save(temporary_path)
    return trials.entries


def _select_best_weight(trials: dict[str, float]) -> float:
    return float(max(trials, key=trials.__getitem__))


def _retrieve_validation_set(
    recipe: GraphRecipe, network: GraphEncoder, splits: EpisodeSplits, encoder: SentenceEncoder
) -> tuple[list[retrieval.RetrievalQuery], list[RetrievalResult | None]]:
    queries, bank = retrieval.build_queries(splits.validation), splits.training[: recipe.test.bank]
    return queries, retrieval.retrieve_nearest(
        retrieval.create_graph_embedding(network, encoder), bank, queries
    )


def _evaluate_encoder(
    run_paths: RunPaths[GraphRecipe],
    network: GraphEncoder,
    splits: EpisodeSplits,
    encoder: SentenceEncoder,
    threshold: float,
) -> dict[str, Any]:
    recipe, verdicts = run_paths.recipe, Journal(run_paths.root / "verdicts.jsonl", bool)
    queries = retrieval.build_queries(splits.test)
    queries = random.Random(recipe.seed).sample(queries, min(len(queries), recipe.test.states))
    embeddings = {
        "after": retrieval.create_graph_embedding(network, encoder),
        "before": retrieval.create_graph_embedding(create_network(recipe, encoder), encoder),
        "text": retrieval.create_text_embedding(encoder),
        "sketch": retrieval.embed_hashed_graphs,
    }
    results, useful = {}, {}
    for name, embed in embeddings.items():
        results[name] = retrieval.retrieve_nearest(embed, splits.bank, queries)
        pairs = track_progress(zip(queries, results[name], strict=True), f"Testing `{name}`", len(queries))
        useful[name] = [retrieval.is_useful(query, result, verdicts) for query, result in pairs]
    is_near = [bool(result and result.distance <= threshold) for result in results["after"]]
    scores = {name: _compute_percentage(outcomes) for name, outcomes in useful.items()}
    return scores | {
        "test": {"method": _METHOD, "cases": len(queries), "seen": False, "text_embedding": scores["text"]},
        "planners_own_action": {
            name: _compute_agreement(queries, retrieved) for name, retrieved in results.items()
        },
        "threshold": {
            "distance": threshold,
            "recalled": _compute_percentage(is_near),
            "useful": _compute_percentage(list(compress(useful["after"], is_near))),
        },
    }


def _compute_agreement(
    queries: Sequence[retrieval.RetrievalQuery], results: Sequence[RetrievalResult | None]
) -> float:
    return _compute_percentage(
        [query.is_planner_action(result) for query, result in zip(queries, results, strict=True)]
    )


def _compute_percentage(outcomes: Sequence[bool]) -> float:
    return round(100 * sum(outcomes) / max(1, len(outcomes)), 1)


def _format_serve_yaml(run_paths: RunPaths[GraphRecipe], threshold: float) -> str:
    """Return the text of serve.yaml. Paths are relative to the run directory, so that it can be moved."""
    recipe = run_paths.recipe
    policy = {"kind": "graph_in_graph", "model": f"{recipe.name}-base", "memory": True, "max_tokens": 256}
    document = {
        "version": 1,
        "hosted": [
            {"name": recipe.name, "weights": f"./{run_paths.weights_directory.name}", "engine": "graph"},
            {"name": policy["model"], "weights": recipe.base},
        ],
        "episodes": {
            "policy": "graph_in_graph",
            "policies": {"graph_in_graph": policy},
            "memory": {"encoder": recipe.name, "threshold": threshold},
        },
    }
    return yaml.safe_dump(document, sort_keys=False)
