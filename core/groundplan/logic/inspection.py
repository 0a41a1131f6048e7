"""What a scene exposes so that an agent can list its objects and applicable actions."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from groundplan.logic.atoms import Action, Fact


class ObjectDescription(NamedTuple):
    """An object's canonical `name`, its `type` and its static `properties`."""

    name: str
    type: str
    properties: Sequence[str] = ()


@runtime_checkable
class InspectableScene(Protocol):
    """A scene that can enumerate its objects, facts and actions."""

    def describe_objects(self) -> Iterable[ObjectDescription]:
        """Return all objects of the scene, in a fixed order."""

    def get_initial_facts(self) -> Iterable[Fact]:
        """Return the facts of the initial state that give the objects' states and locations."""

    def get_candidate_actions(self, state: Any) -> Iterable[Action]:
        """Return every action that is applicable in `state`, in a fixed order. Others may be included."""
