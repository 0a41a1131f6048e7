"""Routes through doors, in a house whose rooms form the chain kitchen, living room, bedroom, bathroom."""

import pytest

from groundplan import Client
from groundplan.errors import InvalidRequest, NoPlan
from support import build_house, format_without_ids
from support.virtualhome_physics import DOORS, build_house_with_doors
from worlds.support import apply_observation, create_belief, select_next_action

WASHER_GOALS = ["ON(washing_machine)"]
WASHER_PLAN = ["WALK(washing_machine)", "SWITCHON(washing_machine)"]
RING_DOORS = DOORS | {104: ("kitchen", "bathroom")}


@pytest.fixture(scope="module")
def client():
    with Client() as in_process_client:
        yield in_process_client


@pytest.mark.parametrize("avoided", ["bedroom", "INSIDE(character, bedroom)"])
@pytest.mark.parametrize("task", [{"goals": WASHER_GOALS}, {"goals": [], "must_do": ["TOUCH(toilet)"]}])
@pytest.mark.parametrize("method", ["actions", "subgoals"])
def test_avoided_room_on_every_route_is_no_plan(client, method, task, avoided):
    with pytest.raises(NoPlan, match=r"every route .* bedroom"):
        getattr(client, method)(scene=build_house_with_doors(), avoid=[avoided], **task)


def test_walk_across_avoided_room_is_rejected(client):
    scene = build_house_with_doors()
    verdict = client.verify(scene=scene, plan=WASHER_PLAN, goals=WASHER_GOALS, avoid=["bedroom"]).verdict
    assert (verdict.status, verdict.step) == ("rejected", 0)


def test_carried_object_avoids_room_on_route(client):
    with pytest.raises(NoPlan, match="every route"):
        client.actions(
            scene=build_house_with_doors(),
            goals=["ON(cat, bathroom_counter)"],
            avoid=["INSIDE(cat, bedroom)"],
        )


def test_detour_around_avoided_room_is_explicit(client):
    task = {
        "scene": build_house_with_doors(doors=RING_DOORS),
        "goals": ["OPEN(dresser)"],
        "avoid": ["living_room"],
    }
    response = client.actions(**task)
    assert format_without_ids(response.plan) == "WALK(bathroom) WALK(dresser) OPEN(dresser)"
    assert response.verdict.status == "verified"
    verdict = client.verify(plan=response.plan[1:], **task).verdict
    assert verdict.status == "assumed"
    assert "not through living_room" in verdict.assumptions[0]


def test_planner_opens_each_door_from_its_near_side(client):
    response = client.actions(scene=build_house_with_doors(closed=DOORS), goals=WASHER_GOALS)
    assert response.plan[:-2] == [f"{verb}(door.{door_id})" for door_id in DOORS for verb in ("WALK", "OPEN")]
    assert response.verdict.status == "verified"
    assert response.side_effects == [f"OPEN(door.{door_id})" for door_id in DOORS]


def test_subgoals_open_door(client):
    response = client.subgoals(scene=build_house_with_doors(closed=[103]), goals=WASHER_GOALS)
    assert "OPEN(door.103)" in response.subgoals
    assert response.verdict.status == "verified"


def test_planner_closes_door_behind_robot_on_request(client):
    goals = ["INSIDE(character, bathroom)", "CLOSED(door.103)"]
    response = client.actions(scene=build_house_with_doors(closed=[103]), goals=goals)
    assert format_without_ids(response.plan) == "WALK(door) OPEN(door) WALK(bathroom) WALK(door) CLOSE(door)"


def test_walk_through_closed_door_is_assumed(client):
    verdict = client.verify(
        scene=build_house_with_doors(closed=[102]), plan=WASHER_PLAN, goals=WASHER_GOALS
    ).verdict
    assert verdict.status == "assumed"
    assert [text.split()[0] for text in verdict.assumptions] == ["door.102"]


def test_open_detour_needs_no_assumption(client):
    scene = build_house_with_doors(closed=[104], doors=RING_DOORS)
    assert client.verify(scene=scene, plan=WASHER_PLAN, goals=WASHER_GOALS).verdict.status == "verified"


@pytest.mark.parametrize(
    "constraints", [{"avoid": ["door.103"]}, {"avoid": ["OPEN(door.103)"]}, {"skills": ["WALK", "SWITCHON"]}]
)
def test_door_that_must_stay_closed_is_no_plan(client, constraints):
    with pytest.raises(NoPlan, match=r"door\.103"):
        client.actions(scene=build_house_with_doors(closed=[103]), goals=WASHER_GOALS, **constraints)


def test_planner_takes_other_door_if_one_is_avoided(client):
    scene = build_house_with_doors(closed=[103, 104], doors=RING_DOORS)
    assert "OPEN(door.103)" in client.actions(scene=scene, goals=WASHER_GOALS, avoid=["door.104"]).plan


def test_door_closed_by_scene_changes_is_opened(client):
    scene, changes = client.upload(build_house_with_doors()), [{"added": ["CLOSED(door.103)"]}]
    assert "OPEN(door.103)" not in client.actions(scene=scene, goals=WASHER_GOALS).plan
    assert "OPEN(door.103)" in client.actions(scene=scene, scene_changes=changes, goals=WASHER_GOALS).plan


def test_scene_without_doors_has_direct_walks(client):
    response = client.actions(scene=build_house(), goals=WASHER_GOALS, avoid=["bedroom"])
    assert (response.verdict.status, len(response.plan)) == ("verified", 2)


def test_unknown_route_is_assumed_if_it_has_obstacles(client):
    scene = build_house_with_doors(doors={103: DOORS[103]})
    assert client.actions(scene=scene, goals=WASHER_GOALS).verdict.status == "verified"
    verdict = client.actions(scene=scene, goals=WASHER_GOALS, avoid=["bedroom"]).verdict
    assert verdict.status == "assumed"
    assert "bedroom" in verdict.assumptions[0]


def start_episode(**goal):
    belief = create_belief("virtualhome", {"goals": WASHER_GOALS, **goal})
    return apply_observation(belief, build_house_with_doors())


def test_episode_replans_when_door_closes():
    action, belief = select_next_action(start_episode())
    assert action.startswith("WALK(washing_machine")
    belief = apply_observation(belief, ["CLOSED(door.102)"], last_action=action, failed=True)
    assert select_next_action(belief)[0] == "WALK(door.102)"


def test_episode_does_not_cross_avoided_room():
    with pytest.raises(NoPlan, match="every route"):
        select_next_action(start_episode(avoid=["bedroom"]))


def test_episode_observation_must_locate_character():
    graph = build_house_with_doors(without=["character"])
    graph["nodes"] = [node for node in graph["nodes"] if node["class_name"] != "character"]
    with pytest.raises(InvalidRequest, match="add the character"):
        apply_observation(start_episode(), graph)
