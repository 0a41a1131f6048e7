"""Training and hosting of the graph encoder."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import msgspec
import numpy as np
import pytest

from episodes.graphs.support import (
    GOAL,
    build_salad_trajectory,
    recall_salad_trajectory,
    run_with_memory,
    store_salad_trajectory,
)
from groundplan.client import Client
from groundplan.config.profiles import load_effective_config
from groundplan.config.settings import Settings
from groundplan.episodes.graphs.batch import EMBEDDINGS_PATH, GraphEmbeddingRequest, build_batch
from groundplan.episodes.graphs.scene import build_scene_graph
from groundplan.episodes.memory.demonstrations import record_demonstration
from groundplan.errors import InvalidRequest, Unavailable
from groundplan.hosting import HostedModel
from groundplan.worlds.registry import WORLDS
from groundplan.worlds.robotouille.generating import generated_kitchens
from groundplan_benchmarks.harness.servers import run_gateway_process
from groundplan_services.checks import check_hosting
from groundplan_services.local import hosting
from groundplan_services.weights import fetch_weights
from groundplan_training.common.recipe_files import load_recipe, run_pipeline
from support.model_fixtures import find_non_loopback_sockets, get_descendant_processes

torch = pytest.importorskip("torch", reason="needs the `cpu` extra")

from groundplan_services.graph_encoder.serving import GraphModel  # noqa: E402
from groundplan_training.graphs import losses  # noqa: E402

SMALL_RUN_OVERRIDES = [
    "episodes=4", "validation=1", "test.bank=1", "test.episodes=1", "test.states=3", "network.width=16",
    "loss.uniformity=[0.5, 2]", "training.steps=4", "training.trial_steps=2", "training.batch=8",
]  # fmt: skip


def train_encoder(directory, *overrides):
    return run_pipeline(load_recipe(Path("cpu-graph-encoder"), overrides), directory)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory, encoder):
    torch.set_num_threads(1)
    train_encoder(directory := tmp_path_factory.mktemp("graph"), *SMALL_RUN_OVERRIDES)
    return directory


@pytest.fixture
def hosted_model(run_directory):
    return HostedModel(
        name="gat", weights=str(run_directory / "weights"), engine="graph", max_running=1, max_queued=1
    )


def test_losses_match_paper_definitions():
    east, north, west = [1.0, 0.0], [0.0, 1.0], [-1.0, 0.0]
    states, episodes = torch.tensor([east, north]), torch.tensor([0, 1])
    assert losses.compute_triplet_loss(states, states, episodes, 1) == 0
    assert losses.compute_triplet_loss(states, torch.tensor([west, north]), episodes, 1) == (4 - 2 + 1) / 2
    assert losses.compute_triplet_loss(states, -states, torch.tensor([0, 0]), 1) == 0
    assert losses.compute_uniformity_loss(torch.tensor([east, north, west])) == pytest.approx(1 / 3)


def test_training_writes_report_and_loadable_config(run_directory):
    report = json.loads((run_directory / "report.json").read_text())
    assert all(0 <= report[name] <= 100 for name in ("before", "after", "text"))
    assert report["test"]["cases"] == 3
    assert report["uniformity"]["validation"].keys() == {"0.5", "2.0"}
    assert {path.name for path in (run_directory / "weights").iterdir()} == {
        "config.json",
        "model.safetensors",
    }
    config, notices = load_effective_config(Settings(config=run_directory / "serve.yaml"), WORLDS)
    assert not notices
    assert config.hosted_by_name[config.episodes.memory.encoder].weights == str(run_directory / "weights")
    assert config.episodes.memory.threshold == report["threshold"]["distance"]


@pytest.mark.slow
def test_rerun_does_not_overwrite_weights(run_directory):
    written = (weights := run_directory / "weights" / "model.safetensors").stat().st_mtime_ns
    with pytest.raises(InvalidRequest, match="--retrain"):
        train_encoder(run_directory, *SMALL_RUN_OVERRIDES, "network.layers=1")
    assert train_encoder(run_directory, *SMALL_RUN_OVERRIDES) == json.loads(
        (run_directory / "report.json").read_text()
    )
    assert weights.stat().st_mtime_ns == written


def test_embedding_is_invariant_to_batch_and_object_ids(hosted_model, encoder):
    graphs = [build_scene_graph(state_facts, GOAL) for state_facts, _ in build_salad_trajectory()[0]]
    renumbered = build_scene_graph(build_salad_trajectory("tomato7", "table5")[0][2][0][::-1], GOAL)
    network = GraphModel(hosted_model).network
    together, (alone,) = (
        network.embed_batch(build_batch(batch_graphs, encoder)) for batch_graphs in (graphs, [renumbered])
    )
    np.testing.assert_allclose(alone, together[2], atol=1e-5)
    assert not np.allclose(alone, together[0], atol=1e-3)


def test_weights_with_wrong_engine_or_version_are_rejected(hosted_model, run_directory, tmp_path):
    assert all(check.ok for check in check_hosting([hosted_model]))
    with pytest.raises(Unavailable, match="set `engine: graph`"):
        fetch_weights(HostedModel(name="gat", weights=hosted_model.weights))
    config = json.loads((run_directory / "weights" / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"version": 2}))
    assert (
        "has format 2"
        in check_hosting([hosted_model.model_copy(update={"weights": str(tmp_path)})])[-1].detail
    )


@pytest.mark.slow
def test_hosted_encoder_serves_memory_and_enforces_limits(hosted_model, encoder, tmp_path):
    batch = build_batch([build_scene_graph(build_salad_trajectory()[0][0][0], GOAL)] * 16, encoder)
    with hosting([hosted_model]) as url, httpx.Client(base_url=url, trust_env=False, timeout=60) as http:

        def post_batch(name="gat", **changed):
            return http.post(
                EMBEDDINGS_PATH,
                content=msgspec.json.encode(
                    GraphEmbeddingRequest.from_batch(name, batch._replace(**changed))
                ),
            )

        np.testing.assert_allclose(
            post_batch().json()["embeddings"], GraphModel(hosted_model).network.embed_batch(batch), atol=1e-2
        )
        assert post_batch("other").status_code == 404
        assert post_batch(edges=batch.edges + 999).status_code == 400
        assert post_batch(features=batch.features[:, :100]).status_code == 400
        assert http.post(EMBEDDINGS_PATH, content=b"{").status_code == 400
        assert http.post(EMBEDDINGS_PATH, content=b" " * (5 << 20)).status_code == 413
        chat = {"model": "gat", "messages": [{"role": "user", "content": "Hello"}]}
        assert http.post("chat/completions", json=chat).status_code == 404
        with ThreadPoolExecutor(24) as pool:
            assert {reply.status_code for reply in pool.map(lambda _: post_batch(), range(96))} == {200, 503}
        assert not find_non_loopback_sockets(get_descendant_processes())

        run_with_memory(tmp_path, store_salad_trajectory)
        retrieved = run_with_memory(
            tmp_path, recall_salad_trajectory, encoder=encoder, url=url, encoder_name="gat"
        )
        assert retrieved == [action for _, action in build_salad_trajectory()[0]]


@pytest.mark.slow
def test_generated_serve_config_works_unmodified(run_directory, tmp_path):
    (kitchen,) = generated_kitchens(1, seed=1)
    steps = record_demonstration(kitchen)
    variables = {"GROUNDPLAN_DATA_DIR": str(tmp_path), "GROUNDPLAN_DEADLINE_S": "300"}
    with (
        (tmp_path / "log").open("wb") as log,
        run_gateway_process(
            "--config", str(run_directory / "serve.yaml"), variables=variables, log=log
        ) as gateway,
        Client(gateway.url, timeout=None) as client,
    ):
        with client.episode("robotouille", kitchen.goal, policy="planner") as episode:
            for percept, _, _ in steps:
                episode.step(percept.content, percept.valid_actions)
            episode.end(success=True)
        with client.episode("robotouille", kitchen.goal) as episode:
            assert episode.step(kitchen.observation, kitchen.valid_actions) in kitchen.valid_actions
            assert episode.end().policy == "graph_in_graph"
    assert (tmp_path / "memory.sqlite").exists()
    assert "without the memory bank" not in (tmp_path / "log").read_text()


@pytest.mark.slow
def test_trained_encoder_outperforms_both_baselines(encoder, tmp_path):
    short_run_overrides = [
        "episodes=100",
        "validation=10",
        "loss.uniformity=[1]",
        "training.steps=200",
        "test.states=150",
    ]
    report = train_encoder(
        tmp_path, *short_run_overrides, "training.trial_steps=1", "test.bank=30", "test.episodes=15"
    )
    assert report["after"] > max(report["before"], report["text"])
