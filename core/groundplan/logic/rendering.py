"""World-independent description of a scene's objects, for rendering."""

from collections.abc import Iterable
from typing import Annotated, Literal, Protocol, TypeVar

from pydantic import BaseModel, Field, PlainSerializer

ObjectCategory = Literal[
    "room", "robot", "container", "surface", "seat", "device", "item", "fixture", "structure"
]
Relation = Literal["in", "on", "right hand", "left hand"]
S_contra = TypeVar("S_contra", contravariant=True)


class ObjectView(BaseModel):
    """One object in one state. Parent links can form a cycle, since recorded scenes contain such edges."""

    # The Python call lets other threads run while thousands of views are serialized.
    kind: Annotated[str, PlainSerializer(lambda kind: kind, str)]
    form: ObjectCategory
    room: str | None = None
    place: tuple[Relation, str] | None = Field(None, description="The relation to its parent, and the parent")
    states: list[str] = Field([], description="In English. A state that a prompt omits ends in `?`.")
    near: list[str] | None = Field(None, description="Objects near the robot; null if all are reachable")


class SceneRenderer(Protocol[S_contra]):
    """Describes the objects of one scene for rendering."""

    def get_object_names(self) -> Iterable[str]:
        """Return the name of every object in the initial state, including the robot and the rooms."""

    def describe_object(self, state: S_contra, name: str) -> ObjectView | None:
        """Return the view of the object `name` in `state`, or None if it does not exist there."""

    def get_dependent_objects(self, name: str) -> Iterable[str]:
        """Return the other objects whose view can change when a fact about `name` changes."""
