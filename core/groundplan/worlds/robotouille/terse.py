"""The terse notation of Robotouille, for small policy models.

The kitchen has no geometry, so stations of one kind with the same contents are interchangeable. A station is
therefore written as its kind and its stack, such as `table/bread +lettuce_cut`, and that text also names the
move to it. Nothing here depends on a plan.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from groundplan.worlds.protocol import TerseScene
from groundplan.worlds.robotouille.goal import Goal
from groundplan.worlds.robotouille.grounded_goal import get_processing_verbs
from groundplan.worlds.robotouille.rules import STATION_PREDICATES
from groundplan.worlds.robotouille.state import State
from groundplan.worlds.robotouille.vocabulary import TYPE_BY_KIND, Atom

_STATES = ("iscut", "iscooking", "iscooked", "isfried", "isboiling")
_VERBS = {"pick": "take", "unstack": "take", "place": "put", "stack": "put", "do": "wait"}
_UNUSED_STATION, _UNUSED_ITEM = "spot", "other"


class GoalStack(NamedTuple):
    """The goal variables of one stack: its `layers`, bottom first, and whether the goal fixes their order."""

    layers: list[str]
    is_ordered: bool


def build_terse_scene(state: State, goal: Goal) -> TerseScene:
    """Return `state` and `goal` in terse notation.

    The terms are the held object, the robot's station (marked `@`) and the other stations, sorted.
    """
    names = _name_objects(state, goal)
    stations = {
        station.casefold(): "/".join([names[station], " +".join(map(names.__getitem__, stack))]).rstrip("/")
        for station, stack in state.stacks.items()
    }
    current = state.robot_station.casefold()
    others = sorted(text for station, text in stations.items() if station != current)
    # The number of empty stations of one kind does not affect the next step.
    others = [text for index, text in enumerate(others) if "/" in text or text not in others[:index][-1:]]
    terms = [f"hold/{names.get(state.held_object or '', 'nothing')}", f"@{stations[current]}", *others]
    return TerseScene(" ".join(sorted(_iter_goal_clauses(goal))), terms, partial(_format_action, stations))


def _format_action(stations: Mapping[str, str], action: str) -> str:
    words = action.casefold().split() or [""]
    return stations.get(words[-1], action) if words[0] == "move" else _VERBS.get(words[0], words[0])


def _name_objects(state: State, goal: Goal) -> dict[str, str]:
    """Return each object's kind and states. Items and stations that `goal` cannot use lose their kind."""
    used_objects, used_predicates = set(), {"istable"}
    for variable, candidates in goal.get_candidates(state).items():
        predicates = [atom[0] for atom in goal.conditions if atom[1:] == (variable,)]
        if TYPE_BY_KIND.get(goal.variables[variable].kind) == "meal":
            used_predicates |= {"issink", "isstove"}
        for name in candidates:
            if (verbs := get_processing_verbs(state, name, predicates)) is not None:
                used_objects.add(name)
                used_predicates.update(map(STATION_PREDICATES.__getitem__, verbs))
    atoms = state.nonspatial_atoms
    kinds = {atom[1]: atom[0][2:] for atom in atoms if atom[0][2:] in TYPE_BY_KIND}
    names = {}
    for name, type_ in state.types.items():
        kind = kinds.get(name, type_)
        if type_ == "station":
            names[name] = kind if name in used_objects or f"is{kind}" in used_predicates else _UNUSED_STATION
        elif type_ == "item" and name not in used_objects:
            names[name] = _UNUSED_ITEM
        else:
            names[name] = "_".join([kind, *(each[2:] for each in _STATES if (each, name) in atoms)])
    for relation in ("addedto", "in"):
        for _, content, holder in sorted(atom for atom in atoms if atom[0] == relation):
            names[holder] += f" &{names[content]}"
    return names


def split_goal_stacks(goal: Goal) -> tuple[list[GoalStack], list[Atom]]:
    """Return the stacks of `goal`, and its other relations. Fillings without an order are sorted by name."""
    stacks, names = [], _name_variables(goal)
    relations: list[Atom] = [atom for atom in goal.conditions if len(atom) == 3]
    for _, base, station in [atom for atom in relations if atom[0] == "item_on"]:
        relations.remove(("item_on", base, station))
        layers = [base]
        while atop := next((atom for atom in relations if atom[::2] == ("atop", layers[-1])), None):
            relations.remove(atop)
            layers.append(atop[1])
        unordered = [atom[1] for atom in relations if atom[::2] == ("item_at", station)]
        relations = [atom for atom in relations if atom[::2] != ("item_at", station)]
        unordered.sort(key=lambda variable: (("clear", variable) in goal.conditions, names[variable]))
        stacks.append(GoalStack(list(dict.fromkeys(layers + unordered)), len(layers) > 3))
    return stacks, relations


def _name_variables(goal: Goal) -> dict[str, str]:
    return {
        variable: "_".join(
            [spec.kind, *(each[2:] for each in _STATES if (each, variable) in goal.conditions)]
        )
        for variable, spec in goal.variables.items()
    }


def _iter_goal_clauses(goal: Goal) -> Iterator[str]:
    """Yield a clause for each stack of `goal`, bottom first, and for each remaining relation.

    `stack:` fixes the order of all layers, and `dish:` only the first and the last.
    """
    names, (stacks, relations) = _name_variables(goal), split_goal_stacks(goal)
    for layers, is_ordered in stacks:
        yield " ".join(["stack:" if is_ordered else "dish:", *map(names.__getitem__, layers)])
    for predicate, *variables in relations:
        yield " ".join([f"{predicate}:", *map(names.__getitem__, variables)])
    related = {variable for atom in goal.conditions if len(atom) == 3 for variable in atom[1:]}
    yield from (f"have: {name}" for variable, name in names.items() if variable not in related)
