"""Metadata and file paths of a LeRobot dataset.

In v2 each episode has its own files; in v3 episodes share files.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import av
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from groundplan.errors import InvalidRequest, quote_text
from groundplan.io.files import read_text

_PANDAS_INDEX = "__index_level_0__"  # v3 stores task texts in this column if the index is unnamed


class Feature(msgspec.Struct):
    """The description of one feature in meta/info.json."""

    dtype: str
    shape: list[int] = []
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    def get_metadata(self, name: str) -> Any:
        """Return the metadata value `name`, or None. Its location differs between dataset versions."""
        metadata = (self.video_info or {}) | (self.info or {})
        return metadata.get(name, metadata.get(f"video.{name}"))


class DatasetInfo(msgspec.Struct):
    """The fields of meta/info.json that are used."""

    codebase_version: Literal["v2.0", "v2.1", "v3.0"]
    fps: Annotated[float, msgspec.Meta(gt=0)]
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: Annotated[int, msgspec.Meta(gt=0)] = 1000


class Episode(NamedTuple):
    """An episode's index and its row of the episode metadata."""

    number: int
    metadata: dict[str, Any]
    """In v3: the indices of the files that contain the episode, and its start time in each video."""


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert I/O, decoding and missing-key errors in the block to an `InvalidRequest` that names `path`."""
    try:
        yield
    except KeyError as error:
        raise InvalidRequest(f"{path}: missing key {error}") from None
    except (OSError, ValueError, TypeError, RecursionError, pa.ArrowException, av.FFmpegError) as error:
        raise InvalidRequest(f"cannot read {path}: {error}") from None


class DatasetDirectory:
    """The LeRobot dataset in `root`. Raises `InvalidRequest` if meta/info.json is missing or invalid."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        with translate_read_errors(path := self.resolve_path("meta/info.json")):
            self.info = msgspec.convert(json.loads(read_text(path)), DatasetInfo, strict=False)
        self._is_v3 = self.info.codebase_version == "v3.0"

    def resolve_path(self, name: str | Path) -> Path:
        """Return the path of `name` under the dataset's root. Raise `InvalidRequest` if it does not exist or
        is outside the root.

        Symbolic links within the Hugging Face cache are allowed, because the cache stores downloads that way.
        """
        path = self.root / name
        cache_roots = [
            directory.parents[1] for directory in self.root.parents if _is_snapshots_directory(directory)
        ]
        is_lexically_inside = path.is_relative_to(self.root) and ".." not in Path(name).parts
        if not (is_lexically_inside and any(map(path.resolve().is_relative_to, [self.root, *cache_roots]))):
            raise InvalidRequest(
                f"{self.root}: the path {quote_text(str(name))} is outside the dataset directory"
            )
        if not path.exists():
            raise InvalidRequest(f"{path} does not exist; is {self.root} a complete LeRobot dataset?")
        return path

    def compute_fingerprint(self) -> list[tuple[str, int, int]]:
        """Return the name, size and modification time of every data, video, image and metadata file."""
        patterns = (self.info.data_path, self.info.video_path or "", "meta/", "images/")
        prefixes = tuple(pattern.removeprefix("./").partition("{")[0] for pattern in patterns if pattern)
        files = ((str(path.relative_to(self.root)), path) for path in self.root.rglob("*") if path.is_file())
        stats = ((name, path.stat()) for name, path in files if name.startswith(prefixes))
        return sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats)

    @cached_property
    def episodes(self) -> list[Episode]:
        """The dataset's episodes, sorted by index."""
        if self._is_v3:
            paths = sorted(self.resolve_path("meta/episodes").glob("[!.]*/[!.]*.parquet"))
        else:
            paths = [self.root / "meta/episodes.jsonl"]
        episodes = {}
        for path in paths:
            with translate_read_errors(path):
                for row in _read_rows(self.resolve_path(path), ("episode_index", "data/", "videos/")):
                    episodes[int(row["episode_index"])] = row
        return [Episode(*entry) for entry in sorted(episodes.items())]

    def load_label_texts(self, label_type: Literal["task", "subtask"]) -> dict[int, str]:
        """Return the text of each task or subtask, according to `label_type`, by index."""
        names = [
            f"meta/{label_type}s.{extension}"
            for extension in ("jsonl", "parquet")[:: -1 if self._is_v3 else 1]
        ]
        path = self.resolve_path(next((name for name in names if (self.root / name).exists()), names[0]))
        texts: dict[int, str] = {}
        with translate_read_errors(path):
            for row in _read_rows(path, (label_type, _PANDAS_INDEX)):
                text = row[label_type if label_type in row or _PANDAS_INDEX not in row else _PANDAS_INDEX]
                index, text = int(row[f"{label_type}_index"]), msgspec.convert(text, str)
                if texts.setdefault(index, text) != text:
                    raise ValueError(f"{label_type} {index} has two texts")
        return texts

    def get_table_path(self, episode: Episode) -> Path:
        """Return the path of the Parquet file that contains `episode`."""
        return self._resolve_episode_file(self.info.data_path, episode, "data")

    def locate_video(self, episode: Episode, feature: str) -> tuple[Path, float]:
        """Return the path of the video of `feature` for `episode`, and the episode's start time in it in
        seconds.
        """
        path = self._resolve_episode_file(
            self.info.video_path or "", episode, f"videos/{feature}", video_key=feature
        )
        with translate_read_errors(self.root / "meta/episodes"):
            return path, float(episode.metadata[f"videos/{feature}/from_timestamp"]) if self._is_v3 else 0

    def _resolve_episode_file(self, pattern: str, episode: Episode, part: str, **fields: object) -> Path:
        fields |= {"episode_index": episode.number, "episode_chunk": episode.number // self.info.chunks_size}
        if self._is_v3:
            with translate_read_errors(self.root / "meta/episodes"):
                fields |= {
                    name: int(episode.metadata[f"{part}/{name}"]) for name in ("chunk_index", "file_index")
                }
        try:
            return self.resolve_path(pattern.format(**fields))
        except (LookupError, ValueError, AttributeError, TypeError, OSError):
            raise InvalidRequest(
                f"{self.root}/meta/info.json: invalid path template {quote_text(pattern)}"
            ) from None


def _is_snapshots_directory(directory: Path) -> bool:
    return directory.name == "snapshots" and directory.parent.name.startswith("datasets--")


def _read_rows(path: Path, prefixes: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """Yield the rows of `path` with only the fields that start with one of `prefixes`.

    The others contain large statistics.
    """
    if path.suffix == ".parquet":
        with pq.ParquetFile(path) as file:
            yield from file.read([n for n in file.schema_arrow.names if n.startswith(prefixes)]).to_pylist()
        return
    for number, line in enumerate(read_text(path).encode().splitlines(), start=1):
        try:
            row = msgspec.convert(json.loads(line), dict[str, Any]) if line.strip() else None
        except ValueError as error:
            raise ValueError(f"line {number} is not a JSON object ({error})") from None
        if row is not None:
            yield {name: value for name, value in row.items() if name.startswith(prefixes)}
