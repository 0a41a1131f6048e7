"""The functions that cost expressions can call. Vectors are on the last axis, after any batch axes."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

_EPSILON = 1e-12


class VectorFunction(NamedTuple):
    """A function whose arguments are vectors of one size."""

    apply: Callable[..., Any]
    argument_count: int
    returns_vector: bool


def _compute_dot(first: Any, second: Any) -> Any:
    return np.einsum("...i,...i->...", first, second)


def _compute_norm(vector: Any) -> Any:
    return np.sqrt(_compute_dot(vector, vector))


def _normalize_vector(vector: Any) -> Any:
    return vector / np.maximum(_compute_norm(vector), _EPSILON)[..., None]


def _compute_angle(first: Any, second: Any) -> Any:
    return np.arccos(np.clip(_compute_dot(_normalize_vector(first), _normalize_vector(second)), -1, 1))


VECTOR_FUNCTIONS = {
    "norm": VectorFunction(_compute_norm, 1, False),
    "sum": VectorFunction(lambda vector: vector.sum(axis=-1), 1, False),
    "normalize": VectorFunction(_normalize_vector, 1, True),
    "dot": VectorFunction(_compute_dot, 2, False),
    "distance": VectorFunction(lambda first, second: _compute_norm(first - second), 2, False),
    "angle": VectorFunction(_compute_angle, 2, False),
    "cross": VectorFunction(np.cross, 2, True),
}

# Name to the function and its argument count. None means two or more.
ELEMENTWISE_FUNCTIONS: dict[str, tuple[Callable[..., Any], int | None]] = {
    "abs": (np.abs, 1),
    "sqrt": (np.sqrt, 1),
    "exp": (np.exp, 1),
    "log": (np.log, 1),
    "tanh": (np.tanh, 1),
    "sin": (np.sin, 1),
    "cos": (np.cos, 1),
    "sign": (np.sign, 1),
    "atan2": (np.arctan2, 2),
    "clip": (np.clip, 3),
    "min": (lambda *operands: reduce(np.minimum, operands), None),
    "max": (lambda *operands: reduce(np.maximum, operands), None),
}

FUNCTION_NAMES = (*VECTOR_FUNCTIONS, *ELEMENTWISE_FUNCTIONS, "initial")
