"""The Python client. With a URL it calls a server; without one it runs the service in this process."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, Unpack

from groundplan.client.endpoints import EndpointMethods
from groundplan.client.episodes import AsyncEpisode, Episode
from groundplan.client.options import EpisodeOptions
from groundplan.client.scenes import UploadedScene, build_scene_fields
from groundplan.client.sync_adapter import SyncMarker
from groundplan.errors import create_field_error
from groundplan.runtime.concurrency import run_sync

if TYPE_CHECKING:
    from groundplan.client.http_transport import HttpxTransport

__all__ = ["AsyncClient", "AsyncEpisode", "Client", "Episode", "UploadedScene"]


def _build_episode_fields(
    world: str, goal: Any, policy: str | None, options: EpisodeOptions
) -> dict[str, Any]:
    scene = options.get("scene")
    fields = {"world": world, "goal": goal, "policy": policy, **options, "scene": None}
    return fields | ({} if scene is None else build_scene_fields(scene, world))


class _BaseClient(EndpointMethods):
    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float | None = 330,
        retries: int = 2,
        transport: "HttpxTransport | None" = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """Create a client for the server at `url`, or for an in-process service.

        Args:
            url: The server's base URL, such as `http://127.0.0.1:8000`. If None, the service runs in process.
            api_key: Defaults to the environment variable `GROUNDPLAN_API_KEY`.
            timeout: Maximum seconds per call, including retries. None disables the timeout.
            retries: Maximum retries after a connection error, a rate limit or an overload.
            transport: An httpx transport, for certificates, proxies or tests.
            settings: In process only: the options of `groundplan serve`, such as `{"offline": True}`.
        """
        blocking = isinstance(self, SyncMarker)
        if timeout is not None and not timeout > 0:
            raise create_field_error(
                "timeout", f"expected a positive number of seconds or None, got {timeout}"
            )
        if url is not None:
            if settings:
                raise create_field_error(
                    "settings", "applies only to an in-process service; omit `url` or `settings`"
                )
            from groundplan.client.http_transport import HttpTransport

            key = os.environ.get("GROUNDPLAN_API_KEY") if api_key is None else api_key
            self._transport = HttpTransport(url, key, timeout, retries, transport, blocking=blocking)
        elif transport:
            raise create_field_error("url", "required when `transport` is given")
        else:
            from groundplan.client.in_process import InProcessTransport
            from groundplan.config.settings import Settings

            self._transport = InProcessTransport(
                Settings.from_options(**settings or {}), timeout, blocking=blocking
            )


class Client(_BaseClient, SyncMarker):
    """Synchronous, thread-safe client. Each call returns its response or raises a `GroundplanError`."""

    def episode(
        self, world: str, goal: Any = None, *, policy: str | None = None, **options: Unpack[EpisodeOptions]
    ) -> Episode:
        """Return a new closed-loop episode in `world`, which is created on first use.

        `goal` is text, a list of facts or the simulator's goal object. `policy` defaults to the service's
        default policy.
        """
        return Episode(self._send_request, _build_episode_fields(world, goal, policy, options))

    def resume(self, episode_id: str) -> Episode:
        """Return the existing episode `episode_id`, positioned at its next step."""
        return Episode(self._send_request, {"id": episode_id, "limit": 0})

    def close(self) -> None:
        """Close the connections, or stop the in-process service."""
        run_sync(self._transport.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncClient(_BaseClient):
    """Asynchronous version of `Client`. Cancelling a call cancels its computation."""

    def episode(
        self, world: str, goal: Any = None, *, policy: str | None = None, **options: Unpack[EpisodeOptions]
    ) -> AsyncEpisode:
        """Return a new closed-loop episode in `world`. The arguments are as for `Client.episode`."""
        return AsyncEpisode(self._send_request, _build_episode_fields(world, goal, policy, options))

    def resume(self, episode_id: str) -> AsyncEpisode:
        """Return the existing episode `episode_id`, positioned at its next step."""
        return AsyncEpisode(self._send_request, {"id": episode_id, "limit": 0})

    async def aclose(self) -> None:
        """Close the connections, or stop the in-process service."""
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
