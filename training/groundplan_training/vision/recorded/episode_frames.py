"""Decodes only the selected frames of an episode: colour, metric depth and segmentation."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundplan.errors import create_field_error
from groundplan.vision.depth import FARTHEST_M
from groundplan_training.vision.recorded.dataset_directory import (
    DatasetDirectory,
    Episode,
    Feature,
    translate_read_errors,
)
from groundplan_training.vision.recorded.tables import ParquetTable, to_numpy_array

# Without these whitelists, a playlist with a video's extension could open other files.
_CONTAINER_OPTIONS = {"format_whitelist": "mov,matroska", "protocol_whitelist": "file"}
_IMAGE_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP")
_LOSSLESS_CODECS = ("ffv1", "png")
_SEEK_OFFSETS_S = (0, 1, 30)  # A frame just before a key frame may need the previous key frame.
_METRES_PER_UNIT = {"m": 1.0, "mm": 0.001}
_MAX_DEPTH_CODE = 4095  # of LeRobot's depth videos


class EpisodeFrames(NamedTuple):
    """Access to the image features of one episode, whose frames are `rows` of `table`."""

    dataset: DatasetDirectory
    episode: Episode
    table: ParquetTable
    rows: NDArray[np.intp]

    def read_rgb_frames(self, name: str, frames: Sequence[int]) -> list[NDArray[np.uint8]]:
        """Return the RGB pixels of the feature `name` at the indices `frames`."""
        return [
            np.asarray(decoded.to_ndarray(format="rgb24"), np.uint8)
            if isinstance(decoded, av.VideoFrame)
            else np.asarray(_require_image(decoded).convert("RGB"))
            for decoded in self._decode_frames(name, frames)
        ]

    def read_depth_frames(
        self, name: str, frames: Sequence[int], unit: str | float | None
    ) -> list[NDArray[np.float32]]:
        """Return the depth in metres of the feature `name` at the indices `frames`.

        `unit` is the stored unit, or None to infer it.
        """
        feature = self.dataset.info.features[name]
        with translate_read_errors(self.dataset.root / "meta/info.json"):
            return [
                _convert_to_metres(name, feature, _extract_plane(decoded), unit)
                for decoded in self._decode_frames(name, frames)
            ]

    def read_segmentation_frames(self, name: str, frames: Sequence[int]) -> list[NDArray[Any]]:
        """Return the object id maps of the feature `name` at the indices `frames`.

        Raise `InvalidRequest` for a lossy or colour feature.
        """
        feature = self.dataset.info.features[name]
        if feature.dtype == "video" and feature.get_metadata("codec") not in _LOSSLESS_CODECS:
            raise create_field_error(
                "segmentation", f"{name} is a lossy video, which corrupts ids; store it as images"
            )
        planes = [_extract_plane(decoded) for decoded in self._decode_frames(name, frames)]
        if any(plane.ndim > 2 for plane in planes):
            raise create_field_error("segmentation", f"{name} has colour channels; expected one id per pixel")
        return planes

    def _decode_frames(self, name: str, frames: Sequence[int]) -> Iterator[Any]:
        rows, feature = self.rows[list(frames)], self.dataset.info.features[name]
        if feature.dtype == "video":
            path, start = self.dataset.locate_video(self.episode, name)
            with translate_read_errors(self.table.path):
                times = start + self.table.get_numeric_values("timestamp", rows)[:, 0]
            yield from _decode_video_frames(path, times.tolist(), self.dataset.info.fps)
            return
        with translate_read_errors(self.table.path):
            for cell in (self.table.read_cell(name, row) for row in rows.tolist()):
                yield (
                    self._decode_image(cell[0].as_py())
                    if feature.dtype == "image"
                    else to_numpy_array(cell)[0]
                )

    def _decode_image(self, cell: dict[str, Any]) -> Image.Image:
        content = cell["bytes"] or self.dataset.resolve_path(cell["path"]).read_bytes()
        try:
            image = Image.open(BytesIO(content), formats=_IMAGE_FORMATS)
            image.load()
        except (Image.DecompressionBombError, OSError):
            raise ValueError(f"episode {self.episode.number} has an image that cannot be decoded") from None
        return image


def _decode_video_frames(path: Path, times: Sequence[float], fps: float) -> Iterator[av.VideoFrame]:
    with translate_read_errors(path), av.open(path, container_options=_CONTAINER_OPTIONS) as video:
        if not video.streams.video:
            raise ValueError("the file has no video stream")
        stream = video.streams.video[0]
        stream.codec_context.thread_count = 1  # Threads decode ahead, and few frames are needed.
        for time in times:
            for seek_offset in _SEEK_OFFSETS_S:
                video.seek(round(max(0, time - seek_offset) / (stream.time_base or 1)), stream=stream)
                frame = next((frame for frame in video.decode(stream) if frame.time > time - 0.5 / fps), None)
                if frame and frame.time <= time + 0.5 / fps:
                    yield frame
                    break
            else:
                raise ValueError(f"the video has no frame at {time:.3f} s, a timestamp of the dataset")


def _require_image(decoded: Image.Image | NDArray[Any]) -> Image.Image:
    if isinstance(decoded, Image.Image):
        return decoded
    raise create_field_error("camera", "this feature is neither a video nor images")


def _extract_plane(decoded: Any) -> NDArray[Any]:
    """Return the stored pixel values. The result has three dimensions only if the channels differ."""
    if isinstance(decoded, av.VideoFrame):
        pixel_format = decoded.format
        # The values are in the luma plane.
        if pixel_format.name.startswith("yuv") and pixel_format.components[0].bits > 8:
            luma = np.asarray(decoded.planes[0]).view(np.uint16)
            return luma.reshape(decoded.height, -1)[:, : decoded.width]
        decoded = decoded.to_ndarray(
            format=pixel_format.name if pixel_format.name.startswith("gray") else "rgb24"
        )
    values = np.asarray(decoded).squeeze()
    return values[..., 0] if values.ndim == 3 and (values == values[..., :1]).all() else values


def _convert_to_metres(
    name: str, feature: Feature, values: NDArray[Any], unit: str | float | None
) -> NDArray[np.float32]:
    if values.ndim != 2 or (values.dtype == np.uint8 and not isinstance(unit, float)):
        raise create_field_error(
            "depth", f"{name} is an 8-bit visualization, not metric depth; set `depth: false`"
        )
    if feature.dtype == "video" and feature.get_metadata("depth_max") is not None:
        metres = _dequantize_depth(feature, values)
    elif feature.dtype == "video" and not (unit or feature.get_metadata("codec") in _LOSSLESS_CODECS):
        raise create_field_error(
            "depth_unit", f"{name} has no unit in its metadata; set one, or `depth: false`"
        )
    else:
        # LeRobot's convention: integers are millimetres.
        unit = unit or feature.get_metadata("depth_unit") or ("m" if values.dtype.kind == "f" else "mm")
        metres = values * (_METRES_PER_UNIT[unit] if isinstance(unit, str) else unit)
    readings = metres[is_valid := np.isfinite(metres) & (metres > 0)]
    if readings.size and not 0.02 < (median := np.median(readings)) < 4 * FARTHEST_M:
        raise create_field_error(
            "depth_unit", f"the median depth of {name} is {median:g} metres, which is implausible; set a unit"
        )
    return np.where(is_valid & (metres < FARTHEST_M), metres, 0).astype(np.float32)


def _dequantize_depth(feature: Feature, codes: NDArray[Any]) -> NDArray[np.float64]:
    """Convert `codes`, which are linear in depth or in its logarithm, to metres.

    The lowest and highest codes are saturated and become 0.
    """
    near, far, shift = (
        float(feature.get_metadata(name) or 0) for name in ("depth_min", "depth_max", "shift")
    )
    fraction = codes / _MAX_DEPTH_CODE
    if feature.get_metadata("use_log"):
        metres = (near + shift) ** (1 - fraction) * (far + shift) ** fraction - shift
    else:
        metres = near + fraction * (far - near)
    return np.where((fraction > 0) & (fraction < 1), metres, 0)
