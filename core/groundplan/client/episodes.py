"""Client-side episode handles. They track the step number, so that every call is safe to retry."""

from collections.abc import Awaitable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Protocol, Self, TypeVar

from pydantic import BaseModel

from groundplan.client.frames import ImageInput, encode_frames
from groundplan.client.scenes import StringOrStrings, to_list
from groundplan.client.sync_adapter import SyncMarker, client_method
from groundplan.episodes import api
from groundplan.errors import Conflict, UnknownEpisode
from groundplan.runtime.concurrency import run_sync

R = TypeVar("R", bound=BaseModel)


class _RequestSender(Protocol):
    def __call__(self, response_type: type[R], endpoint: str, fields: Mapping[str, Any]) -> Awaitable[R]: ...


class _BaseEpisode:
    def __init__(self, send_request: _RequestSender, initial_fields: Mapping[str, Any]) -> None:
        self._send_request, self._initial_fields = send_request, initial_fields
        self._has_ended = False
        self.id: str | None = None
        """Assigned on entering the `with` block, or at the first call."""
        self.steps = 0
        self.last: api.StepResponse | None = None
        """The full response of the last step."""

    @property
    def done(self) -> bool:
        """Whether the goal held in the last observation."""
        return bool(self.last and self.last.done)

    @client_method
    async def step(
        self,
        observation: str | Iterable[str] | Mapping[str, Any] | None = None,
        valid_actions: StringOrStrings = (),
        *,
        scene_changes: Mapping[str, Any] | list[Mapping[str, Any]] | None = None,
        goal: Any = None,
        failed: bool = False,
        feasibility: Mapping[str, float] | None = None,
        frames: ImageInput | Iterable[ImageInput] = (),
        deadline_s: float | None = None,
    ) -> str | None:
        """Send `observation` and return the next action, which is None only if `done` is true.

        A call that raises an error does not advance the step number, and can be repeated.

        Args:
            observation: The simulator's text, a list of facts, or a scene.
            valid_actions: The actions that the simulator accepts now.
            scene_changes: With a PDDL domain, in place of `observation`: all changes since the last step.
            goal: A goal that replaces the episode's goal from this step on.
            failed: Whether the previous action failed.
            feasibility: The success probability of each action, for SayCan.
            frames: Camera images, for policies that use a vision model.
            deadline_s: The service's time limit in seconds.
        """
        fields = {
            "step": self.steps,
            "observation": observation
            if isinstance(observation, str | Mapping | None)
            else list(observation),
            "scene_changes": scene_changes,
            "goal": goal,
            "valid_actions": to_list(valid_actions),
            "failed": failed,
            "feasibility": feasibility,
            "frames": encode_frames(frames) or None,
            "deadline_s": deadline_s,
        }
        self.last = await self._send_episode_request(api.StepResponse, "step", **fields)
        self.steps = self.last.step + 1
        return self.last.action

    @client_method
    async def end(self, success: bool | None = None) -> api.Summary:
        """End the episode and return its summary. If `success` is None, it is inferred from `done`.

        A successful episode is stored for the policies that use memory. If that fails, the summary has
        `memory_pending`, and calling `end` again retries it.
        """
        return await self._end_episode(success)

    @client_method
    async def history(self) -> api.History:
        """Return the episode's summary and all of its steps."""
        history = await self._send_episode_request(api.History, "history", start=0)
        while len(history.steps) < history.next_step:
            page = await self._send_episode_request(api.History, "history", start=len(history.steps))
            if not page.steps:
                raise Conflict(
                    f"the stored episode lacks step {len(history.steps)} of {history.next_step}",
                    reason="damaged",
                )
            history.steps += page.steps
        return history

    @client_method
    async def delete(self) -> None:
        """Delete the episode from the service. Does nothing if it is already deleted."""
        with suppress(UnknownEpisode):  # The response to an earlier attempt may have been lost.
            await self._send_episode_request(_EmptyResponse, "delete")
        self._has_ended = True

    async def _ensure_started(self) -> Self:
        if not self.id:
            is_resuming = "id" in self._initial_fields
            summary = await self._send_request(
                api.Summary, f"episode/{'history' if is_resuming else 'begin'}", self._initial_fields
            )
            self.id, self.steps, self._has_ended = summary.id, summary.next_step, summary.status != "running"
        return self

    async def _end_episode(self, success: bool | None) -> api.Summary:
        summary = await self._send_episode_request(api.Summary, "end", success=success)
        self._has_ended = True
        return summary

    async def _exit_context(self, error: object) -> None:
        """End the episode, unless `error` is set: it then keeps running, so that it can be resumed."""
        if error is None and not self._has_ended:
            await self._end_episode(None)

    async def _send_episode_request(self, response_type: type[R], name: str, /, **fields: Any) -> R:
        await self._ensure_started()
        return await self._send_request(response_type, f"episode/{name}", {"id": self.id} | fields)


class _EmptyResponse(BaseModel):
    pass


class Episode(_BaseEpisode, SyncMarker):
    """An episode returned by `Client.episode`. Leaving its `with` block without an error ends it."""

    def __enter__(self) -> Self:
        return run_sync(self._ensure_started())

    def __exit__(self, error: object, *_: object) -> None:
        run_sync(self._exit_context(error))


class AsyncEpisode(_BaseEpisode):
    """Asynchronous version of `Episode`."""

    async def __aenter__(self) -> Self:
        return await self._ensure_started()

    async def __aexit__(self, error: object, *_: object) -> None:
        await self._exit_context(error)
