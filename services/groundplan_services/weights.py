"""Finds, inspects and downloads weights. Only data files are ever fetched: no pickles and no code."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import huggingface_hub as hub

from groundplan.errors import Unavailable
from groundplan.hosting import HostedModel, Weights
from groundplan_services.graph_encoder.shape import MODEL_TYPE, GraphEncoderShape, parse_shape

_DATA_SUFFIXES = (".safetensors", ".json", ".jinja", ".txt", ".model")
_HUB_TIMEOUT_S = 20


class WeightSource(Protocol):
    """The data files of a local directory or a hub repository."""

    files: list[str]

    def get_path(self, name: str) -> Path:
        """Return the local path of the file `name`, downloading it if necessary."""

    def get_size(self, name: str) -> int:
        """Return the size of the file `name` in bytes."""

    def read_tensor_shapes(self, name: str) -> dict[str, list[int]]:
        """Return the shape of each tensor in the safetensors file `name`, reading only its header."""

    def download_files(self) -> Path:
        """Download all data files if necessary, and return their directory."""


class _DirectorySource:
    def __init__(self, directory: Path) -> None:
        self._directory = directory.absolute()
        self.files = _filter_data_files(file.name for file in directory.iterdir() if file.is_file())

    def get_path(self, name: str) -> Path:
        """Return the path of the file `name`."""
        return self._directory / name

    def get_size(self, name: str) -> int:
        """Return the size of the file `name` in bytes."""
        return self.get_path(name).stat().st_size

    def read_tensor_shapes(self, name: str) -> dict[str, list[int]]:
        """Return the tensor shapes in the header of the safetensors file `name`.

        Raise ValueError if it is not one, or ends before its last tensor.
        """
        with self.get_path(name).open("rb") as file:
            header_size = int.from_bytes(file.read(8), "little")
            if not 0 < header_size < self.get_size(name):
                raise ValueError(f"{name} is not a safetensors file")
            tensors = json.loads(file.read(header_size))
        tensors.pop("__metadata__", None)
        data_size = max((tensor["data_offsets"][1] for tensor in tensors.values()), default=0)
        if 8 + header_size + data_size > self.get_size(name):
            raise ValueError(f"{name} is truncated")
        return {key: tensor["shape"] for key, tensor in tensors.items()}

    def download_files(self) -> Path:
        """Return the directory; its files are already local."""
        return self._directory


class _HubSource:
    def __init__(self, name: str, revision: str | None) -> None:
        info = hub.model_info(name, revision=revision, timeout=_HUB_TIMEOUT_S)
        self._name, self._revision = name, revision
        self.files = _filter_data_files(file.rfilename for file in info.siblings or [])

    def get_path(self, name: str) -> Path:
        """Download the file `name` and return its path in the hub cache."""
        return Path(hub.hf_hub_download(self._name, name, revision=self._revision))

    def get_size(self, name: str) -> int:
        """Return the size in bytes of the file `name`, from the hub's metadata."""
        return hub.get_hf_file_metadata(hub.hf_hub_url(self._name, name, revision=self._revision)).size or 0

    def read_tensor_shapes(self, name: str) -> dict[str, list[int]]:
        """Return the tensor shapes of the safetensors file `name`, fetching only its header."""
        header = hub.parse_safetensors_file_metadata(self._name, name, revision=self._revision)
        return {key: tensor.shape for key, tensor in header.tensors.items()}

    def download_files(self) -> Path:
        """Download all data files and return the snapshot directory."""
        return Path(hub.snapshot_download(self._name, revision=self._revision, allow_patterns=self.files))


def _filter_data_files(names: Iterable[str]) -> list[str]:
    # Subdirectories contain training checkpoints and other formats.
    return sorted(name for name in names if name.endswith(_DATA_SUFFIXES) and "/" not in name)


@contextmanager
def open_weights(weights: Weights) -> Iterator[WeightSource]:
    """Yield the source of `weights`.

    Any exception in the block is re-raised as Unavailable, prefixed with `weights.weights`.
    """
    try:
        yield _resolve_source(weights)
    except Exception as error:  # the hub client's errors have no common base
        lines = str(error).strip().splitlines() or [type(error).__name__]
        raise Unavailable(f"{weights.weights}: {lines[0]}") from error


def _resolve_source(weights: Weights) -> WeightSource:
    directory = Path(weights.weights).expanduser()
    if directory.is_dir():
        return _DirectorySource(directory)
    if weights.weights.startswith(("/", ".", "~")) or weights.weights.count("/") > 1:
        raise FileNotFoundError("no such directory")
    try:
        return _HubSource(weights.weights, weights.revision)
    except Exception as error:
        # Fall back to the hub cache, so that the service starts while the hub is unreachable.
        for name in ("config.json", "adapter_config.json"):
            cached = hub.try_to_load_from_cache(weights.weights, name, revision=weights.revision)
            if isinstance(cached, str) and any(Path(cached).parent.glob("*.safetensors")):
                return _DirectorySource(Path(cached).parent)
        raise FileNotFoundError(f"not a directory, and the model hub request failed: {error}") from error


def read_json(source: WeightSource, name: str) -> dict[str, Any]:
    """Return the JSON object in the file `name` of `source`.

    Raises FileNotFoundError if it is missing, and ValueError if it is not a JSON object.
    """
    if name not in source.files:
        raise FileNotFoundError(f"{name} is missing")
    try:
        return dict(json.loads(source.get_path(name).read_bytes()))
    except (TypeError, ValueError):
        raise ValueError(f"{name} is not a JSON object") from None


def list_tensor_files(source: WeightSource) -> list[str]:
    """Return the names of the safetensors shards in `source`.

    Raises FileNotFoundError if there are none or one is missing, and ValueError if a local one is damaged.
    """
    if "model.safetensors.index.json" in source.files:
        shards = sorted(set(read_json(source, "model.safetensors.index.json")["weight_map"].values()))
    else:
        shards = [name for name in source.files if name.endswith(".safetensors")]
    if not shards:
        raise FileNotFoundError("there are no safetensors weights, and other formats are never loaded")
    if missing := [name for name in shards if name not in source.files]:
        raise FileNotFoundError(f"{missing[0]} is missing")
    for name in shards if isinstance(source, _DirectorySource) else ():
        source.read_tensor_shapes(name)
    return shards


def read_base_config(source: WeightSource) -> dict[str, Any]:
    """Return the config.json of the base model in `source`, with any `text_config` merged into the top level.
    Raises ValueError if it is a graph encoder or requires remote code.
    """
    config = read_json(source, "config.json")
    if config.get("model_type") == MODEL_TYPE:
        raise ValueError("the model is a graph encoder: set `engine: graph`")
    if "auto_map" in config or "auto_map" in read_json(source, "tokenizer_config.json"):
        raise ValueError("the model requires remote code (`auto_map`), which is never run")
    list_tensor_files(source)
    return dict(config.get("text_config") or {}) | config


def read_graph_encoder_shape(source: WeightSource) -> GraphEncoderShape:
    """Return the shape of the graph encoder in `source`, after checking that its tensor files exist."""
    shape = parse_shape(read_json(source, "config.json"))
    list_tensor_files(source)
    return shape


def get_context_length(model: HostedModel, config: dict[str, Any]) -> int:
    """Return `model.context`, or else `max_position_embeddings` from `config`.

    Raises ValueError if neither is set or the first exceeds the second.
    """
    max_length: int | None = config.get("max_position_embeddings")
    if model.context and max_length and model.context > max_length:
        raise ValueError(f"context={model.context}, but the model supports at most {max_length} tokens")
    if context := model.context or max_length:
        return context
    raise ValueError("config.json has no max_position_embeddings; set `context`")


def fetch_weights(model: HostedModel) -> HostedModel:
    """Download the base weights and adapters of `model`, and return a copy that refers to local directories.

    Raises Unavailable on failure.
    """
    with open_weights(model) as source:
        (read_graph_encoder_shape if model.engine == "graph" else read_base_config)(source)
        base = {"weights": str(source.download_files()), "revision": None}
    adapters = {}
    for name, adapter in model.adapters.items():
        with open_weights(adapter) as source:
            list_tensor_files(source)
            adapters[name] = str(source.download_files())
    return HostedModel.model_validate(model.model_dump() | base | {"adapters": adapters})
