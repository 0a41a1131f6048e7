"""Names of BEHAVIOR's predicates, properties and actions."""

import re
from collections.abc import Iterable

from groundplan.errors import format_unknown_name

# Maps each unary state predicate to the object property that it requires.
PROPERTY_FOR_STATE = {
    "open": "openable",
    "toggled_on": "toggleable",
    "cooked": "cookable",
    "frozen": "freezable",
    "sliced": "sliceable",
    "soaked": "soakable",
    "dusty": "dustyable",
    "stained": "stainable",
}
STATES = tuple(PROPERTY_FOR_STATE)
DIRT_STATES = ("stained", "dusty")
HANDS = {"RIGHT": "holds_rh", "LEFT": "holds_lh"}
HOLDING_PREDICATES = (*HANDS.values(), "holding")
PARENT_RELATIONS = ("inside", "ontop")
"""An object has at most one parent, and moves with it."""
LINK_RELATIONS = ("onfloor", "under", "nextto")
"""Grasping either endpoint removes a link."""
ARITY = dict.fromkeys((*STATES, *HOLDING_PREDICATES), 1) | dict.fromkeys(
    (*PARENT_RELATIONS, *LINK_RELATIONS), 2
)

SUBSTANCE_PREDICATES = ("contains", "covered", "filled", "insource", "saturated")
UNSUPPORTED_ARITY = dict.fromkeys(
    ("broken", "burnt", "folded", "future", "hot", "on_fire", "perished", "real", "unfolded"), 1
) | dict.fromkeys((*SUBSTANCE_PREDICATES, "attached", "draped", "overlaid"), 2)
"""BDDL predicates that no action reads or changes. A scene may state them, but a goal cannot need them."""

ROLES = ("sink", "teapot", "dishwasher", "saucepan", "detergent")
"""Properties that the simulator derives from an object's name."""
PROPERTIES = (*PROPERTY_FOR_STATE.values(), "cleaning_tool", "slicer", *ROLES, "floor", "fixed")
APPLIANCE_BY_VERB = {"COOK": "cooker", "FREEZE": "freezer"}
"""In a scene with an object of that property, the verb applies only to objects in or on it."""
NESTED_CONTENTS = "nested_contents"
"""Property of a BEHAVIOR-1K object: whatever is in or on its contents is also `inside` it."""
WILDCARD_SUFFIX = "_*"
FURTHER_INSTANCES = "further_instances"
"""Property of an object whose category also has a BDDL wildcard."""
PLACEHOLDER = "placeholder"
"""Property of an object that is declared only by a BDDL wildcard."""
# Properties that the taxonomy lists but no rule uses.
_UNUSED_PROPERTIES = (
    *("breakable", "burnable", "cold_source", "heat_source", "liquid", "perishable", "screwable"),
    *("time_setable", "burnt"),
)

# Maps each verb that sets a unary state to the predicate and its new value.
EFFECT_BY_VERB = {
    "OPEN": ("open", True),
    "CLOSE": ("open", False),
    "TOGGLE_ON": ("toggled_on", True),
    "TOGGLE_OFF": ("toggled_on", False),
    "FREEZE": ("frozen", True),
    "UNFREEZE": ("frozen", False),
    "SOAK": ("soaked", True),
    "DRY": ("soaked", False),
    "COOK": ("cooked", True),
    "SLICE": ("sliced", True),
}
HAND_MOVES = (
    *("GRASP", "RELEASE", "PLACE_ONTOP", "PLACE_INSIDE", "PLACE_NEXTTO", "PLACE_UNDER"),
    *("PLACE_NEXTTO_ONTOP", "TRANSFER_CONTENTS_INSIDE", "TRANSFER_CONTENTS_ONTOP"),
)
HAND_VERBS = {f"{hand}_{move}": (hand, move) for hand in HANDS for move in HAND_MOVES}
VERBS = {verb: 2 if verb.endswith("NEXTTO_ONTOP") else 1 for verb in (*HAND_VERBS, *EFFECT_BY_VERB, "CLEAN")}
"""Maps each verb to its arity."""


def strip_separators(name: str) -> str:
    """Return `name` in lower case without separators, so that `toggled_on`, `ToggledOn` and `toggled on` are
    equal.
    """
    return re.sub(r"[\s_.-]", "", name.lower())


def _index_spellings(names: Iterable[str], **aliases: str) -> dict[str, str]:
    return {strip_separators(name): name for name in names} | aliases


_PREDICATES = _index_spellings(ARITY, touching="nextto", holds="holding", grasped="holding")
_UNSUPPORTED_PREDICATES = _index_spellings(UNSUPPORTED_ARITY)
_VERBS = _index_spellings(VERBS)
_PROPERTIES = _index_spellings(
    (*PROPERTIES, *APPLIANCE_BY_VERB.values(), *_UNUSED_PROPERTIES), watersource="sink"
) | {strip_separators(state): needed for state, needed in PROPERTY_FOR_STATE.items()}


def find_unsupported_predicate(text: str) -> str | None:
    """Return the key of `UNSUPPORTED_ARITY` that `text` spells, or None."""
    return None if text in ARITY else _UNSUPPORTED_PREDICATES.get(strip_separators(text))


def parse_predicate(text: str) -> str:
    """Return the canonical predicate for `text`. Raises ValueError if it is unknown or unsupported."""
    if predicate := find_unsupported_predicate(text):
        raise ValueError(
            f"the BEHAVIOR-1K predicate {predicate!r} is not supported: no action of this world changes it"
        )
    return _look_up_spelling("state or relation", text, _PREDICATES, ARITY)


def parse_verb(text: str) -> str:
    """Return the canonical verb for `text`. Raises ValueError if it is unknown."""
    return _look_up_spelling("action", text, _VERBS, VERBS)


def parse_property(text: str) -> str:
    """Return the canonical property for `text`.

    A state such as `open` denotes the property that it requires. Raises ValueError if it is unknown.
    """
    return _look_up_spelling("property", text, _PROPERTIES, PROPERTIES)


def _look_up_spelling(label: str, text: str, spellings: dict[str, str], suggestions: Iterable[str]) -> str:
    if name := spellings.get(text) or spellings.get(strip_separators(text)):
        return name
    raise ValueError(format_unknown_name(label, text.strip(), suggestions))
