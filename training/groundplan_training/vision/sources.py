"""Stage 1: generates the questions for the episodes of every source.

The samples of a completed source are cached.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from random import Random
from typing import NamedTuple

import msgspec

from groundplan.control.extra import create_render_error
from groundplan.io.atomic_writes import write_atomically
from groundplan.io.disk_cache import compute_digest
from groundplan_training.common.progress import track_progress
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.common.teacher import get_teacher_identity, open_teacher
from groundplan_training.vision.frame_store import FrameStore
from groundplan_training.vision.motion import RESTING
from groundplan_training.vision.recipe import Source, VisionRecipe
from groundplan_training.vision.recorded.dataset_directory import DatasetDirectory
from groundplan_training.vision.recorded.reader import RecordingReader
from groundplan_training.vision.recorded.view_loader import ViewLoader
from groundplan_training.vision.recording import Recording
from groundplan_training.vision.sample_generation import generate_samples, select_frames
from groundplan_training.vision.samples import Sample, read_samples, write_samples
from groundplan_training.vision.teaching.questions import generate_teacher_questions
from groundplan_training.vision.teaching.reasons import Reasoner, add_teacher_reasons
from groundplan_training.vision.teaching.scenes import SceneDescriber
from groundplan_training.vision.teaching.teacher_client import TeacherClient

_log = logging.getLogger(__name__)


class CollectedSamples(NamedTuple):
    """The samples of all sources, the counts of discarded items, and the teacher's cost in dollars."""

    samples: list[Sample]
    dropped: Counter[str]
    """Counts of unusable episodes and rejected teacher output, by cause."""
    dollars: float


def collect_samples(run_paths: RunPaths[VisionRecipe]) -> CollectedSamples:
    """Return the samples of every source of the recipe in `run_paths`, with the teacher's questions and
    reasons if it has a teacher.
    """
    return asyncio.run(_collect_samples_async(run_paths))


async def _collect_samples_async(run_paths: RunPaths[VisionRecipe]) -> CollectedSamples:
    recipe, dropped = run_paths.recipe, Counter[str]()
    async with open_teacher(recipe.teacher, run_paths.root / "labels" / "calls.jsonl") as teacher:
        teacher_client = TeacherClient(teacher, recipe.teacher) if teacher and recipe.teacher else None
        # Open all sources first, so that a misconfigured dataset fails before any rendering or paid call.
        sources = [
            (_RecordedSource if s.lerobot else _SampleSource)(run_paths, s, teacher_client)
            for s in recipe.sources
        ]
        samples = [sample for source in sources for sample in await source.load_samples(dropped)]
        if teacher_client:
            reasoner, limits = (
                Reasoner(teacher_client, FrameStore(run_paths.root), recipe.answer_tokens),
                recipe.teaching,
            )
            teacher_samples = await generate_teacher_questions(
                reasoner, samples, limits.questions, Random(recipe.seed), dropped
            )
            samples = (
                await add_teacher_reasons(reasoner, samples, limits.reasons, Random(recipe.seed), dropped)
                + teacher_samples
            )
        return CollectedSamples(samples, dropped, round(teacher.spent_dollars, 6) if teacher else 0)


class _SampleSource:
    """Generates and caches the samples of a Meta-World source.

    `_RecordedSource` overrides it for LeRobot datasets.
    """

    def __init__(
        self, run_paths: RunPaths[VisionRecipe], source: Source, teacher_client: TeacherClient | None
    ) -> None:
        self._run_paths, self._recipe, self._source, self._teacher_client = (
            run_paths,
            run_paths.recipe,
            source,
            teacher_client,
        )

    @cached_property
    def _cache_path(self) -> Path:
        key = compute_digest([self._get_cache_inputs(), self._recipe.frame_size, self._recipe.seed])
        return self._run_paths.examples_path.with_name(f"source-{key}.jsonl")

    async def load_samples(self, dropped: Counter[str]) -> list[Sample]:
        """Return the source's samples, generating them unless cached, and add its discard counts to
        `dropped`.
        """
        path, dropped_path = self._cache_path, self._cache_path.with_suffix(".dropped.json")
        if not path.exists():
            samples = await self._generate_samples(causes := Counter[str]())
            if causes:
                with write_atomically(dropped_path) as draft:
                    draft.write_bytes(msgspec.json.encode(causes))
            write_samples(path, samples)
        for part in path.parent.glob(f"{path.stem}.*.part"):
            part.unlink()
        dropped.update(msgspec.json.decode(dropped_path.read_bytes()) if dropped_path.exists() else {})
        return read_samples(path)

    def _get_cache_inputs(self) -> object:
        return self._source.model_dump(mode="json", include={"lerobot", "metaworld", "episodes", "frames"})

    async def _generate_samples(self, dropped: Counter[str]) -> list[Sample]:
        try:
            from groundplan_training.vision.simulated.rollouts import generate_rollouts
        # PyOpenGL raises AttributeError if EGL is missing
        except (ImportError, AttributeError) as error:
            raise create_render_error(error) from None

        recipe, episodes_per_task = self._recipe, self._source.episodes or 0
        parts = {name: self._cache_path.with_suffix(f".{name}.part") for name in self._source.metaworld or ()}
        for name, part in parts.items():
            if not part.exists():  # An interruption loses at most one task.
                recordings = generate_rollouts(name, episodes_per_task, recipe.frame_size, recipe.seed)
                write_samples(
                    part,
                    await self._sample_recordings(
                        track_progress(recordings, f"Rendering {name}", episodes_per_task)
                    ),
                )
        return [sample for part in parts.values() for sample in read_samples(part)]

    async def _sample_recordings(
        self, recordings: Iterable[Recording], view_loader: ViewLoader | None = None
    ) -> list[Sample]:
        frame_store, samples = FrameStore(self._run_paths.root), list[Sample]()
        for recording in recordings:
            rng = Random(f"{self._recipe.seed}/{recording.name}")
            frames = select_frames(recording, self._source.frames, rng)
            views = (
                await view_loader.load_views(recording, frames, rng)
                if view_loader
                else recording.load_views(frames)
            )
            generated = generate_samples(recording, dict(zip(frames, views, strict=True)), frame_store, rng)
            # Without gripper data, a stationary end effector may be closing the gripper.
            samples += (s for s in generated if recording.gripper_opening is not None or s.answer != RESTING)
            await asyncio.sleep(0)  # Let the event loop handle Ctrl-C.
        return samples


class _RecordedSource(_SampleSource):
    def __init__(
        self, run_paths: RunPaths[VisionRecipe], source: Source, teacher_client: TeacherClient | None
    ) -> None:
        super().__init__(run_paths, source, teacher_client)
        assert source.lerobot
        self._dataset = DatasetDirectory(source.lerobot)
        self._reader = RecordingReader(self._dataset, source)
        unannotated_sources = _filter_unannotated_sources(self._recipe.sources)
        self._scene_count = (
            self._recipe.teaching.scenes // len(unannotated_sources)
            if teacher_client and source in unannotated_sources
            else 0
        )
        if source in unannotated_sources and not self._scene_count:
            _log.warning(
                "%s has no object labels, so no static or spatial questions are generated. "
                "Set `things`, `detector` or `teacher`.",
                source.lerobot,
            )

    def _get_cache_inputs(self) -> object:
        teacher = self._teacher_client.settings if self._teacher_client and self._scene_count else None
        teacher_identity = teacher and [get_teacher_identity(teacher), teacher.max_tokens, self._scene_count]
        return [self._source.model_dump(mode="json"), self._dataset.compute_fingerprint(), teacher_identity]

    async def _generate_samples(self, dropped: Counter[str]) -> list[Sample]:
        episodes = self._dataset.episodes[: self._source.episodes]
        view_loader = ViewLoader(
            self._source, self._recipe.frame_size, has_depth=bool(self._reader.features.depth)
        )
        if self._teacher_client and self._scene_count:
            view_loader.set_describer(
                SceneDescriber(self._teacher_client, dropped), self._scene_count, len(episodes)
            )
        recordings = self._reader.read_recordings(episodes, dropped)
        return await self._sample_recordings(
            track_progress(recordings, "Reading episodes", len(episodes)), view_loader
        )


def _filter_unannotated_sources(sources: Sequence[Source]) -> list[Source]:
    return [source for source in sources if source.lerobot and not (source.things or source.detector)]
