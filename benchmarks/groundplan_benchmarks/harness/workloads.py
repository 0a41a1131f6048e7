"""Generates scenes and traces of any size from the worlds' demos."""

from base64 import b64encode
from io import BytesIO
from itertools import pairwise
from random import Random
from typing import Any

from groundplan.worlds.behavior import demo as behavior_demo
from groundplan.worlds.virtualhome.demo import demo_scene

JsonObject = dict[str, Any]

_KITCHEN_ID, _SURFACE_IDS = 1, (7, 11)
_SPOON_INTERVAL = 41


def build_house(object_count: int, rng: Random, neighbor_count: int = 0) -> JsonObject:
    """Return the VirtualHome demo house, filled up to `object_count` objects with boxes and dirty spoons.

    Their ids start at 100, and each is close to `neighbor_count` others.
    """
    scene = demo_scene()
    object_ids = range(100, 100 + object_count - len(scene["nodes"]))
    for object_id in object_ids:
        name, states = ("box", []) if object_id % _SPOON_INTERVAL else ("spoon", ["DIRTY"])
        scene["nodes"].append(
            {"id": object_id, "class_name": name, "properties": ["GRABBABLE"], "states": states}
        )
        targets = [("ON", rng.choice(_SURFACE_IDS)), ("INSIDE", _KITCHEN_ID)]
        targets += [
            ("CLOSE", other) for other in rng.sample(object_ids, neighbor_count) if other != object_id
        ]
        scene["edges"] += [{"from_id": object_id, "relation_type": r, "to_id": to_id} for r, to_id in targets]
    return scene


def build_kitchen(object_count: int, rng: Random) -> JsonObject:
    """Return the BEHAVIOR demo kitchen, filled up to `object_count` objects with `box_0`, `box_1`, ..."""
    scene = behavior_demo.demo_scene()
    names = [f"box_{index}" for index in range(object_count - len(scene["objects"]))]
    scene["objects"] += [{"name": name, "properties": []} for name in names]
    scene["facts"] += [f"ontop({name}, {rng.choice(('table_1', 'countertop_1'))})" for name in names]
    return scene


def build_warehouse(box_count: int, rng: Random) -> JsonObject:
    """Return a scene of the PDDL demo domain with `box_count` boxes, of which `box0` is at the rover."""
    places = [f"bay{index}" for index in range(3 + box_count // 10)]
    objects = [("rover", "robot"), *((name, "place") for name in places)]
    objects += [(f"box{index}", "box") for index in range(box_count)]
    facts = ["(at rover bay0)", "(free rover)", "(stored box0 bay0)"]
    facts += [f"(stored box{index} {rng.choice(places)})" for index in range(1, box_count)]
    for first, second in pairwise(places):
        facts += [f"(aisle {first} {second})", f"(aisle {second} {first})"]
    return {"objects": [{"name": name, "type": type_name} for name, type_name in objects], "facts": facts}


def build_photo(width: int, height: int, rng: Random) -> str:
    """Return a JPEG of `width` by `height` pixels with smooth random colours, in base64. It needs Pillow."""
    from PIL import Image

    image = Image.frombytes("RGB", (64, 48), rng.randbytes(64 * 48 * 3)).resize((width, height))
    image.save(buffer := BytesIO(), "JPEG")
    return b64encode(buffer.getvalue()).decode()


def build_trace(step_count: int, rng: Random) -> list[JsonObject]:
    """Return `step_count` moves of the rover in a small warehouse, each with its whole states."""
    static_facts = [fact for fact in build_warehouse(10, rng)["facts"] if not fact.startswith("(at ")]
    return [
        {
            "state": [f"(at rover bay{index % 2})", *static_facts],
            "action": f"(drive rover bay{index % 2} bay{1 - index % 2})",
            "next_state": [f"(at rover bay{1 - index % 2})", *static_facts],
        }
        for index in range(step_count)
    ]
