"""ALFRED's human annotations of ALFWorld games, judged by comparing the parsed goal with the game's own.

`groundplan bench alfworld --annotations` plays them instead.
"""

import json
import re
import time
from collections.abc import Iterator
from pathlib import Path

from groundplan.errors import Unsure
from groundplan.worlds.alfworld.goals import GoalSpec
from groundplan.worlds.alfworld.language.mapper import interpret_task
from groundplan_benchmarks.instructions.outcomes import Outcome

_GOAL_STATES = {"isClean": "CLEAN", "isHot": "HOT", "isCool": "COOL"}


def run_alfred_annotations(
    directory: Path, split: str, *, uses_game_sentences: bool = False
) -> list[Outcome]:
    """Return the outcome of each annotation of `split` in `directory`, which holds `index.json`.

    With `uses_game_sentences`, each game's own task sentence replaces its annotations.
    """
    outcomes = []
    for entry in json.loads((directory / "index.json").read_text()):
        if entry["split"] != split:
            continue
        expected, room_types = _read_game(directory / entry["path"])
        for sentence in [entry["task"]] if uses_game_sentences else entry["human_descriptions"]:
            start = time.process_time()
            try:
                specs = interpret_task(sentence).goal_specs
            except Unsure:
                outcomes.append(Outcome("refused", None, time.process_time() - start, sentence))
            else:
                seconds = time.process_time() - start
                is_right = len(specs) == 1 and _implies_goal(specs[0], expected, room_types)
                outcomes.append(Outcome("right" if is_right else "wrong", None, seconds, sentence))
    return outcomes


def _read_game(path: Path) -> tuple[GoalSpec, set[str]]:
    """Return the goal of the game at `path`, and the types of its objects and receptacles."""
    state, _, goal = json.loads(path.read_text())["pddl_problem"].partition("(:goal")
    object_types, receptacle_types = (list(_iter_types(goal, each)) for each in ("object", "receptacle"))
    states = frozenset(name for predicate, name in _GOAL_STATES.items() if predicate in goal)
    if "isToggled" in goal:
        lamp_type, object_type = sorted(object_types, key=lambda each: "lamp" not in each)
        expected = GoalSpec(object_type, lamp_type=lamp_type, is_held=True)
    else:
        expected = GoalSpec(object_types[0], len(object_types), states, receptacle_types[0])
    return expected, {*_iter_types(state, "object"), *_iter_types(state, "receptacle")}


def _iter_types(text: str, category: str) -> Iterator[str]:
    return (name.lower() for name in re.findall(rf"\({category}Type \S+ (\w+)Type\)", text))


def _implies_goal(actual: GoalSpec, expected: GoalSpec, room_types: set[str]) -> bool:
    """Return whether every way to achieve `actual` in the room wins the game."""
    objects, receptacles, lamps = (
        [name for name in (types or "").split("|") if name in room_types]
        for types in (actual.object_type, actual.receptacle_type, actual.lamp_type)
    )
    is_placed = not expected.receptacle_type or receptacles[:1] == [expected.receptacle_type]
    is_lit = not expected.lamp_type or lamps == [expected.lamp_type]
    has_states = actual.states >= expected.states
    return (
        objects == [expected.object_type]
        and actual.count >= expected.count
        and has_states
        and is_placed
        and is_lit
    )
