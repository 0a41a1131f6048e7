"""The calls that `bench interfaces` times, on generated input of the usual size times `scale`."""

import json
from base64 import b64decode
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from groundplan import Client
from groundplan.runtime.concurrency import run_sync
from groundplan.worlds.pddl.demo import DOMAIN
from groundplan.worlds.pddl.json_scene import JsonSceneParser
from groundplan.worlds.pddl.scene_problem import format_scene_problem
from groundplan_benchmarks.harness.mutations import mutate_steps
from groundplan_benchmarks.harness.workloads import (
    build_house,
    build_kitchen,
    build_photo,
    build_trace,
    build_warehouse,
)

_HOUSE_OBJECTS, _NEIGHBOR_COUNT, _KITCHEN_OBJECTS, _BOX_COUNT = 290, 22, 30, 10
_GOAL_COUNT, _PLAN_COUNT, _TRACE_STEPS, _EPISODE_STEPS = 5, 100, 100, 3


class Operation(NamedTuple):
    """A client `call`, and the `command` that does the same. Each non-string argument is a file's content."""

    call: Callable[[Client], object]
    command: Sequence[Any] = ()
    tool_call: dict[str, Any] | None = None
    """The parameters of the MCP call that replaces `call` over HTTP."""
    libraries: Sequence[str] = ()
    """The third-party modules that the work of `command` must import."""


class TextFile(NamedTuple):
    """A command's argument that is a file with `text`."""

    text: str


def build_operations(scale: int, prompt: str, rng: Random) -> dict[str, Operation]:
    """Return the operations by name. Those with input of a fixed size, as `prompt`, exist only at scale 1."""
    operations = _build_household_operations(scale, rng) | _build_pddl_operations(scale, rng)
    if find_spec("PIL"):
        frame = b64decode(build_photo(round(640 * scale**0.5), round(480 * scale**0.5), rng))
        operations["ask"] = Operation(lambda client: client.ask(frame, "Is the door open?"))
    if scale > 1:
        return operations
    operations |= {
        "health": Operation(lambda client: client.health()),
        "policies": Operation(lambda client: client.policies()),
        "transitions": Operation(lambda client: client.transitions(rng.sample(["grab", "open", "sit"], 2))),
        "answer": Operation(lambda client: client.answer(prompt)),
    }
    if find_spec("metaworld"):
        scene = {"simulator": "metaworld", "task": "reach-v3", "seed": rng.randrange(10**6)}
        operations["trajectories"] = Operation(
            lambda client: client.trajectories(scene), ["trajectory", scene], libraries=["metaworld"]
        )
    return operations


def write_arguments(command: Sequence[Any], directory: Path) -> list[str]:
    """Return `command` with each non-string argument replaced by the path of a new file in `directory`."""
    arguments = []
    for index, argument in enumerate(command):
        if not isinstance(argument, str):
            text = argument.text if isinstance(argument, TextFile) else json.dumps(argument)
            (argument := directory / f"input{index}").write_text(text)
        arguments.append(str(argument))
    return arguments


def _build_household_operations(scale: int, rng: Random) -> dict[str, Operation]:
    # Each operation has its own house, so that none finds a parsed scene in a cache.
    house = partial(build_house, _HOUSE_OBJECTS * scale, rng, _NEIGHBOR_COUNT)
    names = [f"{node['class_name']}.{node['id']}" for node in house()["nodes"] if node["id"] >= 100]
    boxes = rng.sample(names, _GOAL_COUNT * scale)
    goals, instruction = [f"ON({box}, desk)" for box in boxes], "Put all the spoons in the dishwasher"
    plan = [s for b in boxes for s in (f"WALK({b})", f"GRAB({b})", "WALK(desk)", f"PUTBACK({b}, desk)")]
    plans = [mutate_steps(plan[:20], rng, 2) for _ in range(_PLAN_COUNT * scale)]
    goal_options = [word for goal in goals for word in ("--goal", goal)]
    kitchen, kitchen_goals = build_kitchen(_KITCHEN_OBJECTS * scale, rng), range(_GOAL_COUNT * scale)

    def bind_call(method: str, *args: Any, command: Sequence[Any] = (), **options: Any) -> Operation:
        scene = house()
        command = command and [command[0], scene, *command[1:]]
        return Operation(lambda client: getattr(client, method)(scene, *args, **options), command)

    def bind_tool(endpoint: str, tool: str | None, **fields: Any) -> Operation:
        fields |= {"world": "virtualhome", "scene": house()}
        return Operation(
            lambda client: run_sync(client._transport.send_request(endpoint, fields)),
            tool_call={"name": tool, "arguments": fields} if tool else None,
        )

    episode_scene = house()
    return {
        "upload": bind_call("upload"),
        "goals": bind_call("goals", instruction),
        "plan": bind_call("plan", instruction, command=["plan", instruction])._replace(
            libraries=["numpy", "tokenizers"]
        ),
        "subgoals": bind_call("subgoals", goals),
        "actions": bind_call("actions", goals, command=["plan", *goal_options]),
        "export": bind_call("actions", goals, export="behaviortree"),
        "verify": bind_call("verify", goals, plan, command=["verify", plan, *goal_options]),
        "rewards": bind_call("rewards", goals[:_GOAL_COUNT], plans),
        "objects": bind_tool("objects", None),
        "applicable_actions": bind_tool("applicable_actions", None),
        "mcp": bind_tool("actions", "create_plan", goals=goals),
        "episode": Operation(partial(_run_episode, "virtualhome", goals, {"scene": episode_scene})),
        "behavior_actions": Operation(
            lambda client: client.actions(kitchen, [f"inside(box_{n}, cabinet_1)" for n in kitchen_goals])
        ),
    }


def _build_pddl_operations(scale: int, rng: Random) -> dict[str, Operation]:
    scenes = [build_warehouse(_BOX_COUNT * scale, rng) for _ in range(3)]
    goals, trace = ["(stored box0 bay1)"], build_trace(_TRACE_STEPS * scale, rng)
    problem = format_scene_problem(DOMAIN, JsonSceneParser().load_scene(scenes[0]), goals)
    plan = ["(drive rover bay0 bay1)", "(drive rover bay1 bay0)"] * 10 * scale
    return {
        "pddl_actions": Operation(
            lambda client: client.actions(domain=DOMAIN, problem=problem),
            ["plan", TextFile(DOMAIN), TextFile(problem)],
        ),
        "pddl_verify": Operation(lambda client: client.verify(domain=DOMAIN, problem=problem, plan=plan)),
        "pddl_goals": Operation(lambda client: client.goals(scenes[1], "Bring box0 to bay1", domain=DOMAIN)),
        "pddl_episode": Operation(
            partial(_run_episode, "pddl", goals, {"scene": scenes[2], "domain": DOMAIN})
        ),
        "learn": Operation(lambda client: client.transitions(traces=[trace]), ["learn", [trace]]),
    }


def _run_episode(world: str, goals: list[str], options: dict[str, Any], client: Client) -> None:
    with client.episode(world, goals, **options) as episode:
        for _ in range(_EPISODE_STEPS):
            episode.step([])
        client.resume(str(episode.id)).history()
    episode.delete()
