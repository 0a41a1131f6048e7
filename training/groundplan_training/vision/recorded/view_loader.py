"""Loads the selected frames of recorded episodes, with annotations from the dataset, a teacher and perception
models.
"""

from collections.abc import Sequence
from math import ceil
from random import Random

from groundplan_training.vision.recorded.objects import resize_view
from groundplan_training.vision.recorded.settings import LeRobotConfig
from groundplan_training.vision.recording import Recording, View
from groundplan_training.vision.teaching.scenes import SceneDescriber


class ViewLoader:
    """Loads views at frame size `size`, annotated by the perception models in `settings`.

    `has_depth` disables depth estimation.
    """

    def __init__(self, settings: LeRobotConfig, size: int, *, has_depth: bool) -> None:
        self._size, self._perception = size, None
        self._describer: SceneDescriber | None = None
        self._remaining_scene_count = self._scenes_per_episode = 0
        if settings.detector or settings.segmenter or settings.depth_model:
            from groundplan_training.vision.recorded.perception import Perception  # It imports torch.

            self._perception = Perception(settings, has_depth=has_depth)

    def set_describer(self, describer: SceneDescriber, scene_count: int, episode_count: int) -> None:
        """Have `describer` annotate up to `scene_count` frames, spread over `episode_count` episodes."""
        self._describer, self._remaining_scene_count = describer, scene_count
        self._scenes_per_episode = ceil(scene_count / max(1, episode_count))

    async def load_views(self, recording: Recording, frames: Sequence[int], rng: Random) -> list[View]:
        """Return the annotated and resized views of `recording` at `frames`.

        `rng` selects the frames that the teacher describes.
        """
        views = dict(enumerate(recording.load_views(frames)))
        if self._describer and (
            count := min(self._remaining_scene_count, self._scenes_per_episode, len(views))
        ):
            self._remaining_scene_count -= count
            chosen = rng.sample(list(views), count)
            described = await self._describer.describe_views([views[index] for index in chosen], rng)
            views.update(zip(chosen, described, strict=True))
        annotated = (
            map(self._perception.annotate_view, views.values()) if self._perception else views.values()
        )
        return [resize_view(view, self._size) for view in annotated]
