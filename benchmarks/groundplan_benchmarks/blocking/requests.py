"""Requests at or near the limits of each endpoint."""

import base64
from collections.abc import Iterator
from random import Random
from typing import Any, NamedTuple

from groundplan import api
from groundplan.api.cost_programs import MAX_PROGRAM_STAGES, MAX_TERMS
from groundplan.api.rewards import MAX_PLANS
from groundplan.api.trajectories import EXAMPLE_REQUEST as TRAJECTORY_REQUEST
from groundplan.control.demo import create_demo_scene
from groundplan.episodes.api import MAX_ACTIONS
from groundplan.worlds.behavior.initial_state import MAX_OBJECTS as MAX_KITCHEN_OBJECTS
from groundplan.worlds.pddl.demo import DOMAIN
from groundplan.worlds.pddl.json_scene import JsonSceneParser
from groundplan.worlds.pddl.scene_problem import format_scene_problem
from groundplan.worlds.virtualhome.graph import MAX_OBJECTS
from groundplan_benchmarks.harness.mutations import mutate_steps
from groundplan_benchmarks.harness.prompts import build_chat_request
from groundplan_benchmarks.harness.workloads import (
    JsonObject,
    build_house,
    build_kitchen,
    build_trace,
    build_warehouse,
)

MOST_GOALS = [f"INSIDE(box.{n}, cupboard)" for n in range(100, 630) if n % 41][: api.MAX_GOALS]
"""The maximum number of goals, for a house of at least 600 objects."""


class Request(NamedTuple):
    """A POST request. `{id}` in `path`, and a null `scene_id`, stand for the last one in a response."""

    name: str
    path: str
    fields: Any


def iter_house_requests(rng: Random) -> Iterator[Request]:
    """Yield requests about VirtualHome scenes of 20,000 objects and 16 MB."""
    world, scene = {"world": "virtualhome"}, build_house(MAX_OBJECTS, rng, neighbor_count=10)
    stored, goals = world | {"scene_id": None}, {"goals": ["INSIDE(box.100, freezer)"]}
    plan = ["WALK(box.100)", "GRAB(box.100)", "WALK(table)", "PUTBACK(box.100, table)"] * (api.MAX_STEPS // 4)
    yield Request("upload", "/v1/scenes", world | {"scene": scene})
    yield Request("spoons", "/v1/goals", stored | {"instruction": "Wash all the spoons"})
    yield Request("plan", "/v1/plan", stored | {"instruction": "Put the apple in the fridge"})
    yield Request("actions", "/v1/actions", stored | goals | {"export": "behaviortree"})
    yield Request("verify", "/v1/verify", stored | goals | {"plan": plan, "changes": True})
    yield Request("objects", "/v1/objects", stored)
    yield Request("applicable_actions", "/v1/applicable_actions", stored)
    yield Request("rewards", "/v1/rewards", stored | goals | {"plans": _mutate_plan(plan[:12], rng)})
    changes = {"vanished": [f"box.{n}" for n in range(1000, 19_000) if n % 41]}
    yield Request("scene_changes", "/v1/actions", stored | goals | {"scene_changes": changes})
    yield _build_tool_call("mcp", "create_plan", world | goals | {"scene": build_house(MAX_OBJECTS, rng, 3)})
    request = world | goals | {"scene": build_house(MAX_OBJECTS, rng, 2)}
    yield Request("playground", "/playground/scene", request | {"plan": plan[:4]})
    yield Request("playground_file", "/playground/file", request)
    yield Request("episode", "/v1/episodes", world | {"goal": goals["goals"], "scene": scene})
    steps = "/v1/episodes/{id}/steps"
    yield Request("episode_step", steps, {"step": 0, "observation": request["scene"]})
    valid_actions = [
        f"{verb}(box.{n})" for n in range(100, MAX_ACTIONS // 2) if n % 41 for verb in ("WALK", "GRAB")
    ]
    yield Request("episode_actions", steps, {"step": 1, "observation": [], "valid_actions": valid_actions})
    yield Request("episode_end", "/v1/episodes/{id}/end", {})


def iter_goal_requests(rng: Random) -> Iterator[Request]:
    """Yield requests with the most goals or plans, in scenes of ordinary size."""
    house = {"world": "virtualhome", "scene": build_house(600, rng)}
    goals = MOST_GOALS
    yield Request("actions", "/v1/actions", house | {"goals": goals})
    yield Request("subgoals", "/v1/subgoals", house | {"goals": goals})
    yield Request("stages", "/v1/actions", house | {"ordered_goals": [[goal] for goal in goals[:100]]})
    yield Request("plan", "/v1/plan", house | {"instruction": "Put all the boxes in the cupboard"})
    plans = _mutate_plan([f"{verb}(box.{n})" for n in range(100, 115) for verb in ("WALK", "GRAB")], rng)
    yield Request("rewards", "/v1/rewards", house | {"goals": goals[:5], "plans": plans})
    texts = [f"<think>{'Let me see. ' * 80}</think>" + "\n".join(plan) for plan in plans]
    yield Request("rewards_text", "/v1/rewards", house | {"goals": goals[:5], "plans": texts})
    yield Request(
        "plan_text", "/v1/verify", house | {"plan": "1. WALK(table)  # A comment\n" * api.MAX_STEPS}
    )


def iter_kitchen_requests(rng: Random) -> Iterator[Request]:
    """Yield requests about BEHAVIOR scenes of 5,000 objects."""
    world, stored = {"world": "behavior"}, {"world": "behavior", "scene_id": None}
    yield Request("upload", "/v1/scenes", world | {"scene": build_kitchen(MAX_KITCHEN_OBJECTS, rng)})
    yield Request("plan", "/v1/plan", stored | {"instruction": "Put the apples in the cabinet"})
    goals = ["(forall (?b - box) (exists (?j - jar) (not (inside ?b ?j))))"]
    yield Request("quantifiers", "/v1/actions", stored | {"goals": goals})
    plan = ["OPEN(fridge_1)", "CLOSE(fridge_1)"] * (api.MAX_STEPS // 2)
    yield Request("verify", "/v1/verify", stored | {"goals": goals, "plan": plan})


def iter_pddl_requests(rng: Random) -> Iterator[Request]:
    """Yield PDDL requests with problems of 2 MB and traces of 8 MB."""
    world, scene, goals = (
        {"world": "pddl", "domain": DOMAIN},
        build_warehouse(37_000, rng),
        ["(at rover bay1)"],
    )
    problem = format_scene_problem(DOMAIN, JsonSceneParser().load_scene(scene), goals)
    plan = ["(drive rover bay0 bay1)", "(drive rover bay1 bay0)"] * (api.MAX_STEPS // 2)
    yield Request("actions", "/v1/actions", world | {"problem": problem, "deadline_s": 8})
    yield Request("verify", "/v1/verify", world | {"problem": problem, "plan": plan})
    yield Request("scene", "/v1/verify", world | {"scene": scene, "goals": goals, "plan": plan[:1]})
    instruction = {"scene": build_warehouse(10_000, rng), "instruction": "Bring box0 to bay1"}
    yield Request("instruction", "/v1/goals", world | instruction)
    yield Request("episode", "/v1/episodes", world | {"scene": scene, "goal": ["(at rover bay0)"]})
    yield Request("episode_step", "/v1/episodes/{id}/steps", {"step": 0, "observation": scene})
    traces = [build_trace(100, rng) for _ in range(100)]
    yield Request("traces", "/v1/transitions", {"world": "pddl", "traces": traces})
    yield Request("playground_traces", "/playground/traces", traces)


def iter_chat_requests(rng: Random) -> Iterator[Request]:
    """Yield requests with the longest prompts and the largest images. Without a model, they are refused."""
    prompt = "x " * (api.MAX_PROMPT_LENGTH // 2)
    yield Request("prompt", "/v1/chat/completions", build_chat_request(prompt))
    messages = [{"role": "user", "content": "x " * 750}] * 10_000
    yield Request("messages", "/v1/chat/completions", {"model": "groundplan", "messages": messages})
    frames = [base64.b64encode(rng.randbytes(5_500_000)).decode()] * 2
    yield Request("frames", "/v1/ask", {"frames": frames, "question": "Is the door open?"})


def iter_malformed_requests(rng: Random) -> Iterator[Request]:
    """Yield the largest scenes with a fault at their end, so that they are read before they are refused."""
    house, kitchen = build_house(MAX_OBJECTS, rng, 10), build_kitchen(MAX_KITCHEN_OBJECTS, rng)
    scenes = {
        "edge_type": house | {"edges": [*house["edges"], {"from_id": []}]},
        "edge_id": house | {"edges": [*house["edges"], house["edges"][0] | {"to_id": 10**6}]},
        "node": house | {"nodes": [*house["nodes"][:-1], {"id": "x"}]},
        "list": house["edges"],
        "text": "x" * 15_000_000,
    }
    for name, scene in scenes.items():
        yield Request(name, "/v1/scenes", {"world": "virtualhome", "scene": scene})
    kitchen["facts"].append("ontop(box_0, bxo_1)")
    yield Request("kitchen", "/v1/scenes", {"world": "behavior", "scene": kitchen})
    yield Request("other_world", "/v1/scenes", {"world": "behavior", "scene": house})
    (warehouse := build_warehouse(37_000, rng))["facts"].append("(stored bxo1 bay0)")
    pddl_fields = {"world": "pddl", "domain": DOMAIN, "goals": ["(at rover bay1)"]}
    yield Request("warehouse", "/v1/actions", pddl_fields | {"scene": warehouse})


def iter_control_requests(rng: Random) -> Iterator[Request]:
    """Yield trajectory requests with the largest assets and the longest cost program."""
    scene = create_demo_scene() | {
        "assets": {"unused.stl": base64.b64encode(rng.randbytes(11_000_000)).decode()}
    }
    yield Request("assets", "/v1/trajectories", {"scene": scene, "instruction": "Put the cube in the drawer"})
    terms = [
        {"name": f"term{index}", "expression": " + ".join(["norm(hand - goal)"] * 8)}
        for index in range(MAX_TERMS)
    ]
    stages = [{"name": f"stage{index}", "costs": terms} for index in range(MAX_PROGRAM_STAGES)]
    program = {"cost_program": {"stages": stages}, "deadline_s": 10}
    yield Request("program", "/v1/trajectories", TRAJECTORY_REQUEST | program)
    yield Request("steps", "/v1/trajectories", TRAJECTORY_REQUEST | {"include_steps": True})


def _mutate_plan(plan: list[str], rng: Random) -> list[list[str]]:
    return [mutate_steps(plan, rng, 4) for _ in range(MAX_PLANS)]


def _build_tool_call(name: str, tool: str, arguments: JsonObject) -> Request:
    call = {"method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return Request(name, "/mcp", {"jsonrpc": "2.0", "id": 1} | call)
