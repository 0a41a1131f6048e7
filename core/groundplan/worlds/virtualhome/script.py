"""Reads and writes VirtualHome scripts: `<char0> [PutIn] <cup> (7) <freezer> (289)`."""

import re
from collections.abc import Iterable

from groundplan.errors import quote_text
from groundplan.logic.atoms import Action

_ARGUMENTS = r"(?:[ \t]*+<[^<>\n]++>[ \t]*+\([\d.]++\))*+"
_STEP = re.compile(rf"\[(\w++)\]({_ARGUMENTS})")
_OBJECT = re.compile(r"<([^<>]++)>[ \t]*+\((?:\d++\.)?(\d++)")
# Unity allows a distance (`:3:`), a position and a rotation after the objects. The rules have no geometry.
_LINE = re.compile(
    rf"(?:<char(\d++)> ?)?\[ ?(\w++) ?\]({_ARGUMENTS})(?: ?(?::\d++:|(?:pos|rot):[-\d.,E]++))*+",
    re.IGNORECASE,
)
_UNITY_OBJECT_NAME = re.compile(r"(\w+)\.(\d+)")

# The verbs that both the rules and the Unity simulator implement, in Unity's spelling.
UNITY_SPELLINGS = {
    spelling.upper(): spelling
    for spelling in (
        *("Walk", "Run", "Find", "Sit", "StandUp", "Watch", "LookAt", "TurnTo", "PointAt"),
        *("SwitchOn", "SwitchOff", "Open", "Close", "Grab", "PutBack", "PutIn", "Drink", "Touch"),
    )
}


def parse_script(text: str) -> list[Action]:
    """Return the script steps that occur anywhere in `text`, without validating verbs or object names."""
    return [_create_action(verb, arguments) for verb, arguments in _STEP.findall(text)]


def is_script_line(text: str) -> bool:
    """Return whether `text` starts like a script line, as opposed to `VERB(object)`."""
    return text.lstrip().startswith(("[", "<"))


def parse_script_line(text: str) -> Action:
    """Return the action of the script line `text`, with objects named `class_name.id`.

    Raises:
        ValueError: `text` is not exactly one step, or is a step of a character other than `<char0>`.
    """
    line = _LINE.fullmatch(" ".join(text.split()))
    if line is None:
        raise ValueError(
            f"cannot read {quote_text(text)}; expected one step of one character, "
            "such as <char0> [Walk] <fridge> (305)"
        )
    if line[1] and line[1].strip("0"):
        raise ValueError(f"{quote_text(text)} is a step of another character; the robot is <char0>")
    return _create_action(line[2], line[3])


def format_unity_script(plan: Iterable[Action]) -> str:
    """Return `plan`, whose objects have canonical names, as a script for `<char0>` with one step per line.

    The ids are node ids, so Unity must run the script with `find_solution=False`.

    Raises:
        ValueError: Unity does not implement a verb of `plan`, or cannot parse the name of an object.
    """
    return "".join(f"{_format_unity_step(action)}\n" for action in plan)


def _create_action(verb: str, arguments: str) -> Action:
    return Action(verb, tuple(map(".".join, _OBJECT.findall(arguments))))


def _format_unity_step(action: Action) -> str:
    if action.verb not in UNITY_SPELLINGS:
        raise ValueError(
            f'the Unity simulator does not implement {action.verb}; plan with "skills": ["unity"]'
        )
    parts = ["<char0>", f"[{UNITY_SPELLINGS[action.verb]}]"]
    for name in action.args:
        if not (match := _UNITY_OBJECT_NAME.fullmatch(name)):
            raise ValueError(
                f"a Unity script cannot name {quote_text(name)}: it needs a class_name of letters, digits "
                "and underscores, and an id of at least 0"
            )
        parts.append(f"<{match[1]}> ({match[2]})")
    return " ".join(parts)
