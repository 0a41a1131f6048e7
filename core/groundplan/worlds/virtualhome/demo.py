"""A small hand-written scene for examples and tests."""

from itertools import count
from typing import Any

_PROPERTIES = {
    "SURFACES MOVABLE": "table desk",
    "SURFACES": "kitchen_counter bathroom_counter tvstand",
    "SURFACES CONTAINERS CAN_OPEN": "nightstand bookshelf bathroom_cabinet",
    "CONTAINERS CAN_OPEN": "cupboard dresser trashcan",
    "CONTAINERS CAN_OPEN HAS_SWITCH HAS_PLUG": "freezer microwave",
    "CONTAINERS CAN_OPEN HAS_SWITCH RECIPIENT": "dishwasher washing_machine",
    "CONTAINERS RECIPIENT": "sink",
    "CONTAINERS CAN_OPEN SITTABLE": "toilet",
    "SURFACES SITTABLE LIEABLE": "bed couch",
    "SURFACES SITTABLE GRABBABLE MOVABLE": "chair",
    "HAS_SWITCH HAS_PLUG LOOKABLE": "television",
    "HAS_SWITCH HAS_PLUG": "light toaster",
    "HAS_SWITCH LOOKABLE": "computer",
    "HAS_SWITCH": "faucet floor_lamp",
    "CAN_OPEN MOVABLE COVER_OBJECT": "curtain",
    "GRABBABLE MOVABLE": "cat pillow knife fork keys sponge towel soap toothbrush",
    "GRABBABLE MOVABLE HAS_SWITCH": "remote_control phone",
    "GRABBABLE MOVABLE HAS_PLUG": "keyboard mouse",
    "GRABBABLE MOVABLE RECIPIENT POURABLE": "cup water_glass",
    "GRABBABLE MOVABLE RECIPIENT SURFACES": "plate",
    "GRABBABLE MOVABLE SURFACES": "tray",
    "GRABBABLE MOVABLE DRINKABLE POURABLE": "milk",
    "DRINKABLE POURABLE": "water",
    "GRABBABLE MOVABLE EATABLE CUTTABLE": "food_apple food_bread food_cheese",
    "GRABBABLE MOVABLE READABLE CAN_OPEN HAS_PAPER": "novel",
    "GRABBABLE MOVABLE CLOTHES HANGABLE": "clothes_shirt clothes_jacket",
    "BODY_PART": "hands_both",
    "PERSON": "woman",
}
PROPERTIES_BY_CLASS = {
    class_name: names.split()
    for names, class_names in _PROPERTIES.items()
    for class_name in class_names.split()
}

# For each room, its furniture and what is on or in each piece.
_LAYOUT = {
    "kitchen": {
        "table": {"ON": ["plate", "food_apple", "cup"]},
        "kitchen_counter": {"ON": ["toaster", "knife", "food_bread", "sponge", "tray"]},
        "freezer": {"INSIDE": ["milk", "food_cheese"]},
        "cupboard": {"INSIDE": ["plate", "water_glass", "fork"]},
        "sink": {"INSIDE": ["water"]},
        **{
            class_name: {}
            for class_name in ("faucet", "microwave", "dishwasher", "trashcan", "chair", "light")
        },
    },
    "living_room": {
        "tvstand": {"ON": ["television", "remote_control"]},
        "couch": {"ON": ["cat"]},
        "bookshelf": {"INSIDE": ["novel"]},
        "desk": {"ON": ["computer", "keyboard", "mouse", "cup"]},
        **{class_name: {} for class_name in ("chair", "floor_lamp", "curtain", "woman", "light")},
    },
    "bedroom": {
        "bed": {"ON": ["pillow"]},
        "nightstand": {"ON": ["phone"], "INSIDE": ["keys"]},
        "dresser": {"INSIDE": ["clothes_shirt", "clothes_jacket"]},
        **{class_name: {} for class_name in ("television", "curtain", "light")},
    },
    "bathroom": {
        "bathroom_counter": {"ON": ["soap", "towel"]},
        "bathroom_cabinet": {"INSIDE": ["toothbrush"]},
        **{class_name: {} for class_name in ("toilet", "sink", "faucet", "washing_machine", "light")},
    },
}
_DEFAULT_STATES = {"CAN_OPEN": "CLOSED", "HAS_SWITCH": "OFF", "HAS_PLUG": "PLUGGED_IN"}
_DIRTY_CLASSES = ("plate", "table", "clothes_shirt")


def demo_scene() -> dict[str, Any]:
    """Return a simulator graph with four rooms and two televisions, and the robot in the kitchen.

    Every object is closed, off and plugged in.
    """
    ids = count(1)
    nodes: list[dict[str, Any]] = []
    edges: list[dict[str, Any]] = []

    def add_node(class_name: str, category: str, *placements: tuple[str, int]) -> int:
        object_id, properties = next(ids), PROPERTIES_BY_CLASS.get(class_name, [])
        states = [state for name, state in _DEFAULT_STATES.items() if name in properties]
        states += ["DIRTY"] * (class_name in _DIRTY_CLASSES)
        nodes.append(
            {
                "id": object_id,
                "class_name": class_name,
                "category": category,
                "properties": [*properties],
                "states": states,
            }
        )
        for relation, anchor in placements:
            add_edge(object_id, relation, anchor)
        return object_id

    def add_edge(source: int, relation: str, target: int) -> None:
        edges.append({"from_id": source, "relation_type": relation, "to_id": target})

    rooms = {name: add_node(name, "Rooms") for name in _LAYOUT}
    add_node("character", "Characters", ("INSIDE", rooms["kitchen"]))
    add_node("hands_both", "Characters", ("INSIDE", rooms["kitchen"]))
    for name, furniture in _LAYOUT.items():
        for class_name, contents in furniture.items():
            furniture_id = add_node(class_name, "Furniture", ("INSIDE", rooms[name]))
            for relation, class_names in contents.items():
                for prop_class in class_names:
                    prop_id = add_node(
                        prop_class,
                        "Props",
                        ("INSIDE", rooms[name]),
                        (relation, furniture_id),
                        ("CLOSE", furniture_id),
                    )
                    add_edge(furniture_id, "CLOSE", prop_id)
    first_id_by_class = {node["class_name"]: node["id"] for node in reversed(nodes)}
    add_edge(first_id_by_class["couch"], "FACING", first_id_by_class["television"])
    return {"nodes": nodes, "edges": edges}


def demo_requests() -> dict[str, dict[str, Any]]:
    """Return an example request body for each typed endpoint, by endpoint name."""
    scene = {"world": "virtualhome", "scene": demo_scene()}
    instruction = {"instruction": "Put the apple in the fridge, then turn on the TV in the bedroom."}
    goals = {"goals": ["INSIDE(food_apple, freezer)"]}
    return {
        **dict.fromkeys(("plan", "goals"), instruction | scene),
        **dict.fromkeys(("subgoals", "actions"), goals | scene),
        "verify": {"plan": ["WALK(food_apple)", "GRAB(food_apple)", "PUTIN(food_apple, freezer)"]}
        | goals
        | scene,
        "transitions": {"world": "virtualhome", "actions": ["switch_on", "put_inside"]},
    }
