"""Sentence embeddings from MiniLM, on the CPU."""

import os
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from tokenizers import Tokenizer

from groundplan.errors import Unavailable
from groundplan.io.disk_cache import cache_once

MODEL = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_MAX_TOKENS = 256
_CACHE_SIZE = 8192
_PROBE_TEXT = "put the cup on the table"

Vectors = NDArray[np.float32]


class SentenceEncoder:
    """Thread-safe encoder from the files `weights` and `tokenizer`. The weights are loaded on first use."""

    def __init__(self, weights: Path, tokenizer: Path) -> None:
        self._weights, self._get_session = weights, cache_once(lambda: _load_session(weights))
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._cache: LRUCache[str, Vectors] = LRUCache(_CACHE_SIZE)
        self._lock = threading.Lock()

    @cached_property
    def dimension(self) -> int:
        """The length of an embedding."""
        return len(self._embed_text(_PROBE_TEXT))

    @cached_property
    def identity(self) -> str:
        """A text that changes with the model. It is part of the cache keys of stored vectors."""
        values = ",".join(f"{value:.3f}" for value in self._embed_text(_PROBE_TEXT)[:8])
        return f"{self._weights.stat().st_size}:{values}"

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Return a matrix with one unit-length embedding for each of `texts`."""
        rows = np.empty((len(texts), self.dimension), np.float32)
        for index, text in enumerate(texts):
            with self._lock:
                row = self._cache.get(text)
            if row is None:
                row = self._embed_text(text)
                with self._lock:
                    self._cache[text] = row
            rows[index] = row
        return rows

    def has_word(self, word: str) -> bool:
        """Return whether `word` is a single token of the model's vocabulary, as most common English words
        are.
        """
        return self._tokenizer.token_to_id(word) is not None

    def _embed_text(self, text: str) -> Vectors:
        # No batching: it gains nothing on one thread, and padding adds work.
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        session = self._get_session()
        mean = session.run(None, {entry.name: feed[entry.name] for entry in session.get_inputs()})[0][0].mean(
            axis=0
        )
        return np.asarray(mean / np.linalg.norm(mean), np.float32)


def _load_session(weights: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Enabled by default; read at import time.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Concurrent requests provide the parallelism; a pool of spinning threads would starve them.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # The library has no base exception class.
        raise Unavailable(f"cannot load {weights}: {_summarize_error(error)}") from None


def load_encoder(
    directory: Path | None = None, *, offline: bool = False, is_lazy: bool = False
) -> SentenceEncoder:
    """Return the encoder stored in `directory`, which has the layout of the model's repository.

    Without `directory`, use the hub cache, and download the model unless `offline`. Raise Unavailable on
    failure. If `is_lazy`, weights from the hub cache are not checked until their first use.
    """
    names = ("onnx/model.onnx", "tokenizer.json")
    weights, tokenizer = (
        _find_local_file(directory, name) if directory else _fetch_hub_file(name, offline) for name in names
    )
    try:
        encoder = SentenceEncoder(weights, tokenizer)
        if directory or not is_lazy:
            encoder.encode([_PROBE_TEXT])
    except Unavailable:
        raise
    except Exception as error:  # Neither library has a base exception class.
        raise Unavailable(f"cannot load {weights} with {tokenizer}: {_summarize_error(error)}") from None
    return encoder


def _find_local_file(directory: Path, name: str) -> Path:
    for path in (directory / name, directory / Path(name).name):
        if path.is_file():
            return path
    raise Unavailable(f"{directory} has no {name}: expected a copy of {MODEL}")


def _fetch_hub_file(name: str, offline: bool) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Read when huggingface_hub is imported.
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(MODEL, name, revision=_REVISION), str):
        return Path(cached)
    if offline:
        raise Unavailable(f"{MODEL} is not cached: run `groundplan fetch`, or set GROUNDPLAN_ENCODER_DIR")
    try:
        return Path(hf_hub_download(MODEL, name, revision=_REVISION))
    except Exception as error:  # The exception types depend on the hub's HTTP client.
        raise Unavailable(f"cannot download {MODEL} ({_summarize_error(error)})") from None


def _summarize_error(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
