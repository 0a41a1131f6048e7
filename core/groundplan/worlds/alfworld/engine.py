"""Runs TextWorld in a worker process, because it needs a different `fast_downward` package than the PDDL
world.
"""

import sys
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple


class GameState(NamedTuple):
    """The game's feedback `text`, its admissible `commands`, and whether it is won."""

    text: str
    commands: list[str]
    is_won: bool


def initialize_worker(site_packages: str | None) -> None:
    """Put the directory `site_packages`, if given, first on the import path."""
    if site_packages:
        sys.path.insert(0, site_packages)


def start_game(game: dict[str, str]) -> GameState:
    """Load and reset `game`, the fields of a `.tw-pddl` file, and return its initial state."""
    engine = _get_engine()
    engine.load(game)
    entities = engine._entity_infos  # ALFWorld's own wrapper also renames entities here.
    for entity_id, name in assign_display_names(entities).items():
        entities[entity_id].name = name
    return _to_game_state(engine.reset())


def execute_command(command: str) -> GameState:
    """Execute `command` in the loaded game and return the resulting state."""
    return _to_game_state(_get_engine().step(command)[0])


def assign_display_names(ids: Iterable[str]) -> dict[str, str]:
    """Return the player-visible name, such as `cabinet 3`, for each of the engine `ids` of the form
    `cabinet_bar__minus_00_dot_49...`.
    """
    names, counts = {}, Counter[str]()
    for entity_id in sorted(ids, reverse=True):
        type_name, is_numbered, _ = entity_id.partition("_bar_")
        if is_numbered:
            type_name += "basin" * ("basin" in entity_id)
            counts[type_name] += 1
            names[entity_id] = f"{type_name} {counts[type_name]}"
    return names


def _to_game_state(state: Any) -> GameState:
    return GameState(state.feedback, state["admissible_commands"], state["won"])


@cache
def _get_engine() -> Any:
    import fast_downward
    from textworld.envs import PddlEnv

    # TextWorld translates a game four times: two calls are repeats, and two only produce hints.
    translate = lru_cache(maxsize=1)(fast_downward.pddl2sas)
    fast_downward.pddl2sas = lambda domain, problem, **_: translate(domain, problem)
    return PddlEnv()
