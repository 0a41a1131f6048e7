"""Client calls return the same response or error over HTTP and in process."""

import asyncio
import json
import pickle

import numpy as np
import pytest

from groundplan import AsyncClient, Client, GroundplanError, errors
from groundplan.worlds.behavior import demo as behavior
from groundplan.worlds.pddl import demo as pddl
from groundplan.worlds.virtualhome.demo import demo_requests, demo_scene
from support import build_intractable_request, format_without_ids
from support.prompts import ACTION_PROMPT

REQUESTS = [
    *demo_requests().items(),
    *behavior.demo_requests().items(),
    ("answer", {"prompt": ACTION_PROMPT}),
]


def get_comparable_content(answer):
    return type(answer), answer.model_dump(exclude={"cached"})


def capture_error(client, call, **fields):
    with pytest.raises(GroundplanError) as caught:
        getattr(client, call)(**fields)
    error = pickle.loads(pickle.dumps(caught.value))
    return type(error), error.code, error.status, str(error), error.extra


@pytest.mark.parametrize(("call", "fields"), REQUESTS)
def test_remote_and_in_process_responses_match(local_client, remote_client, call, fields):
    assert get_comparable_content(getattr(local_client, call)(**fields)) == get_comparable_content(
        getattr(remote_client, call)(**fields)
    )


@pytest.mark.parametrize("is_remote", [False, True])
def test_async_and_sync_responses_match(local_client, gateway, is_remote):
    async def send_requests():
        async with AsyncClient(gateway if is_remote else None) as client:
            return await asyncio.gather(*(getattr(client, call)(**fields) for call, fields in REQUESTS))

    expected = [get_comparable_content(getattr(local_client, call)(**fields)) for call, fields in REQUESTS]
    assert list(map(get_comparable_content, asyncio.run(send_requests()))) == expected


@pytest.mark.parametrize(
    ("kind", "part", "call", "fields"),
    [
        (errors.NoPlan, "goals", "actions", {"goals": ["ON(toaster)", "OFF(toaster)"]}),
        (errors.Unsure, "readings", "plan", {"instruction": "Turn on the TV"}),
        (errors.InvalidRequest, "field", "actions", {"goals": ["ON(toastr)"]}),
        (errors.InvalidRequest, "field", "actions", {"goals": ["ON(toaster)"], "avoids": ["cat"]}),
        (errors.InvalidRequest, "field", "actions", {"goals": ["ON(toaster)"], "world": "mars"}),
        (errors.InvalidRequest, "field", "actions", {"goals": [], "scene": {"nodes": [7]}}),
        (errors.InvalidRequest, "field", "actions", {"goals": [], "scene": {"nodes": [object()]}}),
        (errors.InvalidRequest, "field", "actions", {"goals": [], "scene": "house.json"}),
        (errors.InvalidRequest, "field", "plan", {}),
        (errors.TooLarge, "field", "verify", {"plan": ["STANDUP()"] * 5001}),
    ],
)
def test_remote_and_in_process_errors_match_and_keep_extra_fields(
    local_client, remote_client, kind, part, call, fields
):
    fields = {"scene": demo_scene()} | fields
    assert (local_error := capture_error(local_client, call, **fields)) == capture_error(
        remote_client, call, **fields
    )
    assert local_error[0] is kind
    assert local_error[-1][part]


def test_invalid_prompt_error_matches_across_transports(local_client, remote_client):
    assert capture_error(local_client, "answer", prompt="Hello") == capture_error(
        remote_client, "answer", prompt="Hello"
    )


def test_verify_returns_rejected_verdict_for_invalid_plan(any_client):
    run = any_client.verify(demo_scene(), "OPEN(freezer)", ["WALK(freezer)", "GRAB(milk)"], changes=True)
    assert (run.verdict.status, run.verdict.step, len(run.changes)) == ("rejected", 1, 1)


def test_client_accepts_numpy_values_paths_and_iterators(local_client, tmp_path):
    scene = demo_scene()
    (file := tmp_path / "house.json").write_text(json.dumps(scene), encoding="utf-8-sig")
    for node in scene["nodes"]:
        node |= {"id": np.int64(node["id"]), "states": set(node["states"]), "centre": np.zeros(3)}
    for scene_input, goals in ((scene, "ON(toaster)"), (file, iter(["ON(toaster)"]))):
        assert (
            format_without_ids(local_client.actions(scene_input, goals, avoid="cat").plan)
            == "WALK(toaster) SWITCHON(toaster)"
        )


def test_common_argument_mistakes_get_specific_errors(local_client):
    with pytest.raises(errors.InvalidRequest, match=r"give Path\('house.json'\)"):
        local_client.actions("house.json", "ON(toaster)")
    answer = local_client.actions(demo_scene(), "ON(toaster)")
    with pytest.raises(errors.InvalidRequest, match=r"the response's `.plan`"):
        local_client.verify(demo_scene(), "ON(toaster)", answer)


def test_world_is_inferred_from_scene(local_client):
    assert local_client.actions(behavior.demo_scene(), "open(fridge_1)").plan == ["OPEN(fridge_1)"]


def test_client_supports_pddl_world(any_client, tmp_path):
    (file := tmp_path / "domain.pddl").write_text(pddl.DOMAIN)
    plan = any_client.actions(world="pddl", domain=file, problem=pddl.PROBLEM).plan
    assert any_client.verify(pddl.PROBLEM, plan=plan, domain=pddl.DOMAIN).verdict.status == "verified"
    assert "(:action drive" in any_client.transitions(**pddl.demo_requests()["transitions"]).operators


def test_server_deadline_and_client_timeout_are_distinguishable(any_client, remote_client, gateway):
    assert capture_error(any_client, "actions", **build_intractable_request(12), deadline_s=0.1)[-1] == {}
    with Client(gateway if any_client is remote_client else None, timeout=0.2) as short_timeout_client:
        kind, *_, extra = capture_error(short_timeout_client, "actions", **build_intractable_request(12))
    assert (kind, extra) == (errors.TimedOut, {"reason": "client_timeout"})


def test_in_process_client_loads_downloads_lazily(tmp_path, monkeypatch, remote_client):
    with monkeypatch.context() as patch, Client() as new_client:
        patch.setenv("GROUNDPLAN_CACHE_DIR", str(tmp_path))
        for call in ("verify", "subgoals", "actions"):
            answers = [
                getattr(client, call)(**demo_requests()[call]) for client in (new_client, remote_client)
            ]
            assert get_comparable_content(answers[0]) == get_comparable_content(answers[1])
        assert not list(tmp_path.iterdir())
        patch.undo()
        response = new_client.goals(demo_scene(), "Brush teeth")
    assert (response.source, get_comparable_content(response)) == (
        "library",
        get_comparable_content(remote_client.goals(demo_scene(), "Brush teeth")),
    )


def test_health_reports_no_missing_downloads(any_client):
    assert any_client.health().missing == []
