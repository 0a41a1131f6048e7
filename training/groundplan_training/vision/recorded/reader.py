"""Converts the episodes of a dataset to recordings, one at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from groundplan.errors import InvalidRequest
from groundplan.io.disk_cache import compute_digest
from groundplan_training.vision.motion import RESTING, segment_phases
from groundplan_training.vision.recorded.dataset_directory import (
    DatasetDirectory,
    Episode,
    translate_read_errors,
)
from groundplan_training.vision.recorded.episode_frames import EpisodeFrames
from groundplan_training.vision.recorded.features import Column, FeatureSelection
from groundplan_training.vision.recorded.objects import align_to_camera, apply_segmentation
from groundplan_training.vision.recorded.settings import LeRobotConfig
from groundplan_training.vision.recorded.steps import (
    normalize_phrase,
    segment_by_gripper,
    segment_by_labels,
    segment_by_motion,
)
from groundplan_training.vision.recorded.tables import ParquetTable
from groundplan_training.vision.recording import Recording, Step, View
from groundplan_training.vision.tags import has_tags

_INDEX_COLUMNS = ("episode_index", "frame_index", "timestamp", "task_index", "subtask_index")
_IDENTITY_COLUMNS = ("observation.state", "action")
_LANGUAGE_COLUMN = "language_persistent"
_MIN_FRAME_COUNT = 5
_RANGE_EPISODE_COUNT = 20


class _UnusableEpisodeError(Exception):
    """An episode must be skipped. The message is the cause."""


class RecordingReader:
    """Reads the episodes of `dataset` with the features that `settings` selects."""

    def __init__(self, dataset: DatasetDirectory, settings: LeRobotConfig) -> None:
        self._dataset, self._settings = dataset, settings
        self.features = selection = FeatureSelection(dataset.info.features, settings)
        columns = filter(None, [*selection.hand, selection.gripper])
        self._eager_columns = {
            *_INDEX_COLUMNS,
            *_IDENTITY_COLUMNS,
            selection.success or "",
            *(c.feature for c in columns),
        }
        self._table: ParquetTable | None = None
        self._texts: dict[str, dict[int, str]] = {}

    def read_recordings(
        self, episodes: Sequence[Episode], skipped_counts: Counter[str]
    ) -> Iterator[Recording]:
        """Yield a recording for each usable one of `episodes`, with views at the camera's resolution.

        Skipped episodes are counted by cause in `skipped_counts` once iteration ends.

        Raises:
            InvalidRequest: No episode is usable, or a file cannot be read.
        """
        causes: Counter[str] = Counter()
        for episode in episodes:
            episode_frames = self._open_episode(episode)
            try:
                with translate_read_errors(episode_frames.table.path):
                    recording = self._build_recording(episode_frames)
            except _UnusableEpisodeError as cause:
                causes[f"an episode {cause}"] += 1
            else:
                yield recording
        if causes.total() == len(episodes):
            raise InvalidRequest(
                f"{self._dataset.root} has no usable episode: {'; '.join(causes) or 'it is empty'}"
            )
        skipped_counts += causes

    def _open_episode(self, episode: Episode) -> EpisodeFrames:
        with translate_read_errors(path := self._dataset.get_table_path(episode)):
            if not self._table or self._table.path != path:
                self._table = ParquetTable(path, self._eager_columns)
            if not len(rows := self._table.get_episode_rows(episode.number)):
                raise ValueError(f"episode {episode.number} is listed in the metadata but has no rows")
        return EpisodeFrames(self._dataset, episode, self._table, rows)

    def _build_recording(self, episode_frames: EpisodeFrames) -> Recording:
        if (length := len(episode_frames.rows)) < _MIN_FRAME_COUNT:
            raise _UnusableEpisodeError(f"has fewer than {_MIN_FRAME_COUNT} frames")
        tasks = segment_by_labels(self._read_labels(episode_frames, "task"))[0]
        task = ", then ".join(step.text for step in tasks)
        hand, opening = (
            self._read_columns(episode_frames, self.features.hand),
            self._read_gripper_opening(episode_frames),
        )
        recording = Recording(
            self._compute_episode_name(episode_frames),
            task,
            length,
            (),
            0,
            partial(self._load_views, episode_frames),
            hand,
            opening,
        )
        recording = replace(recording, directions=self._settings.directions or recording.directions)

        phases = [] if hand is None else segment_phases(hand, opening, recording.directions)
        steps, end = segment_by_labels(self._read_subtasks(episode_frames))
        if not 0 < end < length:
            end = phases[-1].start if len(phases) > 1 and phases[-1].move == RESTING else length - 1
        steps = steps or (tasks if len(tasks) > 1 else [])
        done_at = self._find_success_frame(episode_frames) or end
        if steps and done_at <= steps[-1].start:  # The labels continue past the detected end.
            done_at = length - 1
        if not steps and opening is not None:
            steps = segment_by_gripper(opening, done_at)
        steps = steps or segment_by_motion(phases, done_at) or [Step(task, 0)]
        if not task or any(map(has_tags, [task, *(step.text for step in steps)])):
            raise _UnusableEpisodeError("has no task, or one with <reason> or <answer> in its text")
        return replace(recording, steps=steps, done_at=done_at)

    def _compute_episode_name(self, episode_frames: EpisodeFrames) -> str:
        """Return a unique name derived from the episode's content, independent of the directory and the
        selected camera.
        """
        content = [
            episode_frames.table.get_numeric_values(name, episode_frames.rows)
            for name in _IDENTITY_COLUMNS
            if name in episode_frames.table.column_names
        ]
        if not any(np.ptp(values, axis=0).any() for values in content):
            content = [
                episode_frames.read_rgb_frames([*self.features.cameras, self.features.camera][0], [0])[
                    0
                ].astype(float)
            ]
        content_digest = compute_digest([len(episode_frames.rows), *(values.tobytes() for values in content)])
        return f"recorded/{episode_frames.episode.number}-{content_digest[:12]}"

    def _read_labels(
        self, episode_frames: EpisodeFrames, label_type: Literal["task", "subtask"]
    ) -> list[str]:
        if label_type not in self._texts:
            self._texts[label_type] = {
                index: normalize_phrase(text)
                for index, text in self._dataset.load_label_texts(label_type).items()
            }
        texts, indices = (
            self._texts[label_type],
            episode_frames.table.get_numeric_values(f"{label_type}_index", episode_frames.rows)[
                :, 0
            ].tolist(),
        )
        if unknown_indices := [index for index in indices if index >= 0 and index not in texts]:
            raise ValueError(
                f"a row refers to {label_type} {unknown_indices[0]:g}, which meta/{label_type}s does not have"
            )
        return [texts.get(index, "") for index in indices]

    def _read_subtasks(self, episode_frames: EpisodeFrames) -> list[str]:
        if _LANGUAGE_COLUMN in episode_frames.table.column_names:
            annotations = (
                episode_frames.table.read_cell(_LANGUAGE_COLUMN, int(episode_frames.rows[0]))[0].as_py() or ()
            )
            timed = sorted(
                (n["timestamp"], normalize_phrase(n["content"] or ""))
                for n in annotations
                if n["style"] == "subtask"
            )
            if timed:
                starts, texts = zip(*timed, strict=True)
                times = (
                    episode_frames.table.get_numeric_values("timestamp", episode_frames.rows)[:, 0]
                    + 0.5 / self._dataset.info.fps
                )
                return [("", *texts)[index] for index in np.searchsorted(starts, times)]
        return (
            self._read_labels(episode_frames, "subtask")
            if "subtask_index" in episode_frames.table.column_names
            else []
        )

    def _find_success_frame(self, episode_frames: EpisodeFrames) -> int | None:
        if not (name := self.features.success):
            return None
        if not (flags := episode_frames.table.get_numeric_values(name, episode_frames.rows)[:, 0] > 0).any():
            raise _UnusableEpisodeError(f"never sets {name} (`success: false` takes it all the same)")
        return int(flags.argmax())

    def _read_columns(
        self, episode_frames: EpisodeFrames, columns: Sequence[Column]
    ) -> NDArray[np.float64] | None:
        if not columns:
            return None
        try:
            values = np.stack(
                [
                    episode_frames.table.get_numeric_values(c.feature, episode_frames.rows)[:, c.column_index]
                    for c in columns
                ],
                axis=1,
            )
        except IndexError:
            raise ValueError(f"{columns[0].feature} has fewer values than meta/info.json declares") from None
        if not np.isfinite(values).all():
            raise _UnusableEpisodeError("has gaps in the hand's or the gripper's values")
        return values

    def _read_gripper_opening(self, episode_frames: EpisodeFrames) -> NDArray[np.float64] | None:
        values = self._read_columns(episode_frames, [self.features.gripper] if self.features.gripper else [])
        if values is None:
            return None
        closed_value, open_value = self._settings.gripper_range or self._observed_gripper_range
        return np.clip((values[:, 0] - closed_value) / (open_value - closed_value or 1), 0, 1)

    @cached_property
    def _observed_gripper_range(self) -> tuple[float, float]:
        """Range of the gripper's values, extended to include 0.

        Otherwise sensor noise would be scaled to a full opening and closing.
        """
        column, observed = self.features.gripper, [0.0]
        assert column
        for episode_frames in map(self._open_episode, self._dataset.episodes[:_RANGE_EPISODE_COUNT]):
            values = episode_frames.table.get_numeric_values(column.feature, episode_frames.rows)[
                :, column.column_index
            ]
            observed += values[np.isfinite(values)].tolist()
        return min(observed), max(observed)

    def _load_views(self, episode_frames: EpisodeFrames, frames: Sequence[int]) -> list[View]:
        selection, settings = self.features, self._settings
        views = [View(pixels) for pixels in episode_frames.read_rgb_frames(selection.camera, frames)]
        if selection.depth:
            for index, depth in enumerate(
                episode_frames.read_depth_frames(selection.depth, frames, settings.depth_unit)
            ):
                views[index] = views[index]._replace(
                    depth=align_to_camera("depth", depth, views[index].pixels)
                )
        if selection.segmentation:
            for index, ids in enumerate(
                episode_frames.read_segmentation_frames(selection.segmentation, frames)
            ):
                ids = align_to_camera("segmentation", ids, views[index].pixels)
                views[index] = apply_segmentation(views[index], ids, settings.things)
        return views
