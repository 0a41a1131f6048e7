"""The Robotouille state and its conversion to and from atoms."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from groundplan.errors import TooLarge, quote_text
from groundplan.worlds.robotouille.vocabulary import (
    PREDICATES,
    SPATIAL_PREDICATES,
    Atom,
    get_typed_arguments,
    to_fact,
)

MAX_OBJECTS = 500
MAX_NAME_LENGTH = 100
_PREDICATE_ORDER = {name: rank for rank, name in enumerate(PREDICATES)}


class Timer(NamedTuple):
    """The progress of a multi-step action such as cooking. Observations do not include timers."""

    verb: str
    object_name: str
    station: str = ""
    """The timer runs only while `object_name` is directly on this station."""
    meal: str = ""
    progress: int = 0
    is_finished: bool = False


class State(
    msgspec.Struct,
    frozen=True,
    rename={"robot_station": "at", "held_object": "held", "stacks": "piles", "nonspatial_atoms": "marks"},
):
    """An immutable kitchen state. Episodes store it as JSON, so the serialized field names are pinned."""

    types: dict[str, str]
    """The type of every object, in the simulator's order."""
    robot: str
    robot_station: str
    held_object: str | None
    stacks: dict[str, tuple[str, ...]]
    """The objects on each station, bottom first: items, or one container."""
    nonspatial_atoms: frozenset[Atom]
    """The true atoms whose predicates are not in `SPATIAL_PREDICATES`."""
    timers: tuple[Timer, ...] = ()

    def get_objects_by_type(self, type_: str) -> list[str]:
        """Return the names of the objects of `type_`, in the simulator's order."""
        return [name for name, object_type in self.types.items() if object_type == type_]

    def get_meals_in(self, container: str) -> list[str]:
        """Return the names of the meals inside `container`."""
        return [
            meal
            for meal in self.get_objects_by_type("meal")
            if ("in", meal, container) in self.nonspatial_atoms
        ]

    def predict_meal_names(self, count: int) -> list[str]:
        """Return the names that the simulator will assign to the next `count` water objects."""
        meal_count = len(self.get_objects_by_type("meal"))
        names = (f"water{number}" for number in range(meal_count + 1, 2 * meal_count + count + 1))
        return [name for name in names if name not in self.types][:count]

    def update_atoms(self, *atoms: Atom, removed: Collection[Atom] = ()) -> "State":
        """Return a copy with the non-spatial atoms `removed` deleted and `atoms` added."""
        return replace(self, nonspatial_atoms=self.nonspatial_atoms.difference(removed).union(atoms))

    def has_same_observation(self, other: "State") -> bool:
        """Return whether `other` has the same locations and non-spatial atoms. Timers are ignored."""
        return (self.robot_station, self.held_object, self.stacks, self.nonspatial_atoms) == (
            other.robot_station,
            other.held_object,
            other.stacks,
            other.nonspatial_atoms,
        )

    def get_atoms(self) -> frozenset[Atom]:
        """Return all true atoms, including the derived spatial ones."""
        return self.nonspatial_atoms.union(self._iter_spatial_atoms())

    def sort_atoms(self, atoms: Collection[Atom]) -> list[Atom]:
        """Return `atoms` in the order in which the simulator lists them."""
        position = {name: index for index, name in enumerate(self.types)}
        return sorted(
            atoms, key=lambda atom: (_PREDICATE_ORDER[atom[0]], position[atom[1]], position[atom[-1]])
        )

    def _iter_spatial_atoms(self) -> Iterator[Atom]:
        yield "loc", self.robot, self.robot_station
        yield (
            (f"has_{self.types[self.held_object]}", self.robot, self.held_object)
            if self.held_object
            else ("nothing", self.robot)
        )
        for station, stack in self.stacks.items():
            if station != self.robot_station:
                yield "vacant", station
            if not stack:
                yield "station_empty", station
            elif self.types[stack[0]] == "container":
                yield "container_at", stack[0], station
            else:
                yield "item_on", stack[0], station
                yield "clear", stack[-1]
                for height, item in enumerate(stack):
                    yield "item_at", item, station
                    if height:
                        yield "atop", item, stack[height - 1]


def check_object_limits(field: str, names: Collection[str]) -> None:
    """Raise `TooLarge` for `field` if `names` exceeds `MAX_OBJECTS`, or one name exceeds
    `MAX_NAME_LENGTH`.
    """
    if len(names) > MAX_OBJECTS:
        raise TooLarge(f"{field}: {len(names)} objects; the limit is {MAX_OBJECTS}", field=field)
    if len(longest := max(names, key=len, default="")) > MAX_NAME_LENGTH:
        raise TooLarge(
            f"{field}: the name {quote_text(longest)} is over {MAX_NAME_LENGTH} characters", field=field
        )


def infer_types(atoms: Collection[Atom], declared: dict[str, str]) -> dict[str, str]:
    """Return `declared` plus the argument types that `atoms` imply.

    Raises `ValueError` on a type conflict.
    """
    types = dict(declared)
    for atom in atoms:
        for name, type_ in get_typed_arguments(atom):
            if types.setdefault(name, type_) != type_:
                raise ValueError(f"{name} is of type {types[name]}, but {atom[0]} takes it as {type_}")
    return types


def build_state(types: dict[str, str], atoms: Collection[Atom]) -> State:
    """Return the state with the objects `types` in which `atoms` hold. Derived atoms such as `clear` may be
    omitted.

    Raises:
        ValueError: `atoms` are incomplete or contradictory, or there is not exactly one player.
    """
    atoms_by_predicate: dict[str, list[Atom]] = {name: [] for name in PREDICATES}
    for atom in atoms:
        atoms_by_predicate[atom[0]].append(atom)
    robots = [name for name, type_ in types.items() if type_ == "player"]
    if len(robots) != 1:
        raise ValueError(f"found {len(robots)} players; exactly 1 is supported")
    if not atoms_by_predicate["loc"]:
        raise ValueError(f"no `loc` fact gives the station of {robots[0]}")
    stacks = _build_stacks(types, atoms_by_predicate)
    held = next(
        (obj for _, _, obj in atoms_by_predicate["has_item"] + atoms_by_predicate["has_container"]), None
    )
    placed = [held] if held else []
    placed += [obj for stack in stacks.values() for obj in stack]
    _check_locations(types, placed + [item for _, item, _ in set(atoms_by_predicate["addedto"])])
    filled_containers = {container for _, _, container in atoms_by_predicate["in"]}
    nonspatial_atoms = {atom for atom in atoms if atom[0] not in SPATIAL_PREDICATES}
    nonspatial_atoms |= {
        ("container_empty", name)
        for name in types
        if types[name] == "container" and name not in filled_containers
    }
    state = State(
        types, robots[0], atoms_by_predicate["loc"][0][2], held, stacks, frozenset(nonspatial_atoms)
    )
    if contradicted := set(atoms) - state.get_atoms():
        raise ValueError(f"{to_fact(min(contradicted))} contradicts the other facts")
    return state


def _build_stacks(
    types: dict[str, str], atoms_by_predicate: dict[str, list[Atom]]
) -> dict[str, tuple[str, ...]]:
    above = {
        lower: upper
        for _, upper, lower in atoms_by_predicate["atop"]
        + atoms_by_predicate["item_on"]
        + atoms_by_predicate["container_at"]
    }
    stacks = {}
    for station in (name for name, type_ in types.items() if type_ == "station"):
        stack, top = [], station
        while top := above.pop(top, ""):
            stack.append(top)
        stacks[station] = tuple(stack)
    return stacks


def _check_locations(types: dict[str, str], placed: list[str]) -> None:
    unplaced = {name for name, type_ in types.items() if type_ in ("item", "container")}
    for obj in placed:
        if obj not in unplaced:
            raise ValueError(f"{obj} has two locations")
        unplaced.remove(obj)
    if unplaced:
        raise ValueError(
            f"{min(unplaced)} has no location: it must be on a station or an item, held, or added to a meal"
        )
