"""Model-written instructions for PDDL domains.

A case file has four sections, separated by `---`:

1. The domain, or its path in the directory that holds the unpacked `robot-pddl` and `pddl` archives.
2. A line `type: name name{key=value,flag}` for each type.
3. The true facts.
4. A line `instruction => expected` for each case. `expected` is `REFUSE`, or alternatives joined by `||`. An
   alternative lists goals, `-` entries of `avoid` and `!` verbs of `must_do`, and then the stages after `@`,
   joined by `>`. A `*` matches any suffix of a name.
"""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from groundplan.errors import Unsure
from groundplan.logic.interpretation import Interpretation
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.json_scene import JsonSceneParser
from groundplan.worlds.pddl.language.proposer import interpret_instruction
from groundplan.worlds.pddl.tasks import SceneInstruction
from groundplan_benchmarks.instructions.outcomes import Outcome

PDDL_SPLITS = ("development", "round_1", "round_2")
_DIRECTORY = Path(__file__).parent / "domains"
_EXPRESSION = r"\((?:[^()]|\([^()]*\))*\)"
_ENTRY = re.compile(rf"[-!]?(?:{_EXPRESSION}|[\w*-]+)")
_TIMEOUT_S = 60


class DomainCases(NamedTuple):
    """A `domain`, a JSON `scene`, and the expected result of each instruction."""

    domain: str
    scene: dict[str, Any]
    cases: list[tuple[str, str]]


def iter_domain_cases(split: str, data_directory: Path | None = None) -> Iterator[DomainCases]:
    """Yield the case files of `split`. Those whose domain is a path need `data_directory`."""
    for path in sorted((_DIRECTORY / split).glob("*.txt")):
        domain, objects, facts, cases = (section.strip() for section in path.read_text().split("\n---\n"))
        if not domain.startswith("("):
            if data_directory is None:
                continue
            domain = (data_directory / domain).read_text()
        scene = {"objects": list(_iter_objects(objects)), "facts": re.findall(_EXPRESSION, facts)}
        pairs = (line.partition(" => ") for line in cases.splitlines())
        yield DomainCases(domain, scene, [(instruction, expected) for instruction, _, expected in pairs])


def _iter_objects(text: str) -> Iterator[dict[str, Any]]:
    for line in text.splitlines():
        type_name, _, entries = line.partition(":")
        for name, attributes in re.findall(r"([\w-]+)(?:\{(.*?)\})?", entries):
            pairs = (each.partition("=") for each in attributes.split(",") if each)
            yield {"name": name, "type": type_name, "attributes": {k: value or True for k, _, value in pairs}}


def run_pddl_cases(split: str, data_directory: Path | None = None) -> list[Outcome]:
    """Return the outcome of each case of `split`, one of `PDDL_SPLITS`."""
    outcomes = []
    for domain, content, cases in iter_domain_cases(split, data_directory):
        scene = JsonSceneParser().parse_scene(content)
        for instruction, expected in cases:
            start = time.process_time()
            try:
                request = SceneInstruction(instruction, scene)
                actual = interpret_instruction(domain, request, Deadline.from_timeout(_TIMEOUT_S))
            except Unsure:
                seconds = time.process_time() - start
                outcomes.append(
                    Outcome("right" if "REFUSE" in expected else "refused", None, seconds, instruction)
                )
            else:
                is_right = any(_is_match(actual, option) for option in expected.split("||"))
                seconds = time.process_time() - start
                outcomes.append(
                    Outcome("right" if is_right else "wrong", actual.confidence, seconds, instruction)
                )
    return outcomes


def _is_match(actual: Interpretation, expected: str) -> bool:
    final, _, stages = expected.partition("@")
    entries = [
        *actual.goals,
        *(f"-{entry}" for entry in actual.avoid),
        *(f"!{entry.strip('(').split()[0]}" for entry in actual.must_do),
    ]
    expected_stages = stages.split(" > ") if stages else []
    return (
        _are_equal(entries, _ENTRY.findall(final))
        and len(actual.ordered_goals) == len(expected_stages)
        and all(map(_are_equal, actual.ordered_goals, map(_ENTRY.findall, expected_stages)))
    )


def _are_equal(entries: Iterable[str], patterns: Sequence[str]) -> bool:
    remaining = list(entries)
    for pattern in sorted(patterns, key=lambda each: "*" in each):
        if (match := next((entry for entry in remaining if fnmatchcase(entry, pattern)), None)) is None:
            return False
        remaining.remove(match)
    return not remaining
