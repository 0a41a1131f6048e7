"""The rendering data sent to the page, and the routes that serve it."""

from random import Random

import httpx
import pytest

from groundplan.logic.goal import Goal
from groundplan.logic.world import PreconditionError
from groundplan.planning.problem import Problem, SearchNode, parse_planning_problem
from groundplan.playground.storyboard import build_storyboard
from groundplan.worlds.behavior import demo, parser
from groundplan.worlds.registry import WORLDS
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.scene import parse_scene
from support import (
    build_house,
    build_virtualhome_request,
    create_test_deadline,
    get_object_name,
    sample_virtualhome_walk,
)
from support.prompts import ACTION_PROMPT, SUBGOAL_PROMPT, TRANSITION_PROMPT


def get_final_elements(board):
    object_views = dict(board.object_views)
    for frame in board.changes:
        object_views |= frame.object_views
    return {name: view for name, view in object_views.items() if view}


def render_state(world, scene, state):
    renderer = WORLDS[world].create_world().create_renderer(scene)
    return {
        name: view for name in renderer.get_object_names() if (view := renderer.describe_object(state, name))
    }


@pytest.mark.parametrize("seed", range(10))
def test_accumulated_changes_equal_final_state(seed):
    scene = parse_scene(demo_scene())
    problem, run = Problem(scene, Goal()), SearchNode(scene.initial_state)
    for action in sample_virtualhome_walk(scene, Random(seed), 40):
        try:
            run = problem.apply_action(run, action)
        except PreconditionError:
            continue
    board = build_storyboard(
        WORLDS["virtualhome"].create_world(),
        problem,
        list(map(str, run.extract_plan())),
        create_test_deadline(),
    )
    assert len(board.changes) > 10
    assert get_final_elements(board) == render_state("virtualhome", scene, run.state)


def test_sliced_object_is_replaced_by_halves():
    problem = parse_planning_problem(
        parser.parse_scene(demo.demo_scene()), ["sliced(apple_1)", "open(fridge_1)"]
    )
    steps = ["OPEN(fridge_1)", "LEFT_GRASP(knife_1)", "SLICE(apple_1)", "CLOSE(fridge_1)"]
    board = build_storyboard(WORLDS["behavior"].create_world(), problem, steps, create_test_deadline())
    end = get_final_elements(board)
    assert "apple_1_part_0" not in board.object_views
    assert "apple_1" not in end
    assert end["apple_1_part_0"].place == end["apple_1_part_1"].place == ("in", "fridge_1")
    assert end["knife_1"].place == ("left hand", "agent")
    assert [aim.toggle_steps for aim in board.goal_progress] == [[3], [1, 4]]


def test_location_is_innermost_support():
    scene = parse_scene(build_house(edges=["food_apple ON plate"]))
    object_views = render_state("virtualhome", scene, scene.initial_state)
    assert object_views[get_object_name("food_apple")].place == ("on", get_object_name("plate"))


@pytest.mark.parametrize(
    ("steps", "step", "expected_reason"),
    [(["WALK(cat)", "GRAP(cat)"], 1, "did you mean 'GRAB'"), (["GRAB(cat)", "GRAP(cat)"], 0, "out of reach")],
)
def test_first_syntax_or_precondition_error_is_reported(steps, step, expected_reason):
    board = build_storyboard(
        WORLDS["virtualhome"].create_world(),
        parse_planning_problem(parse_scene(demo_scene()), []),
        steps,
        create_test_deadline(),
    )
    assert (board.verdict.step, len(board.changes)) == (step, step)
    assert expected_reason in board.verdict.reason


@pytest.fixture
def http_client(site_url):
    with httpx.Client(base_url=site_url, trust_env=False, timeout=30) as client:
        yield client


def test_verdict_and_changes_match_verify_endpoint(http_client):
    body = build_virtualhome_request(
        goals=["ON(toaster)"], plan=["WALK(toaster)", "SWITCHON(toaster)", "OPEN(freezer)"]
    )
    board = http_client.post("/playground/scene", json=body).json()
    public = http_client.post("/v1/verify", json=body | {"changes": True}).json()
    assert (board["verdict"], board["side_effects"]) == (public["verdict"], public["side_effects"])
    assert [{key: frame[key] for key in public["changes"][0]} for frame in board["changes"]] == public[
        "changes"
    ]


def test_facts_absent_from_prompt_render_as_unknown(http_client):
    object_views = http_client.post("/playground/prompt", json={"prompt": ACTION_PROMPT}).json()[
        "object_views"
    ]
    assert object_views["cupboard.40"]["states"] == ["open?"]
    assert object_views["cupboard.40"]["room"] is None
    assert [name for name, view in object_views.items() if view["form"] == "room"] == ["bathroom.3"]
    object_views = http_client.post("/playground/prompt", json={"prompt": SUBGOAL_PROMPT}).json()[
        "object_views"
    ]
    assert object_views["character.162"]["states"] == ["standing?"]


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("scene", build_virtualhome_request(plan=[], world="mars"), "world"),
        ("scene", build_virtualhome_request(plan=[], scene={}), "scene"),
        ("prompt", {"prompt": "Hello"}, "prompt"),
        ("prompt", {"prompt": TRANSITION_PROMPT}, "prompt"),
        ("answer", {"prompt": ACTION_PROMPT, "output": "I cannot help with that."}, "output"),
    ],
)
def test_invalid_request_error_names_field(http_client, route, body, field):
    response = http_client.post(f"/playground/{route}", json=body)
    assert (response.status_code, response.json()["field"]) == (422, field)


def test_compute_routes_require_same_origin_and_api_key(http_client, authenticated_site):
    for route in ("scene", "prompt", "answer", "example-prompts"):
        method, path = "GET" if "example" in route else "POST", f"/playground/{route}"
        assert (
            http_client.request(method, path, headers={"Origin": "http://elsewhere.test"}).status_code == 403
        )
        assert http_client.request(method, authenticated_site[0] + path).status_code == 401


def test_static_route_serves_only_playground_files(http_client):
    assert "default-src 'none'" in http_client.get("/").headers["content-security-policy"]
    for path in ("%2e%2e/routes.py", "%2Fetc%2Fhostname", "js", "%00"):
        assert http_client.get(f"/playground/static/{path}").status_code == 404
