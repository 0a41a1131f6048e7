"""The words of VirtualHome instructions, and what each action requires of its objects."""

from dataclasses import replace

from groundplan.language.function_words import invert_table, parse_table
from groundplan.language.household import HOUSEHOLD_LEXICON
from groundplan.language.verbs import COMMON_VERBS
from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES, ArgumentConstraint

LEXICON = replace(
    HOUSEHOLD_LEXICON,
    type_prefixes=("food", "clothes", "instrument"),
    attributes=parse_table(
        """
        open, opened: open
        closed, shut: not open
        on, running, lit, turned|switched on: on
        off, turned|switched off: not on
        dirty, used, soiled, filthy: dirty
        clean, washed: not dirty
        plugged in: not plugged_out
        unplugged: plugged_out
        held: held
        eat, edible: eatable
        drink: drinkable
        read: readable
        """
    ),
)

_UNSUPPORTED_ACTIONS = ("freeze", "soak", "dry", "cover")
VERBS = {verb: action for verb, action in COMMON_VERBS.items() if action not in _UNSUPPORTED_ACTIONS}
VERBS |= invert_table(
    """
    put_on: put|slip|throw|try|pull|pop|stick on
    wear: wear|don, slip into
    undress: take|slip|pull off
    draw: draw
    do: do
    sit: sit|settle|perch|relax, take|have|grab a seat, get comfortable|comfy, make yourself comfortable|comfy
    lie: lie|recline, stretch out, have a lie down, take|have a rest, get some rest
    rest: rest
    sleep: sleep|nap, go to sleep, fall asleep, take|have a nap, get some sleep
    wake: wake
    stand: stand, get up
    wait: wait
    face: face|turn
    watch: watch|view
    point: point
    read: read|skim
    drink: drink|sip, take|have a sip|drink|swig
    eat: eat|munch, take|have a bite
    consume: enjoy
    greet: greet|welcome|wave, say hello|hi
    type: type
    squeeze: squeeze|wring, wring out
    push: push
    pull: pull
    """
)

STATE_BY_ACTION = {
    **{"open": "OPEN", "close": "CLOSED", "switch_on": "ON", "switch_off": "OFF"},
    **{"plug_in": "PLUGGED_IN", "unplug": "PLUGGED_OUT", "clean": "CLEAN", "draw": "CLOSED"},
}
SCRIPT_VERB_BY_ACTION = {
    **{
        action: action.upper()
        for action in ("wash", "rinse", "scrub", "wipe", "touch", "read", "drink", "eat")
    },
    **{action: action.upper() for action in ("greet", "type", "squeeze", "push", "pull", "watch")},
    **{"dust": "WIPE", "slice": "CUT", "point": "POINTAT", "look": "LOOKAT", "examine": "LOOKAT"},
}
"""The actions that leave no fact behind, or too few, and so go into `must_do`."""

CONTAINER = ArgumentConstraint(
    "cannot contain objects",
    ("CONTAINERS", "RECIPIENT"),
    ("bag", "basket_for_clothes", "bathtub", "box", "closetdrawer", "dishrack", "purse", "shower", "toaster"),
)
SURFACE = ArgumentConstraint(
    "has no surface to put objects on",
    ("SURFACES", "SITTABLE", "CONTAINERS", "RECIPIENT"),
    ("closetdrawer", "dishrack", "floor", "hanger", "toothbrush", "wallshelf"),
)
HEATER = ArgumentConstraint("cannot heat objects", (), ("microwave", "oven", "stove", "toaster"))
WASHER = ArgumentConstraint(
    "cannot wash objects", (), ("dishwasher", "washing_machine", "washingmachine", "sink")
)
PERSON = ArgumentConstraint("is not a person", ("PERSON",), ("character", "child", "man", "woman"))

SCRIPT_VERB_BY_GOAL = {
    **{"OPEN": "OPEN", "CLOSED": "CLOSE", "ON": "SWITCHON", "OFF": "SWITCHOFF"},
    **{"PLUGGED_IN": "PLUGIN", "PLUGGED_OUT": "PLUGOUT", "SITTING": "SIT", "LYING": "LIE", "SLEEP": "LIE"},
    **{"HOLDS_RH": "GRAB", "HOLDS_LH": "GRAB"},
}


def get_constraint(name: str) -> ArgumentConstraint | None:
    """Return what the state, relation or script verb `name` requires of its object, if anything."""
    if name == "EAT":
        return ArgumentConstraint("cannot be eaten", ("EATABLE",))
    return next(iter(VERB_SIGNATURES.get(SCRIPT_VERB_BY_GOAL.get(name, name), ())), None)
