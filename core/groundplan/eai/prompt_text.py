"""Splits the benchmark's prompts into sections, and fills its templates."""

import re
from collections.abc import Sequence

from groundplan.errors import TooLarge, create_field_error

_MAX_LINES = 20_000


def split_sections(text: str, headings: Sequence[str]) -> list[str]:
    """Return the part of `text` under each of `headings` except the last, which only marks the end and may be
    absent.

    Raises:
        InvalidRequest: A heading is missing, out of order or in the wrong letter case.
        TooLarge: `text` has more than `_MAX_LINES` lines.
    """
    if text.count("\n") > _MAX_LINES:
        raise TooLarge(f"prompt: more than {_MAX_LINES} lines")
    parts = []
    for heading in headings:
        before, present, text = text.partition(heading)
        if not present and f"\n{heading.lower()}" in before.lower():
            raise create_field_error("prompt", f"write the heading {heading!r} in just that letter case")
        if not present and heading != headings[-1]:
            raise create_field_error("prompt", f"the heading {heading!r} is missing or out of order")
        parts.append(before)
    return parts[1:]


def fill_template(template: str, **fields: str) -> str:
    """Return `template` with each `<name>` replaced by `fields[name]`.

    It makes one pass, so inserted text is never treated as a placeholder.
    """
    return re.sub(r"<(\w+)>", lambda match: fields.get(match[1], match[0]), template)


def require_goal_headings(prompt: str, headings: Sequence[str]) -> None:
    """Raise `InvalidRequest` unless the goal-interpretation `prompt` has all `headings`, in any order."""
    for heading in headings:
        if heading not in prompt:
            raise create_field_error("prompt", f"a goal prompt needs the heading {heading!r}")
