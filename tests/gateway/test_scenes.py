import json
import time
from random import Random

import httpx
import pytest
import redis

from groundplan.logic.world import PreconditionError
from groundplan.worlds.behavior import demo as kitchen
from groundplan.worlds.behavior import parser as behavior
from groundplan.worlds.behavior.vocabulary import VERBS
from groundplan.worlds.changes import ChangedScene, EncodedScene, SceneChange
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.scene import parse_scene
from groundplan.worlds.virtualhome.state import DYNAMIC_RELATIONS
from groundplan_benchmarks.harness.servers import serve_gateway
from support import (
    build_house,
    build_virtualhome_request,
    format_without_ids,
    get_object_name,
    sample_virtualhome_walk,
)

MUG = {"id": 900, "class_name": "mug", "properties": ["GRABBABLE"], "states": []}


def upload_scene(client, scene=None, world="virtualhome"):
    response = client.post("/v1/scenes", json={"world": world, "scene": scene or demo_scene()})
    return response.raise_for_status().json()["scene_id"]


def post_with_scene_id(client, scene_id, endpoint="actions", world="virtualhome", **fields):
    return client.post(f"/v1/{endpoint}", json={"world": world, "scene_id": scene_id} | fields).json()


def test_scene_id_shares_cached_responses_with_inline_scene(client):
    whole = client.post("/v1/actions", json=build_virtualhome_request(goals=["OPEN(dresser)"])).json()
    assert whole["scene_id"] == upload_scene(client)
    assert post_with_scene_id(client, whole["scene_id"], goals=["OPEN(dresser)"]) == whole | {"cached": True}
    assert (
        post_with_scene_id(client, whole["scene_id"], "plan", instruction="Open the dresser")["plan"]
        == whole["plan"]
    )


def test_scene_id_depends_on_content_not_formatting(client):
    unnormalized = demo_scene()
    for node in unnormalized["nodes"]:
        node |= {"bounding_box": [0.5], "states": [state.lower() for state in reversed(node["states"])]}
    body = json.dumps({"scene": unnormalized, "world": "VirtualHome"}, indent=2, sort_keys=True)
    assert client.post("/v1/scenes", content=body).json()["scene_id"] == upload_scene(client)
    opened = post_with_scene_id(
        client, upload_scene(client), "scenes", scene_changes={"added": ["OPEN(dresser)"]}
    )["scene_id"]
    assert upload_scene(client) != opened == upload_scene(client, build_house({"dresser": "OPEN"}))


@pytest.mark.parametrize(
    ("world", "scene", "goals"),
    [
        ("virtualhome", demo_scene(), ["INSIDE(food_apple, freezer)", "ON(milk, bed)"]),
        ("behavior", kitchen.demo_scene(), ["sliced(apple_1)", "nextto(jar_1, plate_1)", "soaked(rag_1)"]),
    ],
)
def test_changes_from_verify_are_accepted_as_scene_changes(client, world, scene, goals):
    start = scene_id = upload_scene(client, scene, world)
    plan = post_with_scene_id(client, start, world=world, goals=goals)["plan"]
    changes = post_with_scene_id(client, start, "verify", world, goals=goals, plan=plan, changes=True)[
        "changes"
    ]
    for done, change in enumerate(changes, 1):
        reply = post_with_scene_id(
            client, scene_id, "verify", world, scene_changes=change, goals=goals, plan=plan[done:]
        )
        assert reply["verdict"]["status"] in ("verified", "assumed")
        scene_id = reply["scene_id"]
    assert post_with_scene_id(client, scene_id, world=world, goals=goals)["plan"] == []
    assert post_with_scene_id(client, start, world=world, scene_changes=changes, goals=goals)["plan"] == []
    assert post_with_scene_id(client, start, world=world, goals=goals)["plan"] == plan


def test_changed_scene_matches_equivalent_inline_scene(client):
    scene = demo_scene()
    ids = {node["class_name"]: node["id"] for node in scene["nodes"]}
    scene["edges"].remove({"from_id": ids["cat"], "relation_type": "ON", "to_id": ids["couch"]})
    scene["edges"].append({"from_id": ids["cat"], "relation_type": "ON", "to_id": ids["bed"]})
    change, goals = {"removed": ["ON(cat, couch)"], "added": ["ON(cat, bed)"]}, ["CLOSE(character, cat)"]
    client.headers["Cache-Control"] = "no-store"
    whole = (
        client.post("/v1/actions", json=build_virtualhome_request(scene=scene, goals=goals))
        .raise_for_status()
        .json()
    )
    assert post_with_scene_id(client, upload_scene(client), scene_changes=change, goals=goals) == whole


def test_scene_changes_add_and_remove_objects(client):
    change = {"appeared": [MUG], "added": ["INSIDE(mug, bedroom)"], "vanished": ["cat"]}
    reply = post_with_scene_id(client, upload_scene(client), scene_changes=change, must_do=["GRAB(mug)"])
    assert format_without_ids(reply["plan"]).startswith("WALK(mug) GRAB(mug)")
    assert "unknown object" in post_with_scene_id(client, reply["scene_id"], must_do=["TOUCH(cat)"])["detail"]

    change = {"appeared": [{"name": "jar_3", "properties": ["openable"]}], "vanished": ["jar_1", "jar_2"]}
    scene_id = upload_scene(client, kitchen.demo_scene(), "behavior")
    goals = ["(forall (?j - jar) (open ?j))"]
    assert post_with_scene_id(client, scene_id, world="behavior", scene_changes=change, goals=goals)[
        "plan"
    ] == ["OPEN(jar_3)"]


@pytest.mark.parametrize(
    ("changes", "field", "cause"),
    [
        ({"removed": ["OPEN(freezer)"]}, "scene_changes.removed[0]", "does not hold"),
        ({"added": ["not CLOSED(freezer)"]}, "scene_changes.added[0]", "under `removed`"),
        ([{}, {"added": ["ON(toster)"]}], "scene_changes[1].added[0]", get_object_name("toaster")),
        ({"add": []}, "scene_changes.add", "did you mean 'added'?"),
        ({"added": ["HOLDS(character, cat)"]}, "scene_changes.added[0]", "which hand"),
        ({"added": ["INSIDE(character, bedroom)"]}, "scene_changes", "remove one INSIDE fact"),
        ({"vanished": ["kitchen"]}, "scene_changes", "in no room"),
        ({"vanished": ["character"]}, "scene_changes", "cannot vanish"),
        ({"appeared": [MUG | {"id": 1}]}, "scene_changes.appeared[0].id", "already describes kitchen.1"),
        ({"appeared": [MUG | {"states": ["OF"]}]}, "scene_changes.appeared[0].states", "'OFF'?"),
    ],
)
def test_invalid_scene_change_error_names_field_and_cause(client, changes, field, cause):
    problem = post_with_scene_id(client, upload_scene(client), scene_changes=changes, goals=[])
    assert (problem["code"], problem["field"]) == ("invalid_request", field)
    assert cause in problem["detail"]


def test_unknown_or_conflicting_scene_id_is_rejected(client):
    assert post_with_scene_id(client, "0" * 32, goals=[])["status"] == 404
    assert (
        post_with_scene_id(client, upload_scene(client), world="behavior", goals=[])["code"]
        == "unknown_scene"
    )
    assert (
        post_with_scene_id(client, upload_scene(client), scene=demo_scene(), goals=[])["field"] == "scene_id"
    )
    assert post_with_scene_id(client, None, scene_changes={}, goals=[])["field"] == "scene_id"


def test_scenes_are_shared_per_key_through_redis_and_survive_its_failure(redis_server):
    process, address = redis_server
    options = "--offline", "--redis-url", address
    variables = {"GROUNDPLAN_API_KEYS": "ann,bob"}
    with (
        serve_gateway(*options, variables=variables) as one,
        serve_gateway(*options, variables=variables) as other,
        httpx.Client(base_url=one, headers={"Authorization": "Bearer ann"}, trust_env=False) as first,
        httpx.Client(base_url=other, headers={"Authorization": "Bearer ann"}, trust_env=False) as second,
        httpx.Client(base_url=one, headers={"Authorization": "Bearer bob"}, trust_env=False) as other_tenant,
        redis.from_url(address) as store,
    ):
        toaster_on_id = post_with_scene_id(
            first, upload_scene(first), "scenes", scene_changes={"added": ["ON(toaster)"]}
        )["scene_id"]
        assert post_with_scene_id(second, toaster_on_id, goals=["ON(toaster)"])["plan"] == []
        assert post_with_scene_id(other_tenant, toaster_on_id, goals=[])["code"] == "unknown_scene"
        assert -1 not in map(store.ttl, store.scan_iter())

        for key in store.scan_iter():
            store.set(key, b"garbage")
        assert post_with_scene_id(second, upload_scene(first), goals=["OFF(toaster)"])["plan"] == []

        process.kill()
        opened = upload_scene(first, build_house({"dresser": "OPEN"}))
        assert post_with_scene_id(first, opened, goals=["OPEN(dresser)"])["plan"] == []
        assert post_with_scene_id(second, opened, goals=[])["code"] == "unknown_scene"


def test_scene_expires_after_ttl():
    with (
        serve_gateway("--offline", "--scene-ttl-s", "1") as url,
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        scene_id = upload_scene(client)
        time.sleep(1.1)
        assert post_with_scene_id(client, scene_id, goals=[])["code"] == "unknown_scene"


def replay_as_scene_changes(parse_scene, scene, plan):
    """After each applicable action, yield the world model's state and the state obtained by applying scene
    changes.
    """
    state, tracked_scene = scene.initial_state, scene
    for action in plan:
        try:
            before, state = state, scene.apply_action(state, action)
        except PreconditionError:
            continue
        added, removed = (list(map(str, facts)) for facts in scene.diff_states(before, state))
        changed = parse_scene(ChangedScene(tracked_scene, [SceneChange(added=added, removed=removed)]))
        tracked_scene = parse_scene(EncodedScene(changed.encode_scene()))
        assert tracked_scene.encode_scene() == changed.encode_scene()
        yield state, tracked_scene.initial_state


@pytest.mark.parametrize("seed", range(10))
def test_virtualhome_scene_changes_match_world_model(seed):
    def get_facts(state):
        scene_objects = state.graph.objects.values()
        edges = [
            {(t.id, b) for t in scene_objects for b in state.get_relation(name).get_targets(t.id)}
            for name in DYNAMIC_RELATIONS
        ]
        return edges, [state.get_object_states(scene_object) for scene_object in scene_objects]

    scene = parse_scene(demo_scene())
    original_bytes = scene.encode_scene()
    for state, tracked_state in replay_as_scene_changes(
        parse_scene, scene, sample_virtualhome_walk(scene, Random(seed), 40)
    ):
        assert get_facts(tracked_state) == get_facts(state)
    assert scene.encode_scene() == original_bytes


@pytest.mark.parametrize("seed", range(10))
def test_behavior_scene_changes_match_world_model(seed):
    scene, rng = behavior.parse_scene(kitchen.demo_scene()), Random(seed)
    verbs, names = rng.choices(list(VERBS), k=3000), list(scene.objects.by_name)
    plan = [scene.parse_action(f"{verb}({', '.join(rng.sample(names, VERBS[verb]))})") for verb in verbs]
    for state, tracked_state in replay_as_scene_changes(behavior.parse_scene, scene, plan):
        assert set(tracked_state.get_facts()) == set(state.get_facts())
