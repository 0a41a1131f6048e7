"""WAH-NL (Choi et al., LoTa-Bench, ICLR 2024): crowd workers' instructions for Watch-And-Help tasks."""

import json
import lzma
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any

from groundplan import Client
from groundplan.errors import GroundplanError
from groundplan.logic.atoms import Fact, parse_fact
from groundplan.worlds.virtualhome.graph import SceneGraph, parse_graph
from groundplan_benchmarks.instructions.outcomes import Outcome

_HELD_OUT_STRIDE = 3


class Split(StrEnum):
    """A subset of the tasks. The parser's rules were developed without reading `HELD_OUT`."""

    ALL = "all"
    DEVELOPMENT = "development"
    HELD_OUT = "held-out"


def run_wah_tasks(path: Path, split: Split) -> list[Outcome]:
    """Plan for each instruction of the `split` of the task file `path`, and judge the result by its label."""
    content = path.read_bytes()
    tasks = json.loads(lzma.decompress(content) if path.suffix == ".xz" else content)
    outcomes = []
    with Client() as client:
        for index, task in enumerate(tasks):
            if split == Split.ALL or (split == Split.HELD_OUT) == (index % _HELD_OUT_STRIDE == 0):
                outcomes += [_run_instruction(client, task, text) for text in task["nl_instructions"]]
    return outcomes


def _run_instruction(client: Client, task: Mapping[str, Any], instruction: str) -> Outcome:
    """An instruction that gets no verified plan counts as refused. The time is that of `/v1/goals`."""
    scene = task["init_graph"]
    with_robot = _add_robot(scene, task["init_room"])
    uploaded = client.upload(with_robot)
    started, seconds = time.process_time(), None
    try:
        confidence = client.goals(uploaded, instruction).confidence
        seconds = time.process_time() - started
        response = client.plan(uploaded, instruction)
    except GroundplanError:
        return Outcome("refused", None, seconds or time.process_time() - started, instruction)
    is_right = satisfies_label(parse_graph(with_robot), map(parse_fact, response.goals), task["task_goal"])
    return Outcome("right" if is_right else "wrong", confidence, seconds, instruction)


def _add_robot(scene: Mapping[str, Any], room_name: str) -> dict[str, Any]:
    room_id = next(node["id"] for node in scene["nodes"] if node["class_name"] == room_name)
    robot_id = 1 + max(node["id"] for node in scene["nodes"])
    return {
        "nodes": [
            *scene["nodes"],
            {"id": robot_id, "class_name": "character", "properties": [], "states": []},
        ],
        "edges": [*scene["edges"], {"from_id": robot_id, "relation_type": "INSIDE", "to_id": room_id}],
    }


def satisfies_label(graph: SceneGraph, goals: Iterable[Fact], label: Mapping[str, int]) -> bool:
    """Return whether `goals` request all of `label`, such as `{"on_plate_kitchentable": 1}`.

    What `graph` happens to satisfy already does not count.
    """
    counts = Counter[tuple[str, str]]()
    for goal in (goal for goal in goals if goal.positive):
        classes = [graph.objects_by_name[name].class_name for name in goal.args]
        predicate = "turnOn" if goal.predicate == "ON" and len(classes) == 1 else goal.predicate.lower()
        counts["_".join([predicate, *classes]), goal.args[-1]] += 1
    return all(
        any(key == name and n >= count for (key, _), n in counts.items()) for name, count in label.items()
    )
