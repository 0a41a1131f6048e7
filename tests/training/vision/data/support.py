"""Writes small datasets in each LeRobot layout. In each episode a gripper fetches a red block."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import NamedTuple

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from groundplan_training.common.run_paths import RunPaths
from groundplan_training.vision.recipe import VisionRecipe

os.environ.setdefault("SVT_LOG", "1")
CAMERA, DEPTH, MASKS = (f"observation.images.Top{ending}" for ending in ("", "_depth", "_mask"))
STATE = ["ee.x", "ee.y", "ee.z", "gripper.width"]
OBJECT_NAMES = {1: "red block", 2: "bowl", 3: "cup"}
FPS = 10
_DEPTH_CODES = {"video.depth_min": 0.01, "video.depth_max": 10.0, "video.shift": 3.5, "video.use_log": True}
_ENCODERS = {
    "h264": ("libx264", "yuv420p", {"g": "12", "crf": "12", "preset": "veryfast"}),
    "av1": ("libsvtav1", "yuv420p", {"g": "2", "crf": "12", "preset": "12", "svtav1-params": "lp=1"}),
    "hevc": ("libx265", "gray12le", {"g": "8", "x265-params": "lossless=1:log-level=none:pools=none"}),
}


class RecordedEpisode(NamedTuple):
    task: str
    pixels: np.ndarray
    depth: np.ndarray
    ids: np.ndarray
    state: np.ndarray
    subtasks: list[str]


def build_recorded_episode(episode_index, length=40):
    """Return a synthetic episode.

    The background's grey level encodes the frame index, and the bottom edge's encodes `episode_index`.
    """
    quarter, frames = length // 4, np.arange(length)
    pixels, ids = np.zeros((length, 96, 128, 3), np.uint8), np.zeros((length, 96, 128), np.uint8)
    for frame in frames:
        left = 4 + frame * 100 // length
        ids[frame, 30:50, left : left + 20], ids[frame, 60:80, 50:80] = 1, 2
        ids[frame, 8:24, 100:120] = 3 * (episode_index % 2)
        pixels[frame], pixels[frame, 88:] = 20 + frame * 200 // length, 20 + episode_index % 8 * 30
    for index, color in enumerate([(255, 0, 0), (0, 0, 255), (0, 255, 0)], start=1):
        pixels[ids == index] = color
    depth = np.array([2, 0.5 + episode_index % 2, 1, 1.8], np.float32)[ids]
    ramps = [np.clip(frames / quarter - stage, 0, 1) for stage in range(4)]
    state = np.stack(
        [0.2 * ramps[0], (-1) ** episode_index * 0.2 * ramps[2], 0 * frames, 0.08 - 0.05 * ramps[1]], 1
    )
    subtasks = ["Reach the block."] * 2 * quarter + ["Carry it"] * quarter + [""] * (length - 3 * quarter)
    return RecordedEpisode("Fetch the red block.", pixels, depth, ids, state.astype(np.float32), subtasks)


def write_dataset(
    root, recordings, version="v2.1", codec=None, depth="png", subtasks=None, names=STATE, **extra_columns
):
    """Write `recordings` under `root`.

    Without `codec`, frames are images. `depth` is png, array or hevc. `extra_columns` maps column names to
    functions of a recording.
    """
    features = {
        CAMERA: {"dtype": "video" if codec else "image", "info": {"video.codec": codec}},
        MASKS: {"dtype": "image"},
        "observation.state": {"dtype": "float32", "shape": [recordings[0].state.shape[1]], "names": names},
        **{name: {"dtype": "float32", "shape": [1], "names": None} for name in extra_columns},
    }
    if depth:
        kind = {"png": "image", "array": "float32", "hevc": "video"}[depth]
        features[DEPTH] = {"dtype": kind, "shape": recordings[0].depth.shape[1:], "info": _DEPTH_CODES}
    is_v3 = version == "v3.0"
    file = "chunk-{chunk_index:03d}/file-{file_index:03d}"
    chunk, episode = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"
    info = {
        "codebase_version": version,
        "fps": FPS,
        "chunks_size": 2,
        "data_path": f"data/{file}.parquet" if is_v3 else f"data/{chunk}/{episode}.parquet",
        "video_path": f"videos/{{video_key}}/{file}.mp4"
        if is_v3
        else f"videos/{chunk}/{{video_key}}/{episode}.mp4",
        "features": features,
    }
    _ensure_parent_directory(root / "meta/info.json").write_text(json.dumps(info, indent=4))
    texts = {
        "task": sorted({t.task for t in recordings}),
        "subtask": sorted({s for t in recordings for s in t.subtasks if s}),
    }
    episodes, episodes_per_file = [], 3 if is_v3 else 1
    for first in range(0, len(recordings), episodes_per_file):
        group, tables, start = recordings[first : first + episodes_per_file], [], 0
        path_fields = {
            "episode_index": first,
            "episode_chunk": first // 2,
            "chunk_index": 0,
            "file_index": first // 3,
        }
        for episode_index, recording in enumerate(group, first):
            columns = _build_columns(recording, episode_index, texts, codec, depth, subtasks)
            tables.append(pa.table(columns | {name: make(recording) for name, make in extra_columns.items()}))
            episodes.append(
                {"episode_index": episode_index, "tasks": [recording.task], "length": len(recording.state)}
            )
            for part in ("data", f"videos/{CAMERA}", f"videos/{DEPTH}") if is_v3 else ():
                offsets = {"chunk_index": 0, "file_index": first // 3, "from_timestamp": start / FPS}
                episodes[-1] |= {f"{part}/{name}": value for name, value in offsets.items()}
            start += len(recording.state)
        path = _ensure_parent_directory(root / info["data_path"].format(**path_fields))
        pq.write_table(pa.concat_tables(tables), path, row_group_size=50)
        if codec:
            path = _ensure_parent_directory(root / info["video_path"].format(video_key=CAMERA, **path_fields))
            _write_video(path, codec, "rgb24", np.concatenate([recording.pixels for recording in group]))
        if depth == "hevc":
            normalized_depth = np.log(
                (np.concatenate([recording.depth for recording in group]) + 3.5) / 3.51
            ) / np.log(13.5 / 3.51)
            path = _ensure_parent_directory(root / info["video_path"].format(video_key=DEPTH, **path_fields))
            _write_video(
                path, "hevc", "gray12le", np.rint(normalized_depth.clip(0, 1) * 4095).astype(np.uint16)
            )
    _write_metadata(root, is_v3, episodes, texts)
    return root


def _build_columns(recording, episode_index, texts, codec, depth, subtasks):
    frames = np.arange(len(recording.state))
    columns = {
        "observation.state": pa.FixedSizeListArray.from_arrays(
            recording.state.ravel(), recording.state.shape[1]
        ),
        "timestamp": (frames / FPS).astype(np.float32),
        "frame_index": frames,
        "episode_index": 0 * frames + episode_index,
        "task_index": 0 * frames + texts["task"].index(recording.task),
        MASKS: _encode_images(recording.ids),
    }
    if not codec:
        columns[CAMERA] = _encode_images(recording.pixels)
    if depth == "png":
        columns[DEPTH] = _encode_images(np.rint(recording.depth * 1000).astype(np.uint16))
    if depth == "array":
        rows = pa.FixedSizeListArray.from_arrays(recording.depth.ravel(), recording.depth.shape[2])
        columns[DEPTH] = pa.ListArray.from_arrays(np.arange(len(frames) + 1) * recording.depth.shape[1], rows)
    if subtasks == "index":
        columns["subtask_index"] = [
            texts["subtask"].index(text) if text else -1 for text in recording.subtasks
        ]
    if subtasks == "language":
        changes = [
            f
            for f in frames
            if recording.subtasks[f] and (not f or recording.subtasks[f] != recording.subtasks[f - 1])
        ]
        notes = [
            {"style": "subtask", "content": recording.subtasks[f], "timestamp": f / FPS} for f in changes
        ]
        columns["language_persistent"] = [
            [{"style": "plan", "content": "1.", "timestamp": 0.5}, *notes]
        ] * len(frames)
    return columns


def _write_metadata(root, is_v3, episodes, texts):
    if is_v3:
        pq.write_table(
            pa.Table.from_pylist(episodes),
            _ensure_parent_directory(root / "meta/episodes/chunk-000/file-000.parquet"),
        )
        for kind, column in (("task", "__index_level_0__"), ("subtask", "subtask")):
            table = pa.table({f"{kind}_index": range(len(texts[kind])), column: texts[kind]})
            pq.write_table(table, root / f"meta/{kind}s.parquet")
        return
    lists = {kind: [{f"{kind}_index": i, kind: text} for i, text in enumerate(texts[kind])] for kind in texts}
    for name, rows in (lists | {"episode": episodes}).items():
        (root / f"meta/{name}s.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def _encode_images(arrays):
    files = [BytesIO() for _ in arrays]
    for array, file in zip(arrays, files, strict=True):
        Image.fromarray(array).save(file, "PNG", compress_level=1)
    return [{"bytes": file.getvalue(), "path": "frame.png"} for file in files]


def _write_video(*arguments):
    """Encode in a temporary thread: as root, SVT-AV1 leaves its calling thread at real-time priority."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(_encode_video, *arguments).result()


def _encode_video(path, codec, pixel_format, frames):
    encoder, stored, options = _ENCODERS[codec]
    with av.open(path, "w") as video:
        stream = video.add_stream(encoder, FPS, options)
        (stream.height, stream.width), stream.pix_fmt = frames.shape[1:3], stored
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, pixel_format)))
        video.mux(stream.encode())


def _ensure_parent_directory(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def create_vision_run_paths(directory, *sources, **fields):
    recipe = {"version": 1, "kind": "vision", "name": "eyes", "base": "none", "frame_size": 64, "context": 99}
    recipe |= {"stages": [{"objective": "finetuning", "learning_rate": 1}], "sources": sources}
    return RunPaths(directory / "run", VisionRecipe.model_validate(recipe | fields))
