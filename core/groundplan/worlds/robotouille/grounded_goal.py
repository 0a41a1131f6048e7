"""A grounded goal, indexed by the operations and the final location of each object."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from groundplan.worlds.robotouille.rules import OBJECT_PREDICATES
from groundplan.worlds.robotouille.state import State
from groundplan.worlds.robotouille.vocabulary import Atom

RESULT_PREDICATES = {"cut": "iscut", "fry": "isfried", "cook": "iscooked"}
_MIDDLE_RANK, _TOP_RANK = 100, 200


def get_processing_verbs(state: State, item: str, goal_predicates: Collection[str]) -> list[str] | None:
    """Return, in order, the verbs that give `item` the `goal_predicates` from `state`, or None if one is
    impossible.
    """
    true_atoms = state.nonspatial_atoms
    verbs = [
        verb
        for verb, result in RESULT_PREDICATES.items()
        if result in goal_predicates and (result, item) not in true_atoms
    ]
    applicable_verbs = {verb for verb in RESULT_PREDICATES if (OBJECT_PREDICATES[verb], item) in true_atoms}
    if "fry" in verbs and ("isfryableifcut", item) not in true_atoms:
        verbs.sort(key="cut".__eq__)  # Fry first: cutting would make it unfryable.
    elif "fry" in verbs and "fry" not in applicable_verbs:
        applicable_verbs.add("fry")
        if "cut" not in verbs:
            verbs.insert(0, "cut")
    return verbs if applicable_verbs.issuperset(verbs) else None


@dataclass
class Soup:
    """The goal conditions on one meal: its container, whether it must boil, and the items to add."""

    container: str = ""
    must_boil: bool = False
    items: list[str] = field(default_factory=list)


class GroundedGoal:
    """The ground goal `atoms`, indexed for planning from `state`.

    Raises `ValueError` if they are inconsistent.
    """

    def __init__(self, state: State, atoms: Sequence[Atom]) -> None:
        self.atoms = frozenset(atoms)
        self.goal_stations: dict[str, str] = {}
        self.bottom_objects: dict[str, str] = {}
        """The object that must be directly on each station."""
        self.support_by_object: dict[str, str] = {}
        self.object_by_support: dict[str, str] = {}
        self.must_be_clear: list[str] = []
        """The items and stations that must have nothing on them."""
        self.soups: dict[str, Soup] = {}
        self.meal_by_item: dict[str, str] = {}
        for atom in atoms:
            self._index_atom(atom)
        self.processing_verbs: dict[str, list[str]] = {}
        for item in dict.fromkeys(atom[1] for atom in atoms if atom[0] in RESULT_PREDICATES.values()):
            goal_predicates = [
                result for result in RESULT_PREDICATES.values() if (result, item) in self.atoms
            ]
            self.processing_verbs[item] = get_processing_verbs(state, item, goal_predicates) or []
        self.ranks: dict[str, int] = {}
        """Of two objects with the same goal station, the one with the lower rank is placed first."""
        self.objects_by_station: dict[str, list[str]] = {
            name: [] for name in self.must_be_clear if name in state.stacks
        }
        self._assign_stations_and_ranks(state)

    def is_final_placement(self, obj: str, station: str, stack: Sequence[str]) -> bool:
        """Return whether `obj` can stay on top of `stack` at `station`, given that `stack` is
        itself final.
        """
        top = stack[-1] if stack else station
        if (
            top in self.must_be_clear
            or self.object_by_support.get(top, obj) != obj
            or self.support_by_object.get(obj, top) != top
        ):
            return False
        if self.goal_stations.get(obj) != station:
            return obj not in self.goal_stations and station not in self.bottom_objects
        rank = self.ranks[obj]
        return all(self.ranks[other] >= rank or other in stack for other in self.objects_by_station[station])

    def _index_atom(self, atom: Atom) -> None:
        match atom:
            case "item_at", item, station:
                _set_unique_value(self.goal_stations, item, station)
            case "item_on" | "container_at", obj, station:
                _set_unique_value(self.goal_stations, obj, station)
                _set_unique_value(self.bottom_objects, station, obj)
                self._add_support_constraint(obj, station)
            case "atop", upper, lower:
                self._add_support_constraint(upper, lower)
            case ("clear" | "station_empty", name) | ("has_item", _, name):
                self.must_be_clear.append(name)
            case "addedto", item, meal:
                _set_unique_value(self.meal_by_item, item, meal)
                self.soups.setdefault(meal, Soup()).items.append(item)
            case "in", meal, container:
                self.soups.setdefault(meal, Soup()).container = container
            case "isboiling" | "iswater" as predicate, meal:
                self.soups.setdefault(meal, Soup()).must_boil |= predicate == "isboiling"

    def _add_support_constraint(self, upper: str, lower: str) -> None:
        _set_unique_value(self.support_by_object, upper, lower)
        _set_unique_value(self.object_by_support, lower, upper)

    def _assign_stations_and_ranks(self, state: State) -> None:
        """Assign one goal station, and ranks, to each chain of objects that must be directly on
        each other.
        """
        for lowest in dict.fromkeys(
            [*self.goal_stations, *(item for item in self.object_by_support if item not in state.stacks)]
        ):
            if lowest in self.support_by_object and self.support_by_object[lowest] not in state.stacks:
                continue
            chain = [lowest]
            while chain[-1] in self.object_by_support:
                chain.append(self.object_by_support[chain[-1]])
            goal_station = next((self.goal_stations[obj] for obj in chain if obj in self.goal_stations), "")
            goal_station = goal_station or self._select_free_station(state, lowest)
            tier = (
                0
                if lowest in self.support_by_object
                else _TOP_RANK
                if chain[-1] in self.must_be_clear
                else _MIDDLE_RANK
            )
            for height, obj in enumerate(chain):
                _set_unique_value(self.goal_stations, obj, goal_station)
                self.ranks[obj] = tier if tier == _MIDDLE_RANK else tier + height
            self.objects_by_station.setdefault(goal_station, []).extend(chain)
        if cyclic := self.support_by_object.keys() - self.ranks.keys():
            raise ValueError(f"{min(cyclic)} would have to be on top of itself")
        if (
            conflicts := self.goal_stations.keys() & self.meal_by_item.keys()
            or self.object_by_support.keys() & self.must_be_clear
        ):
            raise ValueError(f"the goal facts about {min(conflicts)} contradict each other")

    def _select_free_station(self, state: State, item: str) -> str:
        free = [
            name
            for name in state.stacks
            if name not in self.goal_stations.values() and name not in self.must_be_clear
        ]
        if not free:
            raise ValueError(f"no station is left for {item}")
        return min(free, key=lambda name: (item not in state.stacks[name], len(state.stacks[name])))


def _set_unique_value(mapping: dict[str, str], key: str, value: str) -> None:
    if mapping.setdefault(key, value) != value:
        raise ValueError(f"the goal relates {key} to both {mapping[key]} and {value}")
