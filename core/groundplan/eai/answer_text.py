"""Extracts an answer's content as the official scorers of both simulators do."""

import json
import re
from typing import Any

NO_SUBGOALS_FAULT = "the first {...} is not JSON with a non-empty list `output`"
_FLAT_OBJECT = re.compile(r"\{[^{}]*+\}")
_LITERAL = re.compile(r"(?:not )?(\w++)\(([^()]*+)\)")


def parse_first_flat_object(text: str) -> dict[str, Any]:
    """Return the first `{...}` in `text` that has no inner braces, or an empty dict if it is not JSON."""
    try:
        return dict(json.loads(match[0])) if (match := _FLAT_OBJECT.search(text)) else {}
    except (ValueError, RecursionError):
        return {}


def read_subgoal_entries(text: str) -> list[str]:
    """Return the non-blank entries of `output` in the subgoal answer `text`, or none if it is malformed."""
    entries = parse_first_flat_object(text.replace("}}", "}")).get("output")
    if isinstance(entries, list) and all(isinstance(entry, str) for entry in entries):
        return [entry.strip() for entry in entries if entry.strip()]
    return []


def split_subgoal_entry(entry: str) -> list[tuple[str, str, list[str]]]:
    """Return the text, name and arguments of each literal in `entry`. A malformed literal is its own name.

    The scorer picks one side of an `or` at random. This takes the first.
    """
    return [
        (text, match[1], [name.strip() for name in match[2].split(",") if name.strip()])
        if (match := _LITERAL.fullmatch(text))
        else (text, text, [])
        for text in map(str.strip, entry.partition(" or ")[0].split(" and "))
    ]
