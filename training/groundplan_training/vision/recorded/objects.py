"""Converts masks and boxes to the objects of a view, and resizes views for training."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundplan.errors import create_field_error
from groundplan_training.vision.balancing import group_by
from groundplan_training.vision.geometry import compute_centre
from groundplan_training.vision.recording import View, VisibleObject

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_MIN_VISIBLE_FRACTION = 1 / 1500  # of the frame
_ASPECT_RATIO_TOLERANCE = 0.03


def apply_segmentation(view: View, ids: NDArray[Any], names: Mapping[int, str]) -> View:
    """Return `view` with the objects that are visible in the id map `ids`, named by `names`, and the
    categories that are absent.
    """
    objects = [VisibleObject(name, name.split()[-1], ids == object_id) for object_id, name in names.items()]
    visible = [scene_object for scene_object in objects if scene_object.mask.any()]
    absent = {scene_object.category for scene_object in objects} - {
        scene_object.category for scene_object in visible
    }
    return view._replace(objects=visible, absent_categories=sorted(absent))


def create_box_object(category: str, box: Sequence[float], shape: Sequence[int]) -> VisibleObject:
    """Return an object of `category` whose mask, in a frame of `shape`, is the normalized `box`."""
    height, width = shape[:2]
    left, top, right, bottom = (np.clip(box, 0, 1) * (width, height, width, height)).round().astype(int)
    mask = np.zeros((height, width), bool)
    mask[top:bottom, left:right] = True
    return VisibleObject(category, category, mask, is_boxed=True)


def align_to_camera(field: str, values: NDArray[Any], pixels: NDArray[np.uint8]) -> NDArray[Any]:
    """Return `values` resized to the size of `pixels`.

    Raise `InvalidRequest` for `field` if the aspect ratios differ.
    """
    (height, width), (rows, columns) = pixels.shape[:2], values.shape
    if abs(columns / rows * height / width - 1) > _ASPECT_RATIO_TOLERANCE:
        raise create_field_error(
            field, f"size {columns}x{rows} differs in aspect ratio from the camera's {width}x{height}"
        )
    return _resize_nearest(values, height, width)


def resize_view(view: View, size: int) -> View:
    """Return `view` with its longer side scaled to `size`, and with unique object names.

    A category is excluded if one of its objects is too small to see, or if too many of them share a name.
    """
    scale = size / max(view.pixels.shape[:2])
    height, width = (max(1, round(side * scale)) for side in view.pixels.shape[:2])
    objects = [
        scene_object._replace(mask=_resize_nearest(scene_object.mask, height, width))
        for scene_object in view.objects
    ]
    excluded_categories = {
        scene_object.category for scene_object in objects if scene_object.mask.mean() < _MIN_VISIBLE_FRACTION
    }
    for group in group_by(objects, lambda scene_object: scene_object.name):
        excluded_categories |= {group[0].category} if len(group) > len(_ORDINALS) else set()
    return view._replace(
        pixels=np.asarray(Image.fromarray(view.pixels).resize((width, height), Image.Resampling.LANCZOS)),
        depth=None if view.depth is None else _resize_nearest(view.depth, height, width),
        objects=_disambiguate_names(
            scene_object for scene_object in objects if scene_object.category not in excluded_categories
        ),
    )


def _disambiguate_names(objects: Iterable[VisibleObject]) -> list[VisibleObject]:
    return [
        scene_object._replace(name=f"{ordinal} {scene_object.name} from the left")
        if len(group) > 1
        else scene_object
        for group in group_by(objects, lambda scene_object: scene_object.name)
        for ordinal, scene_object in zip(
            _ORDINALS, sorted(group, key=lambda t: compute_centre(t.mask)), strict=False
        )
    ]


def _resize_nearest(values: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """Resize with nearest-neighbour sampling, since interpolated depths or ids would be invalid."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip((height, width), values.shape, strict=True)
    )
    return np.asarray(values[np.ix_(rows, columns)])
