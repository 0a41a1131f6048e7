import json
from codecs import BOM_UTF8
from concurrent.futures import ThreadPoolExecutor

import pytest

from groundplan.worlds.virtualhome.demo import demo_requests
from support import build_intractable_request, build_virtualhome_request, format_without_ids, get_object_name

TV = get_object_name("television")


def test_actions_returns_verified_plan(client):
    body = build_virtualhome_request(
        goals=[f"ON({TV})", f"FACING(character, {TV})"], must_do=["LOOKAT|WATCH"]
    )
    assert client.post("/v1/actions", json=body, headers={"Cache-Control": "no-store"}).json() == {
        "plan": [f"{verb}({TV})" for verb in ("WALK", "SWITCHON", "TURNTO", "WATCH")],
        "side_effects": [],
        "verdict": {"status": "verified"},
        "source": "planner",
        "cached": False,
        "scene_id": client.post("/v1/scenes", json=build_virtualhome_request()).json()["scene_id"],
    }


def test_subgoals_returns_verified_sequence(client):
    reply = client.post("/v1/subgoals", json=build_virtualhome_request(goals=["ON(toaster)"])).json()
    assert format_without_ids(reply["subgoals"]) == "CLOSE(character, toaster) ON(toaster)"
    assert reply["verdict"] == {"status": "verified"}


def test_goals_returns_unchecked_interpretation(client):
    reply = client.post(
        "/v1/goals", json=build_virtualhome_request(instruction="Switch on the TV in the living room")
    ).json()
    assert (reply["goals"], reply["must_do"], reply["avoid"]) == ([f"ON({TV})"], [], [])
    assert reply["verdict"] == {"status": "unchecked", "confidence": reply["confidence"]}


def test_ambiguous_instruction_lists_interpretations(client):
    response = client.post("/v1/plan", json=build_virtualhome_request(instruction="Switch on the TV"))
    assert (response.status_code, response.json()["code"]) == (422, "unsure")
    assert len(response.json()["readings"]) == 2


def test_plan_returns_all_stages_and_weakest_verdict(client):
    reply = client.post(
        "/v1/plan", json=build_virtualhome_request(instruction="Put the apple in the fridge")
    ).json()
    assert format_without_ids(reply["goals"]) == "INSIDE(food_apple, freezer)"
    assert reply["goals"][0] in reply["subgoals"]
    assert format_without_ids(reply["plan"]).endswith("PUTIN(food_apple, freezer) CLOSE(freezer)")
    statuses = {name: stage["verdict"]["status"] for name, stage in reply["stages"].items()}
    assert statuses == {"goals": "unchecked", "subgoals": "verified", "actions": "verified"}
    assert reply["verdict"]["status"] == "unchecked"


def test_verify_shows_changes_up_to_the_failing_step(client):
    plan = ["WALK(freezer)", "OPEN(freezer)", "GRAB(cat)"]
    reply = client.post(
        "/v1/verify", json=build_virtualhome_request(goals=[], plan=plan, changes=True)
    ).json()
    reason = f"{get_object_name('cat')} is out of reach: walk to it first"
    assert reply["verdict"] == {"status": "rejected", "step": 2, "reason": reason}
    assert format_without_ids(reply["side_effects"]) == "OPEN(freezer)"
    opened = reply["changes"][-1]
    assert [format_without_ids(opened[side]) for side in ("added", "removed")] == [
        "OPEN(freezer)",
        "CLOSED(freezer)",
    ]


def test_unsatisfied_goal_has_null_step(client):
    reply = client.post("/v1/verify", json=build_virtualhome_request(goals=["ON(toaster)"], plan=[])).json()
    assert reply["verdict"]["step"] is None
    assert "changes" not in reply


def test_transitions_lists_retrieved_and_unknown_actions(client):
    body = {"world": "virtualhome", "actions": ["SWITCHON", "juggle"]}
    reply = client.post("/v1/transitions", json=body).json()
    assert reply["operators"].startswith("(:action switch_on")
    assert (reply["retrieved"], reply["unknown"], reply["source"]) == (["SWITCHON"], ["juggle"], "library")
    error = client.post("/v1/transitions", json=body | {"actions": ["swich_on"]}).json()
    assert error["detail"] == "actions[0]: unknown action 'swich_on'; did you mean 'switch_on'?"


@pytest.mark.parametrize("endpoint", demo_requests())
def test_openapi_example_succeeds(client, endpoint):
    operation = client.get("/openapi.json").json()["paths"][f"/v1/{endpoint}"]["post"]
    example = operation["requestBody"]["content"]["application/json"]["example"]
    assert client.post(f"/v1/{endpoint}", json=example).status_code == 200


def test_case_whitespace_and_extra_node_fields_are_ignored(client):
    clean, unnormalized = (
        build_virtualhome_request(goals=["ONTOP(food_apple, desk)"]),
        build_virtualhome_request(goals=[" on ( Food Apple , DESK ) "]),
    )
    unnormalized["world"], unnormalized["skills"] = " VirtualHome", None
    for node in unnormalized["scene"]["nodes"]:
        node["class_name"], node["category"] = (
            node["class_name"].title().replace("_", " "),
            node["category"].lower(),
        )
        node["states"] = [f" {state.lower()}" for state in node["states"]]
        node["bounding_box"] = {"center": [0, 1.5, 2]}
    for edge in unnormalized["scene"]["edges"][::2]:
        edge["relation_type"], edge["to_id"] = edge["relation_type"].lower(), str(edge["to_id"])
    reply = client.post("/v1/actions", content=BOM_UTF8 + json.dumps(unnormalized, indent=1).encode())
    assert reply.json()["plan"] == client.post("/v1/actions", json=clean).json()["plan"]


def test_long_search_times_out_without_blocking_other_requests(client):
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(client.post, "/v1/actions", json=build_intractable_request(40) | {"deadline_s": 3})
        concurrent_success_count = 0
        while not slow.done():
            quick = client.post(
                "/v1/actions",
                json=build_virtualhome_request(goals=["ON(toaster)"]),
                headers={"Cache-Control": "no-store"},
            )
            concurrent_success_count += quick.is_success
    assert (slow.result().status_code, slow.result().json()["code"]) == (504, "timed_out")
    assert concurrent_success_count > 20


def test_large_task_is_solved_in_worker_process(client):
    tower = build_intractable_request(300)
    reply = client.post("/v1/actions", json=tower | {"goals": tower["goals"][1:]}).json()
    assert reply["verdict"] == {"status": "verified"}
    assert sum(step.startswith("PUTBACK") for step in reply["plan"]) == 299


def test_probes_docs_and_metrics_are_served(client):
    assert client.get("/healthz").json() == {"status": "ok"}
    assert client.get("/readyz").json() == {"status": "ready", "missing": []}
    assert "swagger" in client.get("/docs").text
    client.get("/no/such/path")
    metrics = client.get("/metrics").text
    assert 'groundplan_requests_total{route="/healthz",status="200"}' in metrics
    assert "no/such" not in metrics
