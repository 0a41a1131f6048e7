"""Runs the service in this process on a dedicated event loop, so that any thread or loop can call it."""

import asyncio
import os
import threading
import weakref
from collections.abc import Coroutine, Mapping
from typing import Any, TypeVar

from groundplan.client.dispatcher import InProcessDispatcher
from groundplan.client.transport import encode_fields
from groundplan.config.settings import Settings

T = TypeVar("T")


class _ServiceThread:
    """An event loop thread and its dispatcher. The thread stops when this object is garbage-collected."""

    def __init__(self, dispatcher: InProcessDispatcher) -> None:
        self.pid = os.getpid()
        self.loop = loop = asyncio.new_event_loop()
        self.dispatcher = dispatcher
        self.stop_loop = weakref.finalize(self, loop.call_soon_threadsafe, loop.stop)
        threading.Thread(target=_run_event_loop, args=[loop], name="groundplan", daemon=True).start()


def _run_event_loop(loop: asyncio.AbstractEventLoop) -> None:
    # On exit, the runner cancels pending tasks.
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop().run_forever()


class InProcessTransport:
    """A `Transport` to a service in a background thread. If `blocking` is true, calls never suspend."""

    def __init__(self, settings: Settings, timeout: float | None, *, blocking: bool) -> None:
        self._settings, self._timeout, self._blocking = settings, timeout, blocking
        self._lock = threading.Lock()
        self._service_thread: _ServiceThread | None = None

    async def send_request(self, endpoint: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Send `fields` to `endpoint`, starting the service thread if needed, and return the
        response fields.
        """
        with self._lock:
            # A forked process inherits no threads.
            if not self._service_thread or self._service_thread.pid != os.getpid():
                self._service_thread = _ServiceThread(InProcessDispatcher(self._settings, self._timeout))
            service_thread = self._service_thread
        return await self._run_coroutine(
            service_thread, service_thread.dispatcher.dispatch_request(endpoint, encode_fields(fields))
        )

    async def close(self) -> None:
        """Close the service and stop its thread."""
        with self._lock:
            service_thread, self._service_thread = self._service_thread, None
        if service_thread and service_thread.pid == os.getpid():
            await self._run_coroutine(service_thread, service_thread.dispatcher.aclose())
            service_thread.stop_loop()

    async def _run_coroutine(self, service_thread: _ServiceThread, coroutine: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(coroutine, service_thread.loop)
        try:
            return future.result() if self._blocking else await asyncio.wrap_future(future)
        finally:
            future.cancel()
