import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from groundplan.worlds.virtualhome.demo import demo_requests
from groundplan_gateway.bodies import MAX_BODY_BYTES
from support import build_house, build_virtualhome_request, get_object_name


def build_modified_request(part, index, **fields):
    graph = build_house()
    graph[part][index] |= fields
    return build_virtualhome_request(scene=graph, goals=[])


@pytest.mark.parametrize(
    ("body", "field", "cause"),
    [
        (build_virtualhome_request(goal=["ON(toaster)"]), "goal", "did you mean 'goals'?"),
        (build_virtualhome_request(goals=[], mustdo=["TOUCH"]), "mustdo", "did you mean 'must_do'?"),
        (build_virtualhome_request(), "goals", "required"),
        (build_virtualhome_request(goals="ON(toaster)"), "goals", "list"),
        (build_virtualhome_request(goals=[], world="virtual_home"), "world", "did you mean 'virtualhome'?"),
        (build_virtualhome_request(goals=[], deadline_s=0), "deadline_s", "greater than 0"),
        (build_virtualhome_request(goals=[], deadline_s=5e-324), "deadline_s", "too small"),
        (
            build_virtualhome_request(goals=["ON(cat, bed)", "ON(toster.12)"]),
            "goals[1]",
            f"did you mean '{get_object_name('toaster')}'?",
        ),
        (
            build_virtualhome_request(goals=["ON(television.9999)"]),
            "goals[0]",
            f"the scene has {get_object_name('television')}",
        ),
        (build_virtualhome_request(goals=["ON(television)"]), "goals[0]", "add the id"),
        (
            build_virtualhome_request(goals=["ON(apple, bed)"]),
            "goals[0]",
            f"did you mean '{get_object_name('food_apple')}'?",
        ),
        (build_virtualhome_request(goals=["OPENED(freezer)"]), "goals[0]", "did you mean 'OPEN'?"),
        (build_virtualhome_request(goals=["CLOSE(freezer)"]), "goals[0]", "the state is CLOSED"),
        (
            build_virtualhome_request(goals=["ON(toaster) and OFF(phone)"]),
            "goals[0]",
            "expected a single NAME",
        ),
        (build_virtualhome_request(must_do=["TOUCH|TUOCH"]), "must_do[0]", "did you mean 'TOUCH'?"),
        (build_virtualhome_request(must_do=["PUTIN(cat)"]), "must_do[0]", "takes 2 objects, not 1"),
        (build_virtualhome_request(goals=[], avoid=["dog"]), "avoid[0]", "unknown object"),
        (build_virtualhome_request(goals=[], skills=["WALK", "GRASP"]), "skills[1]", "did you mean 'GRAB'?"),
        (build_virtualhome_request(goals=[], scene=None), "scene", "required"),
        (build_virtualhome_request(goals=[], scene={"nodes": []}), "scene", "`edges`"),
        (build_virtualhome_request(goals=[], scene={"nodes": [], "edges": []}), "scene.nodes", "'character'"),
        (
            build_virtualhome_request(goals=[], scene=build_house(without=["character"])),
            "scene.edges",
            "in no room",
        ),
        (build_modified_request("nodes", 7, id="seven"), "scene.nodes[7].id", "Expected `int`"),
        (build_modified_request("nodes", 7, id=1), "scene.nodes[7].id", "already describes kitchen.1"),
        (build_modified_request("nodes", 7, states=["OF"]), "scene.nodes[7].states", "did you mean 'OFF'?"),
        (
            build_modified_request("nodes", 7, states=["ON", "OFF"]),
            "scene.nodes[7].states",
            "both OFF and ON",
        ),
        (
            build_modified_request("nodes", 7, properties=["GRABABLE"]),
            "scene.nodes[7].properties",
            "'GRABBABLE'?",
        ),
        (
            build_modified_request("edges", 3, relation_type="INSIED"),
            "scene.edges[3].relation_type",
            "'INSIDE'?",
        ),
        (build_modified_request("edges", 3, to_id=9999), "scene.edges[3].to_id", "no node has the id 9999"),
    ],
)
def test_invalid_request_error_names_field_and_cause(client, body, field, cause):
    response = client.post("/v1/actions", json=body)
    problem = response.json()
    assert response.headers["content-type"] == "application/problem+json"
    assert (response.status_code, problem["status"], problem["code"]) == (422, 422, "invalid_request")
    assert problem["field"] == field
    assert cause in problem["detail"]


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b"{", b'{"world": "\xff"}', b'{"world": "\\ud800"}', b'{"scene":' + b"[" * 100_000],
)
def test_non_object_body_is_rejected(client, content):
    assert client.post("/v1/actions", content=content).json()["field"] == "body"


def test_duplicate_field_is_rejected(client):
    body = json.dumps(build_virtualhome_request(goals=["ON(toaster)"]))[:-1] + ', "goals": []}'
    assert (
        client.post("/v1/actions", content=body).json()["detail"]
        == "goals: duplicate field; merge its values"
    )


def test_oversized_input_is_rejected(client):
    assert client.post("/v1/actions", content=iter([b" " * (MAX_BODY_BYTES + 1)])).status_code == 413
    assert (
        client.post("/v1/actions", json=build_virtualhome_request(goals=["ON(toaster)"] * 501)).json()["code"]
        == "too_large"
    )


def test_unreachable_goal_error_names_goal(client):
    response = client.post("/v1/subgoals", json=build_virtualhome_request(goals=["ON(toaster)", "ON(bed)"]))
    assert (response.status_code, response.json()["code"]) == (422, "no_plan")
    assert response.json()["goals"] == [f"ON({get_object_name('bed')})"]


def test_cross_origin_request_without_key_is_forbidden(client, gateway):
    def get_status(**headers):
        return client.post(
            "/v1/actions", json=build_virtualhome_request(goals=[]), headers=headers
        ).status_code

    assert get_status(Origin=gateway) == 200
    assert get_status(Origin="http://pages.invalid") == 403
    assert get_status(Origin="http://pages.invalid:80", Host="pages.invalid:80") == 403


def test_unknown_path_or_method_returns_problem_document(client):
    assert client.get("/v1/nothing").json()["code"] == "not_found"
    assert client.get("/v1/actions").json()["code"] == "method_not_allowed"


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text("ON(cat.1, |)not \0é"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["nodes", "edges", "id"]), inner)
    ),
)


@settings(derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(list(demo_requests())),
    st.sampled_from(
        ["scene", "goals", "must_do", "avoid", "skills", "plan", "instruction", "actions", "deadline_s"]
    ),
    _JSON,
)
def test_arbitrary_field_value_never_returns_500(client, endpoint, field, value):
    assert client.post(f"/v1/{endpoint}", json=demo_requests()[endpoint] | {field: value}).status_code != 500


def _build_behavior_request(size, facts):
    objects = [{"name": f"box_{n}", "properties": ["sliceable"]} for n in range(size)]
    return {"world": "behavior", "scene": {"objects": objects, "facts": facts}}


def test_large_scenes_are_accepted_up_to_limits(client):
    def get_upload_status(body):
        return client.post("/v1/scenes", json=body).status_code

    assert (
        get_upload_status(_build_behavior_request(101, [f"inside(box_{n}, box_{n + 1})" for n in range(100)]))
        == 200
    )
    assert (
        get_upload_status(_build_behavior_request(102, [f"inside(box_{n}, box_{n + 1})" for n in range(101)]))
        == 413
    )
    row = [f"nextto(box_{n}, box_{n + 1})" for n in range(1999)]
    reply = client.post(
        "/v1/verify",
        json=_build_behavior_request(2000, row + [f"sliced(box_{n})" for n in range(2000)])
        | {"goals": ["nextto(box_7_part_0, box_8_part_1)"], "plan": []},
    )
    assert reply.json()["verdict"] == {"status": "verified"}


def test_closest_name_is_suggested_in_large_scene(client):
    reply = client.post(
        "/v1/actions", json=_build_behavior_request(3000, []) | {"goals": ["sliced(bx_2718)"]}
    )
    assert "did you mean 'box_2718'?" in reply.json()["detail"]
