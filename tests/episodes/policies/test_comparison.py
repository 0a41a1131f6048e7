"""`groundplan bench policies`, which runs each text policy through a real gateway."""

import json

import pytest

from groundplan.errors import InvalidRequest
from groundplan_benchmarks.policies import _read_config, run_benchmark
from support.mock_model import HttpReply

PICK_UP = "Pick up bread1 from table1 using robot1"


def write_task(directory, name, *extra_facts):
    facts = ["isrobot robot1", "istable table1", "isbread bread1", "loc robot1 table1", "nothing robot1"]
    facts += ["item_on bread1 table1", "item_at bread1 table1", "clear bread1", *extra_facts]
    task = {"objects": [], "init": [fact.split() for fact in facts], "step_limit": 2}
    directory.mkdir(exist_ok=True)
    goal = {"template": [["has_item", "robot1", "bread1"]]}
    (directory / f"{name}.json").write_text(json.dumps(task | {"goal": goal}))


def generate_reply(request):
    if actions := request.get("continuations"):
        return HttpReply(200, json.dumps({"likelihoods": [0 if a == PICK_UP else -9 for a in actions]}))
    prompt = request["messages"][0]["content"]
    if "Python" in prompt:
        return f"act({PICK_UP!r})"
    return "robot1 lifts bread1 off table1" if "Step 1:" in prompt else f"Action: {PICK_UP}"


def test_serve_config_supplies_the_weights_and_each_kinds_options(tmp_path):
    (tmp_path / "weights").mkdir()
    (path := tmp_path / "serve.yaml").write_text(
        "version: 1\n"
        "hosted: [{name: policy, weights: ./weights}]\n"
        "episodes: {policies: {a: {kind: react, model: policy, prompt: terse, max_tokens: 7, memory: true}}}"
    )
    (model,), options = _read_config(path)

    assert model["weights"] == str(tmp_path / "weights")
    assert options["saycan"] == {"model": ["policy"], "prompt": "terse"}
    assert options["react"] == options["saycan"] | {"kind": "react", "max_tokens": 7}


@pytest.mark.parametrize(
    ("options", "message"), [({}, "no text policy with a hosted model"), ({"weights": "w"}, "excludes")]
)
def test_unusable_serve_config_is_refused(options, message, tmp_path):
    (path := tmp_path / "serve.yaml").write_text("version: 1")
    with pytest.raises(InvalidRequest, match=message):
        run_benchmark(tmp_path, serve_config=path, **options)


@pytest.mark.slow
def test_every_policy_succeeds_and_memory_excludes_evaluation_tasks(mock_server, encoder, tmp_path):
    mock_server.set_script(generate_reply)
    write_task(tmp_path / "tasks", "short")
    write_task(tmp_path / "tasks", "twin")
    write_task(tmp_path / "tasks", "wider", "istable table2", "vacant table2", "station_empty table2")
    results = run_benchmark(
        tmp_path / "tasks", tasks=2, lessons=tmp_path / "tasks", model_url=mock_server.url, model="mock"
    )

    assert results["tasks"] == ["short", "wider"]
    assert [(row["success"], row["steps"]) for row in results["policies"].values()] == [(100, 2)] * 12
    assert [name for name, row in results["policies"].items() if row["mapped"]] == [
        "zero_shot",
        "zero_shot-memory",
    ]
    assert not any("was won went on" in prompt for prompt in mock_server.get_prompts()[:12])
