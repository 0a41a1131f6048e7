"""A demo kitchen scene. It declares all object properties, so it does not need the taxonomy download."""

from typing import Any

# Maps each object name to its properties and its initial location.
_OBJECTS = {
    "floor_1": ("floor", None),
    "countertop_1": ("fixed dustyable", None),
    "table_1": ("dustyable", ("onfloor", "floor_1")),
    "fridge_1": ("fixed openable", None),
    "cabinet_1": ("fixed openable", None),
    "sink_1": ("fixed toggleable", None),
    "dishwasher_1": ("fixed openable toggleable", None),
    "apple_1": ("sliceable cookable freezable", ("inside", "fridge_1")),
    "apple_2": ("sliceable cookable freezable", ("inside", "fridge_1")),
    "jar_1": ("openable", ("ontop", "countertop_1")),
    "jar_2": ("openable", ("ontop", "countertop_1")),
    "plate_1": ("stainable dustyable", ("ontop", "table_1")),
    "knife_1": ("slicer", ("ontop", "countertop_1")),
    "saucepan_1": ("", ("ontop", "countertop_1")),
    "rag_1": ("cleaning_tool soakable", ("inside", "cabinet_1")),
}


def demo_scene() -> dict[str, Any]:
    """Return the demo kitchen as the `scene` field of a request."""
    objects = [{"name": name, "properties": properties.split()} for name, (properties, _) in _OBJECTS.items()]
    location_facts = [
        f"{location[0]}({name}, {location[1]})" for name, (_, location) in _OBJECTS.items() if location
    ]
    return {"objects": objects, "facts": [*location_facts, "stained(plate_1)", "dusty(table_1)"]}


def demo_requests() -> dict[str, dict[str, Any]]:
    """Return one valid request body for each endpoint, keyed by endpoint name."""
    scene = {"world": "behavior", "scene": demo_scene()}
    instruction_request = scene | {"instruction": "Put the apples in the cabinet"}
    goal_request = scene | {
        "goals": ["(forpairs (?a - apple) (?j - jar) (inside ?a ?j))", "not stained(plate_1)"]
    }
    return {
        "plan": instruction_request,
        "goals": instruction_request,
        "subgoals": goal_request,
        "actions": goal_request,
        "verify": scene | {"goals": ["open(fridge_1)"], "plan": ["OPEN(fridge_1)"]},
        "transitions": {"world": "behavior", "actions": ["grasp", "place_inside"]},
    }
