"""Reads a user's file of labelled instructions."""

from itertools import chain
from json import JSONDecodeError
from pathlib import Path

import msgspec

from groundplan.errors import InvalidRequest, quote_text
from groundplan.io.files import describe_path, parse_json_document, read_text
from groundplan.language.example_index import Example, normalize_instruction
from groundplan.logic.atoms import parse_action, parse_fact


def read_examples(path: Path) -> list[Example]:
    """Return the examples in the file `path`, which holds JSON Lines or a JSON array.

    Raise InvalidRequest with the number of an invalid line or array entry.
    """
    text, examples, location = read_text(path), [], ""
    try:
        if text.lstrip().startswith("["):
            for number, entry in enumerate(parse_json_document(text), start=1):
                location = f", entry {number}"
                examples.append(_parse_example(entry))
        else:
            for number, line in enumerate(text.split("\n"), start=1):
                location = f", line {number}"
                examples += [_parse_example(parse_json_document(line))] if line.strip() else []
    except (msgspec.ValidationError, ValueError) as error:
        cause = str(error)
        if isinstance(error, JSONDecodeError):
            location, cause = location or f", line {error.lineno}", f"invalid JSON: {error.msg}"
        raise InvalidRequest(f"{describe_path(path)}{location}: {cause}") from None
    return examples


def _parse_example(entry: object) -> Example:
    fields = msgspec.convert(entry, dict)
    if fields.pop("version", None) != 1:  # Checked first: other versions may have other fields.
        raise ValueError('each example needs "version": 1')
    if "objects" in fields:  # Reserved for the benchmark's examples.
        raise ValueError("Object contains unknown field `objects`")
    example = msgspec.convert(fields, Example)
    if not normalize_instruction(example.instruction):
        raise ValueError("the instruction is empty")
    if not (example.goals or example.ordered_goals or example.must_do):
        raise ValueError("give goals or must_do")
    if not all(example.ordered_goals):
        raise ValueError("a stage of ordered_goals is empty")
    for goal in chain(example.goals, *example.ordered_goals):
        if not goal.startswith("(") and not parse_fact(goal).args:
            raise ValueError(f"the goal {quote_text(goal)} names no object")
    for entry in example.avoid:
        parse_fact(entry)
    for choices in example.must_do:
        for action in choices.split("|"):
            parse_action(action)
    return msgspec.structs.replace(example, world=normalize_instruction(example.world))
