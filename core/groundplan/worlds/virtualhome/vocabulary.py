"""The state, relation and property names of a VirtualHome scene graph."""

from groundplan.errors import format_unknown_name
from groundplan.logic.atoms import normalize_symbol

_OPPOSITE_PAIRS = (("OPEN", "CLOSED"), ("ON", "OFF"), ("CLEAN", "DIRTY"), ("PLUGGED_IN", "PLUGGED_OUT"))
OPPOSITE = dict(_OPPOSITE_PAIRS) | {second: first for first, second in _OPPOSITE_PAIRS}
POSTURES = ("SITTING", "LYING")
STATES = frozenset([*OPPOSITE, *POSTURES])

HANDS = ("HOLDS_RH", "HOLDS_LH")
RELATIONS = ("ON", "INSIDE", "CLOSE", "FACING", "BETWEEN", "SITTING", *HANDS)
RELATION_ALIASES = {"ONTOP": "ON", "NEXT_TO": "CLOSE"}

# For benchmark prompts, which omit categories. A scene graph marks its rooms with the category "Rooms".
ROOM_CLASSES = frozenset(
    {"bathroom", "bedroom", "dining_room", "entrance_hall", "home_office", "kids_bedroom", "kitchen"}
    | {"living_room", "livingroom"}
)

PROPERTIES = frozenset(
    {
        *("BODY_PART", "CAN_OPEN", "CLOTHES", "CONTAINERS", "COVER_OBJECT", "CREAM", "CUTTABLE"),
        *("DRINKABLE", "EATABLE", "GRABBABLE", "HANGABLE", "HAS_PAPER", "HAS_PLUG", "HAS_SWITCH"),
        *("LIEABLE", "LOOKABLE", "MOVABLE", "PERSON", "POURABLE", "READABLE", "RECIPIENT"),
        *("SITTABLE", "SURFACES"),
    }
)


def parse_state_name(text: str) -> str:
    """Return the canonical state name for `text`. Raises `ValueError` if it is unknown."""
    if (name := text if text in STATES else normalize_symbol(text)) not in STATES:
        raise ValueError(format_unknown_name("state", text, STATES))
    return name


def parse_property_name(text: str) -> str:
    """Return the canonical property name for `text`. Raises `ValueError` if it is unknown."""
    if normalize_symbol(text) not in PROPERTIES:
        raise ValueError(format_unknown_name("property", text, PROPERTIES))
    return normalize_symbol(text)


def parse_relation_name(text: str) -> str:
    """Return the canonical relation name for `text`, resolving aliases.

    Raises `ValueError` if it is unknown.
    """
    if text in RELATIONS:
        return text
    normalized = normalize_symbol(text)
    name = "CLOSE" if normalized == "NEAR" else RELATION_ALIASES.get(normalized, normalized)
    if name not in RELATIONS:
        raise ValueError(format_unknown_name("relation", text, RELATIONS))
    return name
