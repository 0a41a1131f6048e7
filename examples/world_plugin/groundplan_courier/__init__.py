"""An example world: a robot that carries one parcel at a time through the doors of a building.

After `pip install examples/world_plugin`, requests accept `"world": "courier"` with a scene such as
`EXAMPLE_SCENE`, and goals such as `IN(letter, office)`.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.world import PreconditionError
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.episode_goal import EpisodeGoal
from groundplan.worlds.protocol import EpisodeExample
from groundplan.worlds.scene_world import SceneWorld

EXAMPLE_SCENE = {
    "room": "lobby",
    "doors": [["lobby", "office"], ["lobby", "lab"], ["lab", "office"]],
    "parcels": [["letter", "lobby"]],
}


class State(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The robot's `room`, the `doors` between rooms, each parcel with its room, and the `held` parcel."""

    room: str
    doors: frozenset[tuple[str, str]]
    parcels: frozenset[tuple[str, str]]
    held: str | None = None


class CourierWorld(SceneWorld[State]):
    """The rules of the building."""

    name = "courier"
    state_type = State
    verbs = {"MOVE": 2, "PICK": 1, "DROP": 1}  # noqa: RUF012
    predicates = {"AT": 1, "DOOR": 2, "IN": 2, "HOLDS": 1}  # noqa: RUF012

    def parse_scene(self, scene: Any) -> State:
        """Return the state that the JSON object `scene` describes."""
        return msgspec.convert(scene, State)

    def get_facts(self, state: State, goal: EpisodeGoal | None = None) -> Sequence[Fact]:
        """Return all true facts of `state`."""
        return [
            Fact("AT", (state.room,)),
            *(Fact("DOOR", door) for door in sorted(state.doors)),
            *(Fact("IN", location) for location in sorted(state.parcels)),
            *([Fact("HOLDS", (state.held,))] if state.held else []),
        ]

    def get_candidate_actions(self, state: State) -> Iterator[Action]:
        """Yield the actions that the planner tries in `state`."""
        for door in sorted(state.doors):
            yield from (Action("MOVE", door), Action("MOVE", door[::-1]))
        yield from (Action("PICK", (parcel,)) for parcel, _ in sorted(state.parcels))
        if state.held:
            yield Action("DROP", (state.held,))

    def apply_action(self, state: State, action: Action, deadline: Deadline) -> State:
        """Return the successor of `state` under `action`, or raise PreconditionError."""
        match action:
            case "MOVE", (origin, destination):
                if origin != state.room:
                    raise PreconditionError(f"the robot is not in {origin}")
                if state.doors.isdisjoint([(origin, destination), (destination, origin)]):
                    raise PreconditionError(f"no door connects {origin} and {destination}")
                return replace(state, room=destination)
            case "PICK", (parcel,):
                if state.held:
                    raise PreconditionError(f"the robot already holds {state.held}")
                if (parcel, state.room) not in state.parcels:
                    raise PreconditionError(f"{parcel} is not in {state.room}")
                return replace(state, parcels=state.parcels - {(parcel, state.room)}, held=parcel)
            case "DROP", (parcel,) if parcel == state.held:
                return replace(state, parcels=state.parcels | {(parcel, state.room)}, held=None)
        raise PreconditionError(f"the robot does not hold {action.args[0]}")

    def create_example(self) -> EpisodeExample:
        """Return the episode that `check_world` runs."""
        return EpisodeExample({"scene": EXAMPLE_SCENE, "goals": ["IN(letter, office)"]})
