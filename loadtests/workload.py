"""The requests of the load tests, and the checks of their responses.

The official simulator validates every VirtualHome plan.
"""

import json
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any

import httpx

from groundplan.eai.virtualhome.simulator import Simulator
from groundplan.eai.wheel import Wheel, open_wheel
from groundplan.planning.problem import parse_planning_problem
from groundplan.worlds.behavior.demo import demo_requests
from groundplan.worlds.pddl.demo import DOMAIN
from groundplan.worlds.virtualhome.generator import generate_task
from groundplan.worlds.virtualhome.scene import parse_scene
from groundplan_benchmarks.harness.prompts import build_chat_request, load_public_prompts
from groundplan_benchmarks.harness.workloads import build_house, build_warehouse

Reply = dict[str, Any]
SCENE_COUNT = 12
_LOOP_STEPS = 4
_LARGE_OBJECT_COUNT = 3000
_PROMPTS_PER_MODULE = 5
_INSTRUCTIONS = ("Turn on the computer", "Sit on the couch", "Go to the bathroom", "Open the fridge")
_WEIGHTS = {
    "loop": 4,
    "whole scenes": 3,
    "instructions": 1,
    "prompts": 1,
    "pddl": 1,
    "tools": 1,
    "episodes": 0.5,
    "others": 1,
}
_NOT_INSTALLED_REASONS = ("missing_model", "missing_extra")
_DETERMINISTIC_FIELDS = (
    "scene_id",
    "goals",
    "subgoals",
    "changes",
    "operators",
    "choices",
    "data",
    "status",
    "results",
    "objects",
    "actions",
    "export",
    "action",
)


@dataclass
class Call:
    """One request of a workload, and its expected response."""

    path: str
    """`{id}` stands for the episode that the call's sequence began."""
    fields: Reply | None = None
    """None for a GET."""
    scene: int | None = None
    """Index of the call's scene. Unless `is_whole`, the scene is sent only after an `unknown_scene` error."""
    is_whole: bool = False
    expected: Reply = field(default_factory=dict)
    """The response of an idle reference server."""


class Workload:
    """Calls with their expected responses, grouped into weighted sequences."""

    def __init__(self, client: httpx.Client, wheel: Wheel | None = None) -> None:
        """`client` connects to the reference server, which has no model.

        `wheel` supplies the scenes and the simulator.
        """
        self.calls: list[Call] = []
        self.scenes: list[str] = []
        self._episode_id = ""
        self.call_sequences: dict[str, list[list[int]]] = {category: [] for category in _WEIGHTS}
        self._client, self._wheel, self._rng = client, wheel or open_wheel(), Random(0)

    def add_virtualhome_calls(
        self, subtask_range: tuple[int, int] = (1, 5), count: int = SCENE_COUNT
    ) -> None:
        """Add calls for `count` VirtualHome scenes, each with a generated task whose number of subtasks is in
        `subtask_range`.
        """
        for recording in self._rng.sample(self._wheel.list_recordings(), count):
            scene = self._add_scene(graph := self._wheel.read_initial_scene(recording))
            generated_task = generate_task(
                parse_scene(graph).graph, self._rng, self._rng.randint(*subtask_range)
            )
            task = {"world": "virtualhome", **vars(generated_task)}
            create_inline_call = partial(Call, scene=scene, is_whole=True)
            plan = self._add_single_call_sequence("whole scenes", create_inline_call("/v1/actions", task))[
                "plan"
            ]
            self._add_single_call_sequence("whole scenes", create_inline_call("/v1/subgoals", task))
            verify_call = create_inline_call("/v1/verify", task | {"plan": plan, "changes": True})
            self._add_replanning_sequence(
                scene, task, self._add_single_call_sequence("whole scenes", verify_call)["changes"]
            )
            plans = [plan, plan[:-1], plan[::-1], "\n".join(plan), "I cannot do that."] * 20
            self._add_single_call_sequence(
                "tools", create_inline_call("/v1/rewards", task | {"plans": plans})
            )
            for path in ("/v1/goals", "/v1/plan"):
                request_fields = {"world": "virtualhome", "instruction": self._rng.choice(_INSTRUCTIONS)}
                self._add_single_call_sequence(
                    "instructions", create_inline_call(path, request_fields), is_optional=True
                )

    def add_large_house_calls(self) -> None:
        """Add planning calls, by scene id and with the whole scene, for ten times the usual objects."""
        scene = self._add_scene(build_house(_LARGE_OBJECT_COUNT, self._rng, neighbor_count=15))
        for first_id in range(125, 155, 5):
            goals = [f"INSIDE(box.{object_id}, cupboard)" for object_id in range(first_id, first_id + 5)]
            task = {"world": "virtualhome", "goals": goals, "must_do": []}
            scene_id = self._add_call(Call("/v1/actions", task, scene, is_whole=True))["scene_id"]
            self._add_call(Call("/v1/actions", task | {"scene_id": scene_id}, scene))

    def add_pddl_calls(self, *, has_episode_steps: bool) -> None:
        """Add calls, also through MCP, for PDDL scenes. If `has_episode_steps`, add whole episodes too."""
        for box_count in (3, 30):
            scene = {"world": "pddl", "domain": DOMAIN, "scene": build_warehouse(box_count, self._rng)}
            task = scene | {"goals": ["(stored box0 bay2)"]}
            calls = [
                *(Call("/v1/actions", task | {"export": name}) for name in ("behaviortree", "plansys2")),
                Call("/v1/plan", scene | {"instruction": "Bring box0 to bay1"}),
                Call("/v1/actions", task | {"ordered_goals": [["(at rover bay1)"]]}),  # It starts a process.
            ]
            for call in calls:
                if not self._add_single_call_sequence("pddl", call, is_optional=True):
                    return
            for tool in ("create_plan", "list_applicable_actions"):
                message = {"method": "tools/call", "params": {"name": tool, "arguments": task}}
                self._add_single_call_sequence("tools", Call("/mcp", {"jsonrpc": "2.0", "id": 1} | message))
            if has_episode_steps:
                first = len(self.calls)
                self._episode_id = self._add_call(Call("/v1/episodes", scene | {"goal": task["goals"]}))["id"]
                for step in range(_LOOP_STEPS):
                    self._add_call(Call("/v1/episodes/{id}/steps", {"step": step, "observation": []}))
                self.call_sequences["episodes"].append(list(range(first, len(self.calls))))

    def add_remaining_calls(self) -> None:
        """Add benchmark prompts, BEHAVIOR's demo requests, and every other operation that has an OpenAPI
        example or is a GET, unless the reference server lacks its model or extra.
        """
        for module in ("gi", "sd", "as", "tm"):
            for prompt in self._rng.sample(load_public_prompts(module), _PROMPTS_PER_MODULE):
                self._add_single_call_sequence(
                    "prompts", Call("/v1/chat/completions", build_chat_request(prompt))
                )
        for name, body in demo_requests().items():
            self._add_single_call_sequence("others", Call(f"/v1/{name}", body))
        covered = {call.path for call in self.calls} - {"/v1/episodes"}
        for path, methods in self._client.get("/openapi.json").json()["paths"].items():
            content = methods.get("post", {}).get("requestBody", {}).get("content", {})
            example = content.get("application/json", {}).get("example")
            if "{" not in path and path not in covered and (example or "get" in methods):
                self._add_single_call_sequence("others", Call(path, example), is_optional=True)

    def to_json(self, headers: dict[str, str]) -> str:
        """Return the workload, without expected responses and with the request `headers`, as JSON for the
        locustfile.
        """
        categories = [
            {"weight": _WEIGHTS[category], "sequences": sequences}
            for category, sequences in self.call_sequences.items()
            if sequences
        ]
        calls = [vars(call) | {"expected": None} for call in self.calls]
        return json.dumps(
            {"calls": calls, "scenes": self.scenes, "categories": categories, "headers": headers}
        )

    def is_correct_reply(self, call: Call, reply: Reply) -> bool:
        """Return whether `reply` matches `call.expected`.

        A VirtualHome plan may differ if the official simulator accepts it.
        """
        if call.path == "/mcp":
            reply, expected = (
                each.get("result", {}).get("structuredContent", {}) for each in (reply, call.expected)
            )
            return bool(reply) and reply | {"cached": None} == expected | {"cached": None}
        if any(reply.get(name) != call.expected.get(name) for name in _DETERMINISTIC_FIELDS):
            return False
        if "plan" not in call.expected or call.scene is None:
            return all(reply.get(name) == call.expected.get(name) for name in ("verdict", "plan"))
        task, graph = reply if "goals" in reply else call.fields or {}, json.loads(self.scenes[call.scene])
        problem = parse_planning_problem(parse_scene(graph), task["goals"], task["must_do"])
        steps = map(problem.scene.parse_action, reply["plan"])
        return Simulator(self._wheel, graph).validate_plan(steps, problem.goal)

    def _add_replanning_sequence(self, scene: int, task: Reply, changes: list[Reply]) -> None:
        """Add a sequence that uploads `scene`, and after each step sends the scene changes and replans."""
        graph, first = json.loads(self.scenes[scene]), len(self.calls)
        reply = self._add_call(Call("/v1/scenes", {"world": "virtualhome"}, scene, is_whole=True))
        simulator, parse_action = Simulator(self._wheel, graph), parse_scene(graph).parse_action
        for change in [{}, *changes[:_LOOP_STEPS]]:
            if change:
                simulator.step(parse_action(change["action"]))
                scene = self._add_scene(simulator.state.to_dict())
            fields = task | {"scene_id": reply["scene_id"], "scene_changes": change}
            if not (reply := self._add_call(Call("/v1/actions", fields, scene), is_optional=True)):
                break
        self.call_sequences["loop"].append(list(range(first, len(self.calls))))

    def _add_single_call_sequence(self, category: str, call: Call, *, is_optional: bool = False) -> Reply:
        call_index = len(self.calls)
        reply = self._add_call(call, is_optional=is_optional)
        if call_index < len(self.calls):
            self.call_sequences[category].append([call_index])
        return reply

    def _add_call(self, call: Call, *, is_optional: bool = False) -> Reply:
        """Add `call` and return its reference response.

        If `is_optional`, it is skipped after a 422, since some instructions do not apply to every scene, and
        after a 503 for a missing model or extra.
        """
        scene = {"scene": json.loads(self.scenes[call.scene or 0])} if call.is_whole else {}
        body = call.fields and call.fields | scene
        response = self._client.request(
            "POST" if body else "GET", call.path.format(id=self._episode_id), json=body
        )
        if (
            is_optional
            and response.is_error
            and (response.status_code == 422 or response.json().get("reason") in _NOT_INSTALLED_REASONS)
        ):
            return {}
        is_json = response.raise_for_status().headers["content-type"] == "application/json"
        call.expected = response.json() if is_json else {}
        self.calls.append(call)
        return call.expected

    def _add_scene(self, graph: Reply) -> int:
        self.scenes.append(json.dumps(graph))
        return len(self.scenes) - 1
