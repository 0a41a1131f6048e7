"""A scene is uploaded once, and again only if the service has evicted it."""

import json

import httpx
import pytest

from groundplan import Client, errors
from groundplan.worlds.behavior import demo as behavior
from groundplan.worlds.virtualhome.demo import demo_scene
from support import format_without_ids

BALL = {"id": 900, "class_name": "ball", "properties": ["GRABBABLE"], "states": []}


class SceneEvictingTransport(httpx.HTTPTransport):
    """Forwards requests to a real server, but returns 404 for the next `denials` requests with a scene id."""

    def __init__(self):
        super().__init__()
        self.bodies, self.denials = [], 0

    def handle_request(self, request):
        self.bodies.append(body := json.loads(request.content))
        if self.denials and "scene_id" in body:
            self.denials -= 1
            return httpx.Response(404, json={"code": "unknown_scene", "detail": "gone"})
        return super().handle_request(request)


def test_scene_changes_accumulate_without_mutating_parent(any_client):
    start = any_client.upload(demo_scene())
    opened = start.changed(added="OPEN(freezer)")
    closed = opened.changed(added=["CLOSED(Freezer.17)"], removed=["OPEN(freezer.17)"])
    lengths = [len(any_client.actions(scene, "OPEN(freezer)").plan) for scene in (closed, opened, start)]
    assert lengths == [2, 0, 2]
    assert start.scene_id == closed.scene_id != opened.scene_id


def test_uploaded_scene_remembers_world(any_client):
    scene = any_client.upload(behavior.demo_scene()).changed(added="open(fridge_1)")
    assert any_client.actions(scene, "not open(fridge_1)").plan == ["CLOSE(fridge_1)"]


def test_invalid_scene_change_error_names_entry(any_client):
    with pytest.raises(errors.InvalidRequest, match=r"removed\[0\]: OPEN\(freezer.17\) does not hold"):
        any_client.actions(any_client.upload(demo_scene()).changed(removed="OPEN(freezer)"), [])


def test_only_new_changes_are_sent(gateway):
    client = Client(gateway, transport=(transport := SceneEvictingTransport()))
    scene = client.upload(demo_scene())
    for fact in ("OPEN(freezer)", "ON(toaster)"):
        client.actions(scene := scene.changed(added=fact), fact)
    assert [body.get("scene_changes") for body in transport.bodies[2:]] == [[{"added": ["ON(toaster)"]}]]
    assert ["scene" in body for body in transport.bodies] == [True, False, False]


def test_evicted_scene_is_rebuilt_from_change_history(gateway):
    client = Client(gateway, transport=(transport := SceneEvictingTransport()))
    original_scene = demo_scene()
    scene = client.upload(original_scene)
    original_scene.clear()  # The caller's own object may change after the upload.
    for _ in range(2):
        scene = scene.changed(appeared=BALL, added="INSIDE(ball, kitchen)").changed(vanished="ball")
    for _ in range(3000):  # More changes than one request may hold.
        scene = scene.changed(added="OFF(toaster)").changed(added="ON(toaster)")
    before = client.actions(scene, "OFF(toaster)")
    transport.denials = 2
    after = client.actions(scene, "OFF(toaster)")
    assert (format_without_ids(after.plan), after.scene_id) == (
        "WALK(toaster) SWITCHOFF(toaster)",
        before.scene_id,
    )
    transport.denials = 100
    with pytest.raises(errors.UnknownScene):
        client.actions(scene, "OFF(toaster)")


def test_uploaded_scene_works_with_another_service(remote_client, wheel, encoder):
    scene = remote_client.upload(demo_scene()).changed(added="ON(toaster)")
    with Client() as new_client:
        assert new_client.actions(scene, "ON(toaster)").plan == []
