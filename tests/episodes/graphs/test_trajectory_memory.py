import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from episodes.graphs.support import (
    GOAL,
    build_policy_input,
    build_salad_trajectory,
    create_test_context,
    parse_fact_texts,
    recall_salad_trajectory,
    run_with_memory,
    store_salad_trajectory,
)
from groundplan.config.schema import Config
from groundplan.config.settings import Settings
from groundplan.episodes.memory import TrajectoryMemory, open_trajectory_memory
from groundplan.episodes.memory.embedders import GraphEmbeddings, HashEmbedder
from groundplan.episodes.memory.store import PartitionKey, TrajectoryStore
from groundplan.errors import InvalidRequest
from groundplan_cli.doctor import run_checks
from support.mock_model import HttpReply, write_mock_config

EXPECTED_ACTIONS = [action for _, action in build_salad_trajectory()[0]]
WRITER_SCRIPT = """
import sys
from pathlib import Path
from groundplan.episodes.memory.store import PartitionKey, Trajectory, TrajectoryStore
from groundplan.logic.atoms import Fact
store = TrajectoryStore(Path(sys.argv[1]), 5)
for number in range(10**6):
    steps = [([Fact("A", (str(n),))], "a") for n in range(200)]
    store.add_trajectory(PartitionKey(sys.argv[2], "w"), Trajectory(str(number), steps))
    print(number, flush=True)
"""


def test_memory_is_disabled_unless_policy_enables_it():
    assert open_trajectory_memory(Config(version=1), Settings(), None) is None


def test_trajectory_survives_restart_and_maps_to_current_object_ids(tmp_path):
    assert run_with_memory(tmp_path, recall_salad_trajectory) == []
    run_with_memory(tmp_path, store_salad_trajectory)
    names = {
        "tomato": "tomato4",
        "start": "table2",
        "tomato_station": "table3",
        "other": "table1",
        "board": "board2",
    }
    assert run_with_memory(tmp_path, lambda bank: recall_salad_trajectory(bank, **names)) == [
        "Move from table2 to table3",
        "Pick up tomato4 from table3",
        "Move from table3 to board2",
    ]


def test_retrieval_is_isolated_by_tenant_and_world(tmp_path):
    async def use_memory(bank):
        await store_salad_trajectory(bank)
        return await asyncio.gather(
            recall_salad_trajectory(bank),
            recall_salad_trajectory(bank, "bob"),
            recall_salad_trajectory(bank, world="garden"),
        )

    assert run_with_memory(tmp_path, use_memory) == [EXPECTED_ACTIONS, [], []]


def test_retrieval_respects_distance_threshold(tmp_path):
    run_with_memory(tmp_path, store_salad_trajectory)
    distant_input = build_policy_input(
        parse_fact_texts("AT(robot1, sink1)", "ON(pot1, stove1)"), ["Move from sink1 to stove1"]
    )
    assert (
        run_with_memory(tmp_path, lambda bank: bank.retrieve_actions(distant_input, create_test_context()))
        == []
    )
    far = run_with_memory(
        tmp_path, lambda bank: bank.retrieve_actions(distant_input, create_test_context()), threshold=4
    )
    assert far[0] == "Move from sink1 to stove1"


def test_cycles_are_removed_from_stored_trajectory(tmp_path):
    steps, _ = build_salad_trajectory()
    cycle = [(steps[0][0], "Move from table1 to table3"), (parse_fact_texts("AT(robot1, table3)"), "Go back")]
    run_with_memory(
        tmp_path,
        lambda bank: bank.store_trajectory("ann", "kitchen", GOAL, cycle + steps, create_test_context()),
    )
    assert run_with_memory(tmp_path, recall_salad_trajectory) == EXPECTED_ACTIONS


def test_capacity_is_per_tenant_and_duplicates_are_merged(tmp_path):
    async def use_memory(bank):
        await store_salad_trajectory(bank, "bob")
        for number in (1, 2, 3, 3):
            await store_salad_trajectory(bank, tomato=f"tomato{number}")

    run_with_memory(tmp_path, use_memory, trajectories=2)
    store, ann = TrajectoryStore(tmp_path / "memory.sqlite", 50), PartitionKey("ann", "kitchen")
    assert [store.read_trajectory(ann, key).steps[1][1] for key in store.list_digests(ann)] == [
        "Pick up tomato3 from table2",
        "Pick up tomato2 from table2",
    ]
    assert len(store.list_digests(PartitionKey("bob", "kitchen"))) == 1


def test_index_reloads_after_external_write_or_encoder_change(tmp_path):
    class VersionedEmbedder(HashEmbedder):
        shift = 0

        async def embed(self, graphs):
            return GraphEmbeddings(
                str(self.shift), np.roll((await super().embed_graphs(graphs)).vectors, self.shift, 1)
            )

    async def run_scenario():
        bank, other = (
            TrajectoryMemory(TrajectoryStore(tmp_path / "m", 50), each_embedder, 0.1)
            for each_embedder in (embedder, HashEmbedder())
        )
        await other.store_trajectory(
            "ann", "kitchen", "Rest", [(parse_fact_texts("TIRED(robot1)"), "Sit")], create_test_context()
        )
        assert await recall_salad_trajectory(bank) == []
        await store_salad_trajectory(other)
        assert await recall_salad_trajectory(bank) == EXPECTED_ACTIONS
        embedder.shift = 7
        assert await recall_salad_trajectory(bank) == EXPECTED_ACTIONS

    embedder = VersionedEmbedder()
    asyncio.run(run_scenario())


def make_sql_mutator(statement):
    def execute_statement(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute(statement)

    return execute_statement


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (make_sql_mutator("PRAGMA user_version = 2"), "has format 2"),
        (make_sql_mutator("PRAGMA application_id = 0"), "is not a trajectory database"),
        (lambda path: path.write_text("my notes"), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:6000]), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:4096] + b"\xff" * 8192), "is damaged"),
    ],
)
def test_unreadable_database_is_logged_and_not_modified(tmp_path, caplog, spoil, message):
    async def use_memory(bank):
        await store_salad_trajectory(bank, tomato="tomato2")
        assert await recall_salad_trajectory(bank) == []
        assert path.read_bytes() == corrupted_bytes
        path.rename(tmp_path / "away")
        await store_salad_trajectory(bank)
        return await recall_salad_trajectory(bank)

    run_with_memory(tmp_path, store_salad_trajectory)
    spoil(path := tmp_path / "memory.sqlite")
    corrupted_bytes = path.read_bytes()
    assert run_with_memory(tmp_path, use_memory) == EXPECTED_ACTIONS
    assert f"{path} {message}" in caplog.text


def test_read_only_database_warns_at_startup_and_supports_retrieval(tmp_path, caplog, mock_server):
    run_with_memory(tmp_path, store_salad_trajectory)
    with (tmp_path / "memory.sqlite").open("r+b") as file:
        file.seek(18)
        file.write(b"\x03")  # Makes the file read-only for SQLite, even for root.
    assert run_with_memory(tmp_path, recall_salad_trajectory) == EXPECTED_ACTIONS
    assert "readonly" in caplog.text

    mock_server.set_script("OK")
    policies = {"mine": {"kind": "react", "model": "mock", "memory": True}}
    settings = write_mock_config(
        tmp_path, mock_server, {}, episodes={"policies": policies, "memory": {"folder": "."}}
    )
    assert run_checks(settings)[-1][:2] == ("memory", False)


def test_corrupt_trajectory_is_skipped(tmp_path, caplog):
    run_with_memory(tmp_path, lambda bank: store_salad_trajectory(bank, tomato="tomato2"))
    make_sql_mutator("UPDATE trajectories SET content = x'00'")(tmp_path / "memory.sqlite")
    run_with_memory(tmp_path, store_salad_trajectory)
    assert run_with_memory(tmp_path, recall_salad_trajectory) == EXPECTED_ACTIONS
    assert "damaged trajectory" in caplog.text


def test_disk_or_encoder_failure_only_disables_retrieval(tmp_path, caplog, mock_server, encoder):
    (tmp_path / "file").touch()
    run_with_memory(tmp_path / "file", store_salad_trajectory)
    assert run_with_memory(tmp_path / "file", recall_salad_trajectory) == []
    assert "cannot use" in caplog.text

    mock_server.set_script(HttpReply(503, "busy"), model="gat")
    hosted = {"encoder": encoder, "url": mock_server.url, "encoder_name": "gat"}
    run_with_memory(tmp_path, store_salad_trajectory, **hosted)
    assert run_with_memory(tmp_path, recall_salad_trajectory, **hosted) == []
    assert "returned status 503" in caplog.text
    assert run_with_memory(tmp_path, recall_salad_trajectory) == EXPECTED_ACTIONS


def test_memory_encoder_must_use_graph_engine(tmp_path):
    with pytest.raises(InvalidRequest, match="engine: graph"):
        run_with_memory(tmp_path, recall_salad_trajectory, encoder_name="m")


def test_killed_writers_lose_no_committed_trajectories(tmp_path):
    path, pipe = Path(tmp_path, "new", "memory.sqlite"), {"stdout": subprocess.PIPE, "text": True}
    writers = {
        name: subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, path, name], **pipe) for name in "ab"
    }
    for name, writer in writers.items():
        with writer:
            try:
                finished = [int(writer.stdout.readline()) for _ in range(20)]
            finally:
                writer.kill()
            last = max([*finished, *map(int, writer.stdout)])
        store, owner = TrajectoryStore(path, 5), PartitionKey(name, "w")
        stored_goals = [int(store.read_trajectory(owner, key).goal_text) for key in store.list_digests(owner)]
        assert stored_goals[0] in (last, last + 1)
        assert stored_goals == list(range(stored_goals[0], stored_goals[0] - 5, -1))
