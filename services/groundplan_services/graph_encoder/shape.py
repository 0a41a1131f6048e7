"""Reads and writes a graph encoder's config.json, without importing torch."""

from typing import Any

import msgspec

MODEL_TYPE = "groundplan-graph-encoder"
FORMAT_VERSION = 1
"""Covers both the network architecture and the conversion of facts to graphs."""


class GraphEncoderShape(msgspec.Struct, frozen=True):
    """The dimensions of a graph encoder. Field names are keys of its config.json."""

    features: int
    """The embedding size of the sentence encoder."""
    width: int = 64
    layers: int = 3
    heads: int = 4


def parse_shape(config: dict[str, Any]) -> GraphEncoderShape:
    """Return the shape in `config`, a parsed config.json.

    Raises ValueError if its `model_type` or `version` is unsupported.
    """
    if config.get("model_type") != MODEL_TYPE:
        raise ValueError(
            f"model_type is not {MODEL_TYPE!r}; train one with `groundplan distill cpu-graph-encoder`"
        )
    if (version := config.get("version")) != FORMAT_VERSION:
        raise ValueError(f"config.json has format {version}, expected {FORMAT_VERSION}: upgrade or retrain")
    return msgspec.convert(config, GraphEncoderShape)


def encode_config(shape: GraphEncoderShape) -> bytes:
    """Return the content of config.json for `shape`."""
    return msgspec.json.encode(
        {"model_type": MODEL_TYPE, "version": FORMAT_VERSION} | msgspec.to_builtins(shape)
    )
