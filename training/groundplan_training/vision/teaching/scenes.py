"""Object annotations from the teacher. Only those that a second, independent request confirms are kept."""

from collections import Counter
from collections.abc import Sequence
from math import dist
from random import Random
from typing import Annotated

import msgspec
from PIL import Image

from groundplan.runtime.concurrency import gather_all
from groundplan.vision.questions import COORDINATE_SCALE
from groundplan_training.vision.recorded.objects import create_box_object
from groundplan_training.vision.recording import View, VisibleObject
from groundplan_training.vision.tags import has_tags
from groundplan_training.vision.teaching.teacher_client import (
    RejectedOutputError,
    TeacherClient,
    count_rejections,
)

_FORMAT_INSTRUCTIONS = f"""\
Reply with JSON alone, one entry for each single thing:
{{"things": [{{"kind": "drawer", "box": [left, top, right, bottom], "colour": "green", \
"states": {{"open": false}}, "grasp": [x, y]}}]}}
A kind is a singular noun with no colour in it. Places run from 0 to {COORDINATE_SCALE}, \
from the top left corner. \
`grasp` is where a gripper should take hold. Leave out a colour, state or grasp that is unclear."""
_DETECTION_PROMPT = (
    f"List the things in this frame that matter to a robot, of eight kinds at most.\n{_FORMAT_INSTRUCTIONS}"
)
_VERIFICATION_PROMPT = "Find every thing of these kinds in this frame. There may be none of some: {}.\n"
_MIN_IOU, _GRASP_TOLERANCE = 0.5, 0.06
_MAX_OBJECTS, _DISTRACTOR_COUNT = 40, 3

_Word = Annotated[str, msgspec.Meta(min_length=1, max_length=40, pattern=r"\w")]
_Coordinate = Annotated[float, msgspec.Meta(ge=0, le=COORDINATE_SCALE)]


class _ObjectEntry(msgspec.Struct):
    kind: _Word
    box: tuple[_Coordinate, _Coordinate, _Coordinate, _Coordinate]
    colour: _Word | None = None
    states: dict[_Word, bool] | None = None
    grasp: tuple[_Coordinate, _Coordinate] | None = None


class SceneDescriber:
    """Annotates the objects in views through `teacher_client`, and counts rejections in `dropped`."""

    def __init__(self, teacher_client: TeacherClient, dropped: Counter[str]) -> None:
        self._teacher_client, self._dropped = teacher_client, dropped
        self._seen_categories: set[str] = set()

    async def describe_views(self, views: Sequence[View], rng: Random) -> list[View]:
        """Return `views` with the objects that the teacher finds in them.

        Categories from earlier episodes, chosen with `rng`, are queried too, so that some are known to be
        absent.
        """
        known = sorted(self._seen_categories)
        distractors = rng.sample(known, min(_DISTRACTOR_COUNT, len(known)))
        views = await gather_all(self._describe_view(view, distractors) for view in views)
        self._seen_categories |= {scene_object.category for view in views for scene_object in view.objects}
        return views

    async def _describe_view(self, view: View, distractors: list[str]) -> View:
        with count_rejections(self._dropped, "a scene summary"):
            first = await self._request_objects(view, _DETECTION_PROMPT)
            if not (categories := sorted({*distractors, *(scene_object.category for scene_object in first)})):
                return view
            second = await self._request_objects(
                view, _VERIFICATION_PROMPT.format(", ".join(categories)) + _FORMAT_INSTRUCTIONS
            )
            objects: list[VisibleObject] = []
            absent = []
            for category in categories:
                with count_rejections(self._dropped, "a kind of thing in a scene summary"):
                    confirmed = _match_objects(
                        *([t for t in detections if t.category == category] for detections in (first, second))
                    )
                    objects += confirmed
                    absent += [] if confirmed else [category]
            return view._replace(objects=objects, absent_categories=absent, origin="model")
        return view

    async def _request_objects(self, view: View, prompt: str) -> list[VisibleObject]:
        """Return the objects in the reply to `prompt`.

        One invalid entry rejects the whole reply, since omitting it would make a count wrong.
        """
        raw_entries = await self._teacher_client.request_list(Image.fromarray(view.pixels), prompt, "things")
        try:
            entries = msgspec.convert(
                raw_entries, Annotated[list[_ObjectEntry], msgspec.Meta(max_length=_MAX_OBJECTS)]
            )
        except msgspec.ValidationError:
            raise RejectedOutputError("is unreadable") from None
        if has_tags(str(raw_entries)):
            raise RejectedOutputError("carries tags")
        objects = [_convert_entry(entry, view) for entry in entries]
        if not all(scene_object.mask.any() for scene_object in objects):
            raise RejectedOutputError("has an empty box")
        return objects


def _convert_entry(entry: _ObjectEntry, view: View) -> VisibleObject:
    category, colour = _normalize_text(entry.kind), _normalize_text(entry.colour or "")
    return create_box_object(
        category, [edge / COORDINATE_SCALE for edge in entry.box], view.pixels.shape
    )._replace(
        colour=colour if colour not in category else None,
        states={_normalize_text(state): holds for state, holds in (entry.states or {}).items()},
        handle=(entry.grasp[0] / COORDINATE_SCALE, entry.grasp[1] / COORDINATE_SCALE)
        if entry.grasp
        else None,
    )


def _match_objects(first: list[VisibleObject], second: list[VisibleObject]) -> list[VisibleObject]:
    if len(first) != len(second):
        raise RejectedOutputError("is counted otherwise at a second look")
    objects = []
    for scene_object in first:
        overlaps = [
            (scene_object.mask & other.mask).sum() / (scene_object.mask | other.mask).sum()
            for other in second
        ]
        if max(overlaps) < _MIN_IOU:
            raise RejectedOutputError("is placed otherwise at a second look")
        counterpart = second.pop(overlaps.index(max(overlaps)))
        is_same_grasp = (
            scene_object.handle
            and counterpart.handle
            and dist(scene_object.handle, counterpart.handle) <= _GRASP_TOLERANCE
        )
        objects.append(
            scene_object._replace(
                colour=scene_object.colour if scene_object.colour == counterpart.colour else None,
                states={
                    state: holds
                    for state, holds in scene_object.states.items()
                    if counterpart.states.get(state) == holds
                },
                handle=scene_object.handle if is_same_grasp else None,
            )
        )
    return objects


def _normalize_text(text: str) -> str:
    return " ".join(text.lower().replace("_", " ").split())
