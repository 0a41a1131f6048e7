"""Parses a vision model's reply into a reason and a typed answer."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from groundplan.errors import quote_text
from groundplan.vision.questions import COORDINATE_SCALE, Question

AnswerValue = str | bool | int | float | list[float]

# Excludes digits within identifiers, such as x1 or Qwen's bbox_2d.
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,9}(?!\d)(?:\.\d+)?|\.\d+)")
_MEASURE = re.compile(rf"({_NUMBER.pattern})\s*(%|[a-z]*)")
_FRACTION = re.compile(r"\b(\d{1,9})(?:\s?/\s?| of | out of )([1-9]\d{0,8})\b")
# Models often repeat the value range from the question.
_SCALE = re.compile(rf"(?<![\w.])0 to (?:1|{COORDINATE_SCALE})(?!\.?\d)")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d\d?\b)")
_UNCERTAINTY = re.compile(
    r"\b(not (sure|certain|clear|possible)|no (idea|way to)|(can ?not|can.t) (tell|say|see))\b"
)
_NUMERALS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNTS = {word: count for count, word in enumerate(_NUMERALS)} | {"no": 0, "none": 0}
_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}
_METRES_PER_UNIT = {"mm|millimet.*": 0.001, "cm|centimet.*": 0.01, "inch.*": 0.0254, "ft|feet|foot": 0.3048}


class ParsedAnswer(NamedTuple):
    """A reply's reason, its answer text, and the answer as a typed value."""

    reason: str
    text: str
    value: AnswerValue


def parse_vision_reply(reply: str, question: Question) -> ParsedAnswer:
    """Parse `reply`, with or without tags.

    Raises `ValueError` if it has no answer of type `question.type`.
    """
    before, has_tag, after = reply.rpartition("<answer>")
    if not has_tag:
        before, _, after = reply.rpartition("</reason>")
    reason = before.rpartition("<reason>")[2].partition("</reason>")[0].strip()
    text = after.partition("</answer>")[0].strip()
    if "<reason>" in text or (value := _parse_value(text, question)) is None:
        raise ValueError(f"{quote_text(text)} is not a valid answer for type={question.type}")
    return ParsedAnswer(reason, text, value)


def _parse_value(text: str, question: Question) -> AnswerValue | None:
    if question.type in ("point", "box", "progress"):
        text = _SCALE.sub("", text)
    lower_text, words = text.casefold(), split_words(text)
    numbers = [float(number) for number in _NUMBER.findall(text)]
    match question.type:
        case "text":
            return text or None
        case "choice":
            return text if text in question.choices else _match_choice(words, question.choices)
        case "point" | "box":
            return _normalize_coordinates(numbers, 2 if question.type == "point" else 4)
        case "metres":
            return _parse_metres(lower_text)
        case "progress":
            return _parse_progress(lower_text)
        case "count" if numbers:
            return int(numbers[0]) if numbers[0].is_integer() and numbers[0] >= 0 else None
        case _ if (
            _UNCERTAINTY.search(lower_text)
            and words[0] != "yes"
            and not lower_text.startswith(("no,", "no."))
        ):
            return None
        case "count":
            return next((_COUNTS[word] for word in words if word in _COUNTS), None)
        case "yes_no":
            verdicts = (_YES_OR_NO[word] for word in words if word in _YES_OR_NO)
            return next(verdicts, False if "not" in words else None)


def _parse_quantity(lower_text: str) -> tuple[float, str]:
    """Return the first number in `lower_text` and its unit, or `(-1, "")` if there is none."""
    match = _MEASURE.search(_DECIMAL_COMMA.sub(".", lower_text))
    return (float(match[1]), match[2]) if match else (-1, "")


def _parse_metres(lower_text: str) -> float | None:
    number, unit = _parse_quantity(lower_text)
    factor = next((factor for names, factor in _METRES_PER_UNIT.items() if re.fullmatch(names, unit)), 1)
    return round(number * factor, 6) if number >= 0 else None


def _parse_progress(lower_text: str) -> float | None:
    number, unit = _parse_quantity(lower_text)
    if unit in ("%", "percent"):
        number /= 100
    elif (fraction := _FRACTION.search(lower_text)) and int(fraction[1]) == number:
        number /= int(fraction[2])
    return number if 0 <= number <= 1 else None


def split_words(text: str) -> list[str]:
    """Return the case-folded alphanumeric words of `text`."""
    return re.findall(r"\w+", text.casefold())


def _match_choice(words: list[str], choices: Sequence[str]) -> str | None:
    """Return the entry of `choices` that occurs first in `words`; on a tie, the longest."""
    lower_text = f" {' '.join(words)} "
    candidates = [
        (lower_text.find(f" {' '.join(split_words(choice))} "), -len(choice), choice) for choice in choices
    ]
    return next((choice for position, _, choice in sorted(candidates) if position >= 0), None)


def _normalize_coordinates(numbers: list[float], count: int) -> list[float] | None:
    """Return `numbers` as fractions of the image size, or None unless they are a valid point or box."""
    if len(numbers) != count or not all(0 <= number <= COORDINATE_SCALE for number in numbers):
        return None
    is_normalized = max(numbers) <= 1 and not all(number.is_integer() for number in numbers)
    coordinates = numbers if is_normalized else [number / COORDINATE_SCALE for number in numbers]
    return (
        coordinates
        if count == 2 or (coordinates[0] < coordinates[2] and coordinates[1] < coordinates[3])
        else None
    )
