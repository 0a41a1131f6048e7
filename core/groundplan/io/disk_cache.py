"""Caches for reproducible results: in memory for one process, or on disk for all."""

import fcntl
import hashlib
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from typing import TypeVar

import msgspec

from groundplan.io.atomic_writes import write_atomically
from groundplan.io.downloads import get_cache_directory

T = TypeVar("T")

_DIGEST_SIZE = hashlib.sha256().digest_size


def cache_once(compute: Callable[[], T]) -> Callable[[], T]:
    """Return a function that calls `compute` on first use and caches the result.

    Concurrent callers wait for that result.
    """
    cached_compute, lock = cache(compute), threading.Lock()

    def get_result() -> T:
        with lock:
            return cached_compute()

    return get_result


def compute_digest(content: object) -> str:
    """Return a 24-digit hexadecimal hash of the JSON encoding of `content`."""
    return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:24]


def load_or_compute(name: str, compute: Callable[[], bytes]) -> bytes:
    """Return the bytes cached on disk under `name`, calling `compute` if they are missing or fail their
    checksum.

    `name` must change whenever the result of `compute` would.
    """
    path = get_cache_directory() / "derived" / name
    with ExitStack() as stack:
        with suppress(OSError):  # The cache may be read-only.
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(path.with_name(f"{name}.lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX)  # Only one process computes the content.
        with suppress(OSError):
            stored = path.read_bytes()
            if hashlib.sha256(content := stored[_DIGEST_SIZE:]).digest() == stored[:_DIGEST_SIZE]:
                return content
        content = compute()
        with suppress(OSError), write_atomically(path, is_concurrent=True) as temporary_path:
            temporary_path.write_bytes(hashlib.sha256(content).digest() + content)
        return content
