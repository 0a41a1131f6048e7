import json
from importlib.util import find_spec

import pytest

from groundplan.errors import InvalidRequest, Unavailable
from groundplan.worlds.alfworld import simulator
from groundplan.worlds.alfworld.engine import assign_display_names
from groundplan_benchmarks import alfworld

GAME = {"pddl_domain": "", "pddl_problem": "", "grammar": ""}


def test_objects_are_numbered_in_descending_order_per_class():
    ids = ["cup_bar_a", "cup_bar_b", "sink_bar_a_bar_sinkbasin", "sink_bar_a", "agent1"]
    assert [assign_display_names(ids).get(raw) for raw in ids] == [
        "cup 2",
        "cup 1",
        "sinkbasin 1",
        "sink 1",
        None,
    ]


def test_missing_games_invalid_game_and_missing_extra_have_distinct_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(simulator, "find_spec", lambda _: None)
    (game := tmp_path / "task/trial/game.tw-pddl").parent.mkdir(parents=True)
    for content, error, cause in [
        (GAME | {"solvable": False}, InvalidRequest, "no solvable game"),
        ({"grammar": ""}, InvalidRequest, "is not an ALFWorld game"),
        (GAME, Unavailable, r"groundplan\[alfworld\]"),
    ]:
        game.write_text(json.dumps(content), encoding="utf-8-sig")
        with pytest.raises(error, match=cause):
            alfworld.run_benchmark(tmp_path)


@pytest.fixture
def games_directory(benchmark_data):
    if not find_spec("textworld"):
        pytest.skip("needs the `alfworld` extra")
    return benchmark_data("alfworld")


@pytest.mark.slow
def test_textworld_games_succeed_despite_failures(games_directory, gateway):
    metrics = alfworld.run_benchmark(games_directory / "valid_train", every=40, url=gateway, failures=0.1)
    assert metrics["success"] == 100
