"""Derives synchronous methods from coroutine methods, so that each is written once."""

from collections.abc import Callable, Coroutine
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from groundplan.runtime.concurrency import run_sync

P = ParamSpec("P")
R = TypeVar("R")


class SyncMarker:
    """Marks a class whose `client_method`s block and return their results, without an event loop."""


class client_method(Generic[P, R]):
    """Descriptor that is a blocking method on a `SyncMarker` instance, and a coroutine method otherwise."""

    def __init__(self, method: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]) -> None:
        @wraps(method)
        def call_blocking(instance: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
            return run_sync(method(instance, *args, **kwargs))

        self._method, self._blocking_method = method, call_blocking

    @overload
    def __get__(self, instance: None, owner_type: type) -> Callable[..., Any]: ...
    @overload
    def __get__(self, instance: SyncMarker, owner_type: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, instance: object, owner_type: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    def __get__(self, instance: object, owner_type: type) -> Any:
        method = self._blocking_method if issubclass(owner_type, SyncMarker) else self._method
        return method if instance is None else MethodType(method, instance)
