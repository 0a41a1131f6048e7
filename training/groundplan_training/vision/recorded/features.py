"""Identifies the camera, depth, end effector and gripper among a dataset's features, if their names are
unambiguous.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from groundplan.errors import InvalidRequest, create_field_error, format_unknown_name
from groundplan_training.vision.recorded.dataset_directory import Feature
from groundplan_training.vision.recorded.settings import LeRobotConfig

_log = logging.getLogger(__name__)
_AXES = ("x", "y", "z")
_DEPTH_WORDS = {"depth", "depths"}
_SEGMENTATION_WORDS = {"segmentation", "segmentations", "seg", "mask", "masks"}
_GENERIC_IMAGE_WORDS = {
    "observation",
    "image",
    "images",
    "rgb",
    "color",
    "map",
    *_DEPTH_WORDS,
    *_SEGMENTATION_WORDS,
}
_WRIST_CAMERA_WORDS = {"wrist", "hand", "gripper"}
_HAND_WORDS = {"ee", "eef", "effector", "tcp", "hand", "tool", "cartesian"}
_POSITION_WORDS = {"pos", "position", "pose", "translation", "xyz"}
# A column whose name has any other word may be a joint angle, a rotation, a velocity or an object's pose.
_HAND_COLUMN_WORDS = {
    "observation",
    "state",
    "states",
    "robot",
    "arm",
    "left",
    "right",
    "end",
    "gripper",
    "m",
}
_HAND_COLUMN_WORDS |= _HAND_WORDS | _POSITION_WORDS
_OPENING_WORDS = {"width", "open", "opening", "openness", "aperture"}
_GRIPPER_COLUMN_WORDS = {
    "main",
    "joint",
    "qpos",
    "closed",
    "closedness",
    *_HAND_COLUMN_WORDS,
    *_OPENING_WORDS,
}


class Column(NamedTuple):
    """One scalar component of a numeric feature."""

    feature: str
    column_index: int
    name: str

    def __str__(self) -> str:
        return f"{self.feature}[{self.name}]"

    @property
    def words(self) -> set[str]:
        """The lowercase non-numeric words in the feature name and the column name."""
        return {word for word in _split_words(str(self)) if not word.isdigit()}


class FeatureSelection:
    """The features and columns to read: those that `settings` names, and otherwise those inferred from the
    names in `features`.

    Raises `InvalidRequest` if a given name is unknown or a required choice is ambiguous.
    """

    def __init__(self, features: dict[str, Feature], settings: LeRobotConfig) -> None:
        self._settings = settings
        image_features = [
            name for name, f in features.items() if f.dtype in ("video", "image") or len(f.shape) > 1
        ]
        self._depths = [
            n
            for n in image_features
            if _split_words(n) & _DEPTH_WORDS or features[n].get_metadata("is_depth_map")
        ]
        self._segmentations = [name for name in image_features if _split_words(name) & _SEGMENTATION_WORDS]
        others = [name for name in image_features if name not in (*self._depths, *self._segmentations)]
        self.cameras = [name for name in others if features[name].dtype in ("video", "image")]
        self._columns = [
            c for name, f in features.items() if name not in image_features for c in _list_columns(name, f)
        ]

        self.camera = (
            self._resolve_feature_name("camera", settings.camera, image_features) or self._infer_camera()
        )
        self.depth = self._resolve_feature_name("depth", settings.depth, image_features)
        if settings.depth is None:
            self.depth = self._find_camera_feature("depth", self._depths)
        self.segmentation = self._resolve_feature_name("segmentation", settings.segmentation, image_features)
        if settings.things and not self.segmentation:
            self.segmentation = self._find_camera_feature("segmentation", self._segmentations)
            if not self.segmentation:
                raise _create_choice_error(
                    "segmentation", f"no feature matches camera {self.camera}", image_features
                )
        self.success = self._resolve_feature_name("success", settings.success, features)
        if settings.success is None and "next.success" in features:
            self.success = "next.success"
        self.hand, self.gripper = self._find_hand_columns(), self._find_gripper_column()

    def _resolve_feature_name(
        self, field: str, name: str | bool | None, known_names: Collection[str]
    ) -> str | None:
        """Return the feature of `known_names` that equals `name` or ends in `.name`, or None if `name` is not
        a string.
        """
        if not isinstance(name, str):
            return None
        matches = (
            [name] if name in known_names else [other for other in known_names if other.endswith(f".{name}")]
        )
        if len(matches) != 1:
            raise create_field_error(field, format_unknown_name("feature", name, known_names))
        return matches[0]

    def _infer_camera(self) -> str:
        fixed = [
            name for name in self.cameras if not _split_words(name) & _WRIST_CAMERA_WORDS
        ] or self.cameras
        if not fixed:
            raise create_field_error(
                "camera", "no colour feature in meta/info.json has the dtype `video` or `image`"
            )
        if len(fixed) > 1:
            raise _create_choice_error("camera", f"the dataset has {len(self.cameras)} cameras", self.cameras)
        return fixed[0]

    def _find_camera_feature(self, field: str, candidates: list[str]) -> str | None:
        camera_words = _split_words(self.camera) - _GENERIC_IMAGE_WORDS
        accepted_word_sets = [camera_words, set()] if len(self.cameras) == 1 else [camera_words]
        matches = [
            name for name in candidates if _split_words(name) - _GENERIC_IMAGE_WORDS in accepted_word_sets
        ]
        if len(matches) > 1:
            raise _create_choice_error(field, f"several features match camera {self.camera}", matches)
        if candidates and not matches:
            _log.warning(
                "%s. It is not used.",
                _create_choice_error(field, f"no feature matches {self.camera}", candidates),
            )
        return matches[0] if matches else None

    def _resolve_column(self, field: str, name: str) -> Column:
        """Resolve `x`, `observation.state[x]` or `observation.state[0]`.

        A bare name never matches an action column.
        """
        matches = [c for c in self._columns if name in (str(c), f"{c.feature}[{c.column_index}]")]
        matches = matches or [
            c for c in self._columns if name in (c.name, c.feature) and "action" not in c.words
        ]
        if not matches:
            raise create_field_error(field, format_unknown_name("column", name, map(str, self._columns)))
        if len(matches) > 1:
            raise _create_choice_error(
                field, f"{name} matches several columns", [f"{c.feature}[{c.column_index}]" for c in matches]
            )
        return matches[0]

    def _find_hand_columns(self) -> list[Column]:
        if (configured := self._settings.hand) is not None:
            return [self._resolve_column("hand", name) for name in configured or ()]
        groups: dict[tuple[str, frozenset[str]], dict[str, Column]] = defaultdict(dict)
        for column in self._columns:
            words, axes = column.words - set(_AXES), list(column.words & set(_AXES))
            is_unnamed = column.name == str(column.column_index)
            if is_unnamed and words & _HAND_WORDS and words & _POSITION_WORDS and "gripper" not in words:
                axes = list(_AXES[column.column_index : column.column_index + 1])
            if len(axes) == 1 and words <= _HAND_COLUMN_WORDS:
                groups[column.feature, frozenset(words)].setdefault(axes[0], column)
        hands = [[group[axis] for axis in _AXES] for group in groups.values() if len(group) == len(_AXES)]
        if len(hands) > 1:
            options = [str(list(map(str, hand))) for hand in hands]
            raise _create_choice_error("hand", "several columns look like the hand's position", options)
        if not hands:
            _log.warning(
                "No columns were identified as the hand's x, y and z (joint angles are not a position), so "
                "no motion questions are generated. If such columns exist, set `hand`."
            )
        return hands[0] if hands else []

    def _find_gripper_column(self) -> Column | None:
        configured, has_range = self._settings.gripper, bool(self._settings.gripper_range)
        if configured is False:
            return None
        candidates = [c for c in self._columns if "gripper" in c.words and c.words <= _GRIPPER_COLUMN_WORDS]
        matches = [self._resolve_column("gripper", configured)] if configured else candidates
        if len(matches) == 1 and (has_range or matches[0].words & _OPENING_WORDS):
            return matches[0]
        if len(matches) == 1:
            error = create_field_error(
                "gripper_range", f"unknown whether {matches[0]} increases on opening; set [closed, open]"
            )
        else:
            options = [f"{column.feature}[{column.column_index}]" for column in matches]
            error = _create_choice_error("gripper", f"{len(matches)} columns look like a gripper", options)
        if configured or has_range:
            raise error
        if matches:
            _log.warning("%s. The gripper is not used.", error)
        return None


def _create_choice_error(field: str, cause: str, options: Sequence[str]) -> InvalidRequest:
    return create_field_error(field, f"{cause}; set it to one of {', '.join(options)}" if options else cause)


def _split_words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+|\d+", name.lower()))


def _list_columns(key: str, feature: Feature) -> Iterator[Column]:
    if feature.dtype.startswith(("float", "int", "uint", "bool")):
        count, names = prod(feature.shape), _flatten_names(feature.names)
        names = names if len(names) == count else list(map(str, range(min(count, 256))))
        yield from (Column(key, index, name) for index, name in enumerate(names))


def _flatten_names(names: Any) -> list[str]:
    """Flatten `names`: a list, lists under keys such as `motors`, or a mapping from name to index."""
    if isinstance(names, dict):
        is_index_map = all(isinstance(index, int) for index in names.values())
        return sorted(names, key=names.__getitem__) if is_index_map else _flatten_names(list(names.values()))
    return (
        [name for inner in names for name in _flatten_names(inner)]
        if isinstance(names, list)
        else [str(names or 0)]
    )
