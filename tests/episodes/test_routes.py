"""The episode API on a server with default settings."""

import pytest

from groundplan.episodes.api import MAX_FACTS, MAX_GOAL_BYTES, MAX_OBSERVATION_CHARS
from support.episodes import (
    EPISODE_REQUEST,
    EPISODE_STEPS,
    begin_episode,
    build_step_body,
    get_status_and_reason,
    post_episode_step,
)


def test_episode_lifecycle_from_creation_to_deletion(client):
    path = begin_episode(client)
    responses = [post_episode_step(client, path, number).json() for number in range(len(EPISODE_STEPS))]
    assert [answer["action"] for answer in responses] == [action for *_, action in EPISODE_STEPS]
    assert [(a["source"], a["done"]) for a in responses] == [("planner", False)] * 4 + [("rules", True)]
    assert responses[1]["plan"][0] == "go to desk 1"
    assert client.post(f"{path}/end").json()["status"] == "succeeded"

    history = client.get(path).json()
    assert (history["goal"], history["policy"], history["next_step"]) == (
        EPISODE_REQUEST["goal"],
        "planner",
        5,
    )
    assert [step["observation"] for step in history["steps"]] == [
        observation for observation, *_ in EPISODE_STEPS
    ]
    assert all(
        answer.items() <= step.items() for answer, step in zip(responses, history["steps"], strict=True)
    )
    assert all("mug" in " ".join(history["steps"][2][part]) for part in ("added", "removed"))
    assert client.get(path, params={"start": 3, "limit": 1}).json()["steps"] == history["steps"][3:4]
    assert client.get(path, params={"start": 10**30}).json()["steps"] == []
    assert client.delete(path).status_code == 204
    assert (
        get_status_and_reason(client.get(path))
        == get_status_and_reason(post_episode_step(client, path, 0))
        == (404, "unknown_episode")
    )


def test_no_state_changing_action_is_returned_after_goal_holds(client):
    path = begin_episode(client)
    for number in range(4):
        post_episode_step(client, path, number)
    answer = post_episode_step(client, path, 4, valid_actions=["take mug 1 from desk 1"]).json()
    assert (answer["done"], answer["action"]) == (True, None)


def test_step_is_idempotent_even_after_episode_ends(client):
    path = begin_episode(client)
    first = [post_episode_step(client, path, number).content for number in range(3)]
    assert client.post(f"{path}/end", json={"success": False}).json()["status"] == "failed"
    reordered = post_episode_step(
        client, path, 1, valid_actions=EPISODE_STEPS[1][1][::-1], failed=False, deadline_s=5
    )
    assert [
        post_episode_step(client, path, 0).content,
        reordered.content,
        post_episode_step(client, path, 2).content,
    ] == first
    assert client.post(f"{path}/end", json={"success": False}).json()["next_step"] == 3
    assert get_status_and_reason(client.post(f"{path}/end", json={"success": True})) == (409, "ended")
    assert get_status_and_reason(post_episode_step(client, path, 3)) == (409, "ended")


def test_step_conflict_reports_next_step(client):
    path = begin_episode(client)
    post_episode_step(client, path, 0)
    changes = {"step_skipped": {"step": 2**70}, "step_differs": {"failed": True}}
    for reason, change in changes.items():
        response = post_episode_step(client, path, 0, **change)
        assert (get_status_and_reason(response), response.json()["next_step"]) == ((409, reason), 1)


def test_failed_planning_does_not_advance_step(client):
    path = begin_episode(client)
    assert get_status_and_reason(post_episode_step(client, path, 0, valid_actions=["look"])) == (
        422,
        "no_plan",
    )
    assert post_episode_step(client, path, 0).json()["action"] == EPISODE_STEPS[0][2]


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"world": "alfwolrd"}, 422, "did you mean 'alfworld'"),
        ({"policy": "react"}, 422, "--model-url"),
        ({"world": "custom"}, 422, "requires a transition model"),
        ({"goal": " "}, 422, "goal: "),
        ({"goal": None}, 422, "goal: Field required"),
        ({"goal": "x" * MAX_GOAL_BYTES}, 413, "goal: the limit"),
    ],
)
def test_invalid_begin_request_error_explains_cause(client, change, status, cause):
    response = client.post("/v1/episodes", json=EPISODE_REQUEST | change)
    assert (get_status_and_reason(response)[0], cause in response.json()["detail"]) == (status, True)


@pytest.mark.parametrize(
    ("change", "status", "field"),
    [
        ({"step": -1}, 422, "step"),
        ({"step": True}, 422, "step"),
        ({"observation": [1]}, 422, "observation"),
        ({"observation": "x" * (MAX_OBSERVATION_CHARS + 1)}, 413, "observation"),
        ({"observation": ["a(b)"] * (MAX_FACTS + 1)}, 413, "observation"),
        ({"valid_action": []}, 422, "valid_action"),
        ({"feasibility": {"look": 2}}, 422, "feasibility.look"),
        ({"feasibility": {"lok": 1}}, 422, "feasibility"),
        ({"frames": ["a frame!"]}, 422, "frames[0]"),
    ],
)
def test_invalid_step_request_error_names_field(client, change, status, field):
    response = client.post(f"{begin_episode(client)}/steps", json=build_step_body(0) | change)
    assert (get_status_and_reason(response)[0], response.json()["field"]) == (status, field)


def test_invalid_page_or_id_returns_problem_document(client):
    assert client.get(begin_episode(client), params={"limit": "many"}).json()["field"] == "limit"
    assert get_status_and_reason(post_episode_step(client, "/v1/episodes/%00é:*", 0)) == (
        404,
        "unknown_episode",
    )


def test_episode_routes_have_timing_metrics_and_examples_but_no_cache(client):
    first, second = begin_episode(client), begin_episode(client)
    response = post_episode_step(client, first, 0)
    assert first != second
    assert "episodes.planner;dur=" in response.headers["server-timing"]
    assert (response.headers["cache-control"], "cached" in response.json()) == ("no-store", False)
    client.get(first)
    metrics = client.get("/metrics").text
    assert 'route="/v1/episodes/{id}/steps",status="200"' in metrics
    assert 'groundplan_episode_steps_total{source="planner"}' in metrics
    assert first not in metrics
    assert client.get("/v1/policies").json()["policies"] == {"planner": "planner"}

    paths = client.get("/openapi.json").json()["paths"]
    bodies = {
        path: paths[f"/v1/episodes{path}"]["post"]["requestBody"]["content"]["application/json"]["example"]
        for path in ("", "/{id}/steps", "/{id}/end")
    }
    created = client.post("/v1/episodes", json=bodies.pop("")).json()
    for path, body in bodies.items():
        assert client.post(f"/v1/episodes{path}".format_map(created), json=body).status_code == 200
