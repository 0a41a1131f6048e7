"""The known state of the room, and the game's rules evaluated on that partial knowledge."""

from typing import Self

import msgspec
from msgspec.structs import replace

from groundplan.logic.atoms import Action, Fact
from groundplan.worlds.alfworld.household import (
    APPLIANCES,
    LAMPS,
    STATE_BY_VERB,
    USUALLY_CLOSED,
    get_type_name,
)

ROBOT = "robot"
_OPPOSITE_STATES = {"HOT": "COOL", "COOL": "HOT"}


class Receptacle(msgspec.Struct, frozen=True, array_like=True):
    """The known contents of a receptacle, whether it has been searched, and whether it is closed."""

    objects: frozenset[str] = frozenset()
    is_searched: bool = False
    is_closed: bool | None = None
    """None if the receptacle has no door or has not been visited."""


class Room(msgspec.Struct, rename={"receptacles": "places", "reachable": "near"}):
    """Mutable knowledge of the room: its receptacles, the robot's location, the held object and object
    states.
    """

    receptacles: dict[str, Receptacle] = {}
    reachable: frozenset[str] = frozenset()
    """The receptacles within reach; one location can have several."""
    held: str | None = None
    states: dict[str, frozenset[str]] = {}

    def copy(self) -> Self:
        """Return a copy that can be mutated independently."""
        return replace(self, receptacles=self.receptacles.copy(), states=self.states.copy())

    def get_facts(self) -> list[Fact]:
        """Return all known facts, sorted."""
        facts = [Fact("AT", (ROBOT, name)) for name in self.reachable]
        facts += [Fact("HOLDS", (ROBOT, self.held))] if self.held else []
        facts += [
            Fact(state, (object_name,)) for object_name, states in self.states.items() for state in states
        ]
        for name, receptacle in self.receptacles.items():
            facts.append(Fact("SEARCHED" if receptacle.is_searched else "UNSEARCHED", (name,)))
            facts += [Fact("IN", (object_name, name)) for object_name in receptacle.objects]
            if receptacle.is_closed is not None:
                facts.append(Fact("CLOSED" if receptacle.is_closed else "OPEN", (name,)))
        return sorted(facts)

    def get_object_states(self, object_name: str) -> frozenset[str]:
        """Return the known states of `object_name`, such as `CLEAN` or `HOT`."""
        return self.states.get(object_name, frozenset())

    def get_reachable_objects(self) -> set[str]:
        """Return the known objects in or on the receptacles within reach."""
        return {object_name for name in self.reachable for object_name in self.receptacles[name].objects}

    def can_be_closed(self, name: str) -> bool:
        """Return whether the receptacle `name` is known to be closed, or is unvisited and of a type that is
        usually closed.
        """
        receptacle = self.receptacles[name]
        is_unvisited = (
            receptacle.is_closed is None and not receptacle.is_searched and name not in self.reachable
        )
        return bool(receptacle.is_closed) or (is_unvisited and get_type_name(name) in USUALLY_CLOSED)

    def ensure_receptacle(self, name: str) -> Receptacle:
        """Return the receptacle `name`, adding it if it is not yet known."""
        return self.receptacles.setdefault(name, Receptacle())

    def update_receptacle(self, name: str, **changes: frozenset[str] | bool) -> None:
        """Set the fields `changes` of the receptacle `name`, adding it if it is not yet known."""
        self.receptacles[name] = replace(self.ensure_receptacle(name), **changes)

    def set_state(self, object_name: str, state: str) -> None:
        """Add `state` to the states of `object_name`, and remove the opposite state."""
        self.states[object_name] = self.get_object_states(object_name) - {_OPPOSITE_STATES.get(state)} | {
            state
        }

    def move_to_receptacle(self, name: str) -> None:
        """Record that the receptacle `name` is within reach. If it was not, it becomes the only one."""
        self.ensure_receptacle(name)
        if name not in self.reachable:
            self.reachable = frozenset([name])

    def set_held_object(self, object_name: str) -> None:
        """Record that the robot holds `object_name`, and remove it from its receptacle."""
        if self.held != object_name:
            self.held = object_name
            for name in [
                name for name, receptacle in self.receptacles.items() if object_name in receptacle.objects
            ]:
                self.update_receptacle(name, objects=self.receptacles[name].objects - {object_name})

    def is_applicable(self, action: Action) -> bool:
        """Return whether the preconditions of `action` are known to hold."""
        match action:
            case "GOTO", (name,):
                return name in self.receptacles and name not in self.reachable
            case "OPEN" | "CLOSE" as verb, (name,):
                return name in self.reachable and self.receptacles[name].is_closed is (verb == "OPEN")
            case "TAKE", (object_name, name):
                return (
                    not self.held
                    and self._is_accessible(name)
                    and object_name in self.receptacles[name].objects
                )
            case "PUT", (object_name, name):
                return self.held == object_name and self._is_accessible(name)
            case "SLICE", (object_name, knife):
                return (
                    self.held == knife
                    and get_type_name(knife).endswith("knife")
                    and object_name in self.get_reachable_objects()
                )
            case "USE", (lamp,):
                return get_type_name(lamp) in LAMPS and lamp in self.get_reachable_objects()
            case "EXAMINE", (name,):
                return name == self.held or name in self.reachable or name in self.get_reachable_objects()
            case verb, (object_name, name):
                return (
                    self.held == object_name
                    and name in self.reachable
                    and get_type_name(name) in APPLIANCES[verb]
                )
        return True

    def apply_action(self, action: Action) -> None:
        """Apply the effects of the successful `action` in place, without checking its preconditions."""
        match action:
            case "GOTO", (name,):
                self.move_to_receptacle(name)
            case "OPEN" | "CLOSE" as verb, (name,):
                self.move_to_receptacle(name)
                self.update_receptacle(name, is_closed=verb == "CLOSE")
            case "TAKE", (object_name, name):
                self.move_to_receptacle(name)
                self.set_held_object(object_name)
            case "PUT", (object_name, name):
                self.move_to_receptacle(name)
                self.update_receptacle(name, objects=self.receptacles[name].objects | {object_name})
                self.held = None
            case "SLICE", (object_name, _):
                self.set_state(object_name, "SLICED")
            case "USE", (lamp,):
                self.set_state(lamp, "ON")
            case verb, (object_name, name):
                self.move_to_receptacle(name)
                self.set_state(object_name, STATE_BY_VERB[verb])

    def _is_accessible(self, name: str) -> bool:
        return name in self.reachable and not self.receptacles[name].is_closed
