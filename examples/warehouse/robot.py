"""A simulated robot. Its rules are plain Python, and the service never sees them.

Run it to write new logs: python robot.py > logs.jsonl
"""

import json
from collections.abc import Iterator
from itertools import pairwise
from random import Random
from typing import Any

LOCATIONS = ["dock", "bay1", "bay2", "bay3", "bay4"]
BOXES = ["box1", "box2", "box3"]


def apply_action(facts: set[str], step: str) -> set[str] | None:
    """Return the facts after applying `step` to `facts`, or None if it fails."""
    match step.strip("()").split():
        case ["drive", origin, destination] if f"(spill {destination})" not in facts:
            preconditions, deleted, added = (
                [f"(aisle {origin} {destination})"],
                [f"(at {origin})"],
                [f"(at {destination})"],
            )
        case ["pick", box, location]:
            preconditions, deleted, added = (
                [f"(at {location})"],
                ["(free)", f"(stored {box} {location})"],
                [f"(holding {box})"],
            )
        case ["drop", box, location]:
            preconditions, deleted, added = (
                [f"(at {location})"],
                [f"(holding {box})"],
                ["(free)", f"(stored {box} {location})"],
            )
        case ["mop", origin, destination]:
            preconditions, deleted, added = (
                [f"(at {origin})", f"(aisle {origin} {destination})", "(free)"],
                [f"(spill {destination})"],
                [],
            )
        case _:
            return None
    return facts.difference(deleted).union(added) if facts.issuperset(preconditions + deleted) else None


def simulate_shift(rng: Random) -> Iterator[dict[str, Any]]:
    """Yield the log of 20 actions chosen with `rng`: the initial state, then each action's changes or
    failure.
    """
    row = rng.sample(LOCATIONS, len(LOCATIONS))
    facts = {
        "(free)",
        f"(at {row[2]})",
        *(f"(spill {location})" for location in rng.sample(row[:2] + row[3:], 2)),
    }
    facts |= {f"(aisle {a} {b})" for ordering in (row, row[::-1]) for a, b in pairwise(ordering)}
    facts |= {f"(stored {box} {rng.choice(row)})" for box in BOXES}
    steps = [f"({verb} {a} {b})" for verb in ("drive", "mop") for a in LOCATIONS for b in LOCATIONS if a != b]
    steps += [
        f"({verb} {box} {location})" for verb in ("pick", "drop") for box in BOXES for location in LOCATIONS
    ]
    start = {"state": sorted(facts)}
    for _ in range(20):
        step = rng.choice(
            steps if rng.random() < 0.4 else [step for step in steps if apply_action(facts, step)]
        )
        if after := apply_action(facts, step):
            yield {**start, "action": step, "added": sorted(after - facts), "removed": sorted(facts - after)}
        else:
            yield {**start, "action": step, "failed": True}
        facts, start = after or facts, {}


if __name__ == "__main__":
    for number in range(12):
        for entry in simulate_shift(Random(number)):
            print(json.dumps({"shift": number, **entry}))
