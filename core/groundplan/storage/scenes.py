"""Uploaded scenes, which later requests reference by id together with incremental changes."""

import hashlib
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from groundplan import api
from groundplan.errors import TooLarge, create_field_error
from groundplan.worlds.changes import MAX_CHANGE_ENTRIES, SceneChange
from groundplan.worlds.protocol import SceneParser

MAX_ENCODED_SCENE_BYTES = 8 * 2**20  # Bounds the growth of a scene through repeated changes.
_FORMAT_VERSION = 1  # Part of each scene id, so bytes in another format are never decoded.


class UploadRequest(api.SceneRequest):
    """A scene to store."""


class UploadResponse(BaseModel):
    """The id of a stored scene."""

    scene_id: str = Field(description="A hash of the scene's content. It replaces `scene` in any request")


class SceneReference(BaseModel):
    """The request fields that can replace `scene`."""

    scene_id: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=100)] = Field(
        description="In place of `scene`: an id from `/v1/scenes`, or from an earlier answer"
    )
    scene_changes: list[SceneChange] = Field(
        [],
        max_length=api.MAX_STEPS,
        description="What has changed since `scene_id`: one change, or a list of them in order",
    )

    @classmethod
    def pop_from_fields(cls, fields: dict[str, Any]) -> Self | None:
        """Remove `scene_id` and `scene_changes` from the request `fields` and return them validated, or None
        if both are absent.
        """
        reference_fields = {
            name: value for name in cls.model_fields if (value := fields.pop(name, None)) is not None
        }
        if not reference_fields:
            return None
        if "scene" in fields:
            raise create_field_error(
                next(iter(reference_fields)), "give either `scene`, or `scene_id` with any `scene_changes`"
            )
        if is_single := isinstance(reference_fields.get("scene_changes"), dict):
            reference_fields["scene_changes"] = [reference_fields["scene_changes"]]
        try:
            reference = cls.model_validate(reference_fields)
        except ValidationError as error:
            request_error = api.convert_validation_error(error, SceneChange.model_fields)
            if is_single:  # The request had one change, not a list.
                field = request_error.extra["field"].replace("[0]", "", 1)
                request_error = type(request_error)(
                    f"{field}: {request_error.detail.partition(': ')[2]}", field=field
                )
            raise request_error from None
        parts = (p for c in reference.scene_changes for p in (c.removed, c.added, c.appeared, c.vanished))
        if sum(map(len, parts)) > MAX_CHANGE_ENTRIES:
            raise TooLarge(f"scene_changes: the limit is {MAX_CHANGE_ENTRIES} entries", field="scene_changes")
        return reference


class IdentifiedScene(NamedTuple):
    """A scene with its encoded bytes and its content-derived id."""

    id: str
    scene: Any
    encoded: bytes

    @classmethod
    def from_scene(cls, parser: SceneParser[Any], scene: Any) -> Self:
        """Encode `scene` with `parser` and compute its id, which is independent of spelling, layout and
        ignored fields. Raise TooLarge above the size limit.
        """
        encoded = parser.encode_scene(scene)
        if len(encoded) > MAX_ENCODED_SCENE_BYTES:
            raise TooLarge(
                f"scene: the limit is {MAX_ENCODED_SCENE_BYTES // 2**20} MiB of names and facts",
                field="scene",
            )
        return cls(
            hashlib.sha256(f"{_FORMAT_VERSION} {parser.name} ".encode() + encoded).hexdigest()[:32],
            scene,
            encoded,
        )
