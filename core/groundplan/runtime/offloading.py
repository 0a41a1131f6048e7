"""Moves the parsing and encoding of a large request to threads, so that the event loop serves others.

A thread holds the GIL during each call into C, so those calls must also be short.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar, TypeVarTuple

import anyio.to_thread

T = TypeVar("T")
Args = TypeVarTuple("Args")

LARGE_INPUT_BYTES = 100_000
"""No parser takes more than about 20 ms for this much input."""

_INPUT_BYTES = ContextVar("input_bytes", default=0)


def reset_input_size() -> None:
    """Start a new request in the current task."""
    _INPUT_BYTES.set(0)


def record_input_size(byte_count: int) -> None:
    """Record that the current request works on `byte_count` bytes: its body, a scene, an episode
    or a model's replies.
    """
    if byte_count > _INPUT_BYTES.get():
        _INPUT_BYTES.set(byte_count)


def get_input_size() -> int:
    """Return the largest size that `record_input_size` received for the current request."""
    return _INPUT_BYTES.get()


async def run_offloaded(function: Callable[[*Args], T], *args: *Args, byte_count: int = 0) -> T:
    """Return `function(*args)`, computed in a thread if the request's input or `byte_count` is large."""
    if max(byte_count, _INPUT_BYTES.get()) < LARGE_INPUT_BYTES:
        return function(*args)
    return await anyio.to_thread.run_sync(function, *args)
