"""Updates the known room from the game's text, from facts, and from admissible commands."""

import re
from collections.abc import Collection, Sequence

from groundplan.errors import format_unknown_name, quote_text
from groundplan.logic.atoms import Action, parse_fact
from groundplan.worlds.alfworld.commands import NAME_PATTERN, normalize_text
from groundplan.worlds.alfworld.household import STATE_BY_VERB
from groundplan.worlds.alfworld.room import Room

_NAME = re.compile(NAME_PATTERN)
_FEEDBACK_TEMPLATES = {
    "GOTO": "you arrive at (?!loc )NAME",
    "OPEN": "you open the NAME",
    "CLOSE": "you close the NAME",
    "TAKE": "you pick up the NAME from the NAME",
    "PUT": "you (?:put|move) the NAME (?:in/on|in|on|to) the NAME",
    "SLICE": "you sliced the NAME with the NAME",
    "USE": "you turn on the NAME",
    **{verb: f"you {verb.lower()} the NAME using the NAME" for verb in STATE_BY_VERB},
}
_FEEDBACK_PATTERNS = {
    verb: re.compile(text.replace("NAME", f"({NAME_PATTERN})")) for verb, text in _FEEDBACK_TEMPLATES.items()
}
_OVERVIEW = re.compile(r"looking quickly around you, you see ([^.]*+)")
_FACING = re.compile(r"you are facing the ([^.]*+)")
_CARRYING = re.compile(rf"you are carrying: (?:an? )?({NAME_PATTERN})")
_CLOSED = re.compile(rf"the ({NAME_PATTERN}) is closed")
_CONTENTS = re.compile(rf"(?:on the ({NAME_PATTERN})|the ({NAME_PATTERN}) is open\. in it), you see ([^.]*+)")
_EXAMINED = re.compile(rf"this is a ((?:(?:hot|cool|cold|clean|sliced|and) )++)({NAME_PATTERN})")
_STATES = ("CLEAN", "HOT", "COOL", "SLICED", "ON")
_ARITIES = dict.fromkeys((*_STATES, "OPEN", "CLOSED", "SEARCHED", "UNSEARCHED"), 1) | dict.fromkeys(
    ("AT", "HOLDS", "IN"), 2
)


def update_from_text(room: Room, text: str) -> None:
    """Update `room` in place from the game's feedback `text`.

    Only actions that `text` confirms are applied, so an unreported failure changes nothing.
    """
    text = normalize_text(text)
    for name_list in _OVERVIEW.findall(text):
        room.reachable = frozenset()
        for name in _NAME.findall(name_list):
            room.ensure_receptacle(name)
    for name_list in _FACING.findall(text):
        _set_reachable_receptacles(room, _NAME.findall(name_list))
    for verb, pattern in _FEEDBACK_PATTERNS.items():
        if feedback_match := pattern.search(text):
            room.apply_action(Action(verb, feedback_match.groups()))
    for name in _CLOSED.findall(text):
        room.apply_action(Action("CLOSE", (name,)))
    for surface, container, name_list in _CONTENTS.findall(text):
        room.apply_action(Action("GOTO", (surface,)) if surface else Action("OPEN", (container,)))
        room.update_receptacle(
            surface or container, objects=frozenset(_NAME.findall(name_list)), is_searched=True
        )
    for adjectives, object_name in _EXAMINED.findall(text):
        for state in set(adjectives.replace("cold", "cool").upper().split()) - {"AND"}:
            room.set_state(object_name, state)
    if carrying := _CARRYING.search(text):
        room.set_held_object(carrying[1])
    elif "you are not carrying anything" in text:
        room.held = None


def update_from_facts(room: Room, texts: Sequence[str]) -> None:
    """Update `room` in place from the facts `texts`, which are complete for the robot's hand and the open
    receptacles within reach. Raises ValueError for an invalid fact.
    """
    facts = [_parse_observed_fact(text) for text in texts]
    _set_reachable_receptacles(room, [args[1] for predicate, args in facts if predicate == "AT"])
    for predicate, args in facts:
        if predicate in ("OPEN", "CLOSED"):
            room.update_receptacle(args[0], is_closed=predicate == "CLOSED")
    for name in room.reachable:
        if not room.receptacles[name].is_closed:
            room.update_receptacle(name, objects=frozenset(), is_searched=True)
    room.held = None
    for predicate, args in facts:
        if predicate == "IN":
            room.update_receptacle(args[1], objects=room.ensure_receptacle(args[1]).objects | {args[0]})
        elif predicate == "HOLDS":
            room.set_held_object(args[1])
        elif predicate in _STATES:
            room.set_state(args[0], predicate)
        elif predicate.endswith("SEARCHED"):
            room.update_receptacle(args[0], is_searched=predicate == "SEARCHED")


def update_from_commands(room: Room, commands: Collection[Action]) -> None:
    """Update `room` in place from the admissible `commands`.

    They reveal more than the text: all receptacles within reach, and the objects that can be taken from each.
    """
    reachable = set()
    for verb, args in commands:
        if verb == "GOTO":
            room.ensure_receptacle(args[0])
        elif verb in ("OPEN", "CLOSE"):
            room.update_receptacle(args[0], is_closed=verb == "OPEN")
        elif verb == "TAKE":
            room.update_receptacle(args[1], objects=room.ensure_receptacle(args[1]).objects | {args[0]})
            room.held = None
        elif verb == "PUT" or verb in STATE_BY_VERB:
            room.ensure_receptacle(args[1])
            room.set_held_object(args[0])
        if verb != "GOTO" and args and args[-1] in room.receptacles:
            reachable.add(args[-1])
    if reachable:
        room.reachable = (frozenset() if reachable.isdisjoint(room.reachable) else room.reachable) | reachable
    in_view = sorted(name for name in room.reachable if not room.receptacles[name].is_closed)
    if lamps := {args[0] for verb, args in commands if verb == "USE"} - room.get_reachable_objects():
        # No command names a lamp's receptacle. Prefer one in view whose contents the text has not listed.
        for name in sorted(in_view, key=lambda name: room.receptacles[name].is_searched)[:1]:
            room.update_receptacle(name, objects=room.receptacles[name].objects | lamps)
    if not room.held:
        for name in reachable.intersection(in_view):
            room.update_receptacle(name, is_searched=True)


def _set_reachable_receptacles(room: Room, names: Sequence[str]) -> None:
    room.reachable = frozenset(names)
    for name in names:
        room.ensure_receptacle(name)


def _parse_observed_fact(text: str) -> tuple[str, tuple[str, ...]]:
    predicate, args, positive = parse_fact(text)
    if predicate not in _ARITIES:
        raise ValueError(format_unknown_name("predicate", predicate, _ARITIES))
    names = tuple(map(normalize_text, args))
    numbered = names[1:] if predicate in ("AT", "HOLDS") else names
    if not positive or len(names) != _ARITIES[predicate] or not all(map(_NAME.fullmatch, numbered)):
        raise ValueError(f"cannot read {quote_text(text)}; list what holds, as in IN(apple 1, fridge 1)")
    return predicate, names
