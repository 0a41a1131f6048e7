"""Parses and formats ALFWorld commands, in the syntax of every game release."""

import re

from groundplan.logic.atoms import Action

NAME_PATTERN = r"\b[a-z]{1,40}+ \d{1,6}+\b"
PUT_TEMPLATES = ("put {} in/on {}", "move {} to {}")

_COMMAND_TEMPLATES = {
    "GOTO": "go to {}",
    "OPEN": "open {}",
    "CLOSE": "close {}",
    "TAKE": "take {} from {}",
    "CLEAN": "clean {} with {}",
    "HEAT": "heat {} with {}",
    "COOL": "cool {} with {}",
    "SLICE": "slice {} with {}",
    "USE": "use {}",
    "EXAMINE": "examine {}",
    "LOOK": "look",
    "INVENTORY": "inventory",
}
_PATTERNS = [
    (verb, re.compile(wording.replace("{}", f"({NAME_PATTERN})")))
    for verb, wording in (_COMMAND_TEMPLATES | {"PUT": "(?:put|move) {} (?:in/on|in|on|into|to) {}"}).items()
]


def normalize_text(text: str) -> str:
    """Return `text` in lower case with single spaces."""
    return " ".join(text.lower().split())


def parse_command(text: str) -> Action | None:
    """Return the action for the command `text`, or None if it is not recognized."""
    text = normalize_text(text)
    for verb, pattern in _PATTERNS:
        if command := pattern.fullmatch(text):
            return Action(verb, command.groups())
    return None


def format_command(action: Action, put_template: str = PUT_TEMPLATES[0]) -> str:
    """Return the command text for `action`. `put_template` is the release's syntax for PUT."""
    return (put_template if action.verb == "PUT" else _COMMAND_TEMPLATES[action.verb]).format(*action.args)
