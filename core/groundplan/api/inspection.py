"""Request and response models of `/v1/objects` and `/v1/applicable_actions`."""

from pydantic import BaseModel, Field

from groundplan.api import Entry, PlanSteps, ProblemRequest

MAX_LISTED_ENTRIES = 10_000


class ObjectsRequest(ProblemRequest):
    """A scene, or a domain and a problem, whose objects to list."""

    query: Entry = Field("", description="Only entries that contain this text, ignoring letter case")
    limit: int = Field(1000, ge=1, le=MAX_LISTED_ENTRIES, description="The maximum length of each list")


class ApplicableActionsRequest(ObjectsRequest):
    """A problem whose applicable actions to list. `avoid` and `skills` restrict them."""

    plan: PlanSteps = Field([], description="Steps to execute first")


class _ListResponse(BaseModel):
    is_truncated: bool = Field(description="Whether `limit` cut off entries")
    scene_id: str | None = Field(None, description="The id of the scene that the answer applies to")


class ObjectEntry(BaseModel):
    """An object of a scene."""

    name: str = Field(description="The name to use in goals and plans")
    type: str
    properties: list[str]


class ObjectsResponse(_ListResponse):
    """The objects of a scene, and the facts of its initial state."""

    objects: list[ObjectEntry]
    facts: list[str]


class ApplicableActionsResponse(_ListResponse):
    """The actions that are applicable after the request's `plan`."""

    actions: list[str]
