"""Runs episodes statelessly, so that any runner on the same store can execute an episode's next step."""

from collections.abc import Callable, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from groundplan.config.episodes import PLANNER, EpisodesConfig
from groundplan.episodes import api
from groundplan.episodes.belief import BELIEF_VERSION, Belief
from groundplan.episodes.policy import Policy
from groundplan.episodes.records import EpisodeState, StepRecord, collect_successful_steps
from groundplan.episodes.repository import EpisodeRepository, LoadedEpisode
from groundplan.episodes.step_execution import execute_step, hash_step_request
from groundplan.errors import (
    Conflict,
    Unavailable,
    attribute_errors_to_field,
    create_field_error,
    format_unknown_name,
)
from groundplan.io.incremental import decode_json
from groundplan.logic.atoms import Fact
from groundplan.pipeline.task_builder import require_field
from groundplan.runtime.context import Context
from groundplan.runtime.offloading import record_input_size, run_offloaded
from groundplan.storage.episode_store import EpisodeKey, EpisodeStore
from groundplan.worlds.episode_goal import to_goal_object
from groundplan.worlds.protocol import FactFormatter, Planner, SceneParser, World
from groundplan.worlds.registry import WORLDS

if TYPE_CHECKING:
    from groundplan.episodes.memory import TrajectoryMemory

_STATUS_BY_SUCCESS: dict[bool | None, api.EpisodeStatus] = {True: "succeeded", False: "failed", None: "ended"}
_NO_BELIEF = msgspec.Raw(b"null")
_MAX_PAGE_CHARS = 1_000_000
_MAX_MEMORY_STEPS = 500


class EpisodeRunner:
    """Implements the episode endpoints on top of an `EpisodeStore`."""

    def __init__(
        self,
        config: EpisodesConfig,
        policies: Mapping[str, Policy],
        store: EpisodeStore,
        memory: "TrajectoryMemory | None",
        create_context: Callable[[float | None], Context],
        get_world: Callable[[str], World[Any, Any]],
    ) -> None:
        """`create_context` returns the `Context` for a `deadline_s`, and `get_world` the world of a name."""
        self._get_world, self._max_tries = get_world, config.max_tries
        self._policies, self._memory, self._create_context = policies, memory, create_context
        self._repository = EpisodeRepository(store, config.keep)
        self.run_cleanup_loop = self._repository.run_cleanup_loop
        kinds: dict[str, str] = {name: policy.kind for name, policy in config.policies.items()}
        self.available_policies = api.Offer(
            default=config.policy, policies={PLANNER: PLANNER} | kinds, worlds=list(WORLDS)
        )

    async def begin_episode(self, tenant: str, request: api.BeginRequest) -> api.Summary:
        """Create an episode for `tenant` from `request`, and return its summary."""
        world, context = self._get_world(request.world), self._create_context(request.deadline_s)
        policy = self._resolve_policy_name(request, world)
        record_input_size(len(request.scene) if isinstance(request.scene, msgspec.Raw) else 0)
        goal = await run_offloaded(_build_goal, request, world)
        belief = await context.worker_pool.run_job(Belief.from_goal, world, goal, deadline=context.deadline)
        encoded = msgspec.Raw(await run_offloaded(belief.encode))
        state = EpisodeState(world.name, policy, belief.goal_text, encoded, belief_version=BELIEF_VERSION)
        return _build_summary(await self._repository.create_episode(tenant, state), state)

    async def step_episode(self, key: EpisodeKey, request: api.StepRequest) -> api.StepResponse:
        """Execute step `request.step` of the episode `key`. A repeated request returns the stored response.

        Raises `Conflict` if the episode has ended, the step number is skipped, or a repeated step has
        different content.
        """
        context = self._create_context(request.deadline_s)
        while not (episode := await self._repository.read_episode(key, request.step, 1)).steps:
            state, record = await execute_step(
                episode.state,
                self._get_policy_for_step(episode.state, request.step),
                self._get_episode_world(episode.state),
                self._max_tries,
                key.tenant,
                request,
                context,
            )
            # A request that loses a race for this step loops, and returns the winner's response.
            if await self._repository.write_episode(episode, state, record):
                return api.StepResponse.model_validate(record.response)
        if episode.steps[0].digest != await run_offloaded(hash_step_request, request):
            raise _create_step_conflict(
                f"{request.step} was already executed with different content", episode.state, "step_differs"
            )
        return api.StepResponse.model_validate(episode.steps[0].response)

    async def end_episode(self, key: EpisodeKey, request: api.EndRequest) -> api.Summary:
        """End the episode `key` and return its summary. A successful episode is added to the trajectory
        memory.

        Raises `Conflict` if it has already ended with a status that contradicts `request.success`.
        """
        while (state := (episode := await self._repository.read_episode(key)).state).status == "running":
            status = _STATUS_BY_SUCCESS[
                (state.is_done or None) if request.success is None else request.success
            ]
            is_write_pending = status == "succeeded" and self._memory is not None
            final_state = replace(
                state,
                status=status,
                belief=_NO_BELIEF,
                policy_state=None,
                is_memory_write_pending=is_write_pending,
            )
            await self._repository.write_episode(episode, final_state)
        if request.success is not None and state.status != _STATUS_BY_SUCCESS[request.success]:
            raise Conflict(f"the episode has already ended with status={state.status}", reason="ended")
        if state.is_memory_write_pending:
            state = await self._write_to_memory(episode, self._create_context(request.deadline_s))
        return _build_summary(key, state)

    async def get_history(
        self, key: EpisodeKey, start: int = 0, limit: int = api.MAX_PAGE_SIZE
    ) -> api.History:
        """Return the summary of the episode `key` and up to `limit` steps from index `start`."""
        api.check_page_bounds(start, limit)
        state, steps, remaining_chars = (await self._repository.read_episode(key)).state, [], _MAX_PAGE_CHARS
        formatter = (
            self._get_world(state.world).get_capability(FactFormatter) if state.world in WORLDS else None
        )
        async with aclosing(
            self._repository.iter_records(key, range(state.step_count)[start : start + limit])
        ) as records:
            async for record in records:
                steps.append(step := _build_past_step(record, formatter.format_fact if formatter else str))
                if (
                    remaining_chars := remaining_chars
                    - sum(map(len, (step.observation, *step.added, *step.removed)))
                ) <= 0:
                    break
        return api.History(**_build_summary(key, state).model_dump(exclude_unset=True), steps=steps)

    async def delete_episode(self, key: EpisodeKey) -> None:
        """Delete the episode `key`. Raises `UnknownEpisode` if it does not exist."""
        await self._repository.delete_episode(key)

    async def _write_to_memory(self, episode: LoadedEpisode, context: Context) -> EpisodeState:
        """Store the episode's successful steps, and return its new state.

        Idempotent: after a failure the write stays pending, and ending the episode again retries it.
        """
        key, state = episode.key, episode.state
        if self._memory:
            records = self._repository.iter_records(key, range(state.step_count))
            steps = await collect_successful_steps(records, state.step_count - _MAX_MEMORY_STEPS)
            if await self._memory.store_trajectory(key.tenant, state.world, state.goal_text, steps, context):
                state = replace(state, is_memory_write_pending=False)
                await self._repository.write_episode(episode, state)
        return state

    def _resolve_policy_name(self, request: api.BeginRequest, world: World[Any, Any]) -> str:
        name, model_policies = (
            request.policy or self.available_policies.default,
            sorted(self._policies.keys() - {PLANNER}),
        )
        hint = "" if model_policies else "; model policies require --model-url or `episodes.policies`"
        if name not in self._policies:
            raise create_field_error("policy", format_unknown_name("policy", name, self._policies) + hint)
        if name == PLANNER and not world.get_capability(Planner):
            suggestion = hint or f"; choose from {', '.join(model_policies)}"
            raise create_field_error(
                "policy", f"the planner requires a transition model, and `{world.name}` has none{suggestion}"
            )
        return name

    def _get_episode_world(self, state: EpisodeState) -> World[Any, Any]:
        if state.world not in WORLDS:  # Possible while a plugin is rolled out.
            raise Unavailable(f"the episode's world {state.world!r} is not installed on this server")
        return self._get_world(state.world)

    def _get_policy_for_step(self, state: EpisodeState, step: int) -> Policy:
        """Return the episode's policy. Raises an error if the episode cannot execute `step` now."""
        if state.status != "running":
            raise Conflict(f"the episode has ended with status={state.status}", reason="ended")
        if step != state.step_count:
            raise _create_step_conflict(f"{step} is out of sequence", state, "step_skipped")
        self._repository.check_step_limit(state)
        if state.policy not in self._policies:  # Possible during a config rollout.
            raise Unavailable(f"the episode's policy {state.policy!r} is not in this server's config")
        return self._policies[state.policy]


def _build_goal(request: api.BeginRequest, world: World[Any, Any]) -> Any:
    """Return the `goal` of `request`, with its `scene`, `domain` and `problem` as entries if it has any."""
    fields = {
        name: value
        for name in ("scene", "domain", "problem")
        if (value := getattr(request, name)) is not None
    }
    for name in fields.keys() - world.goal_fields:
        raise create_field_error(name, f"not supported in the {world.name} world")
    if not fields:
        return require_field("goal", request.goal)
    scene = fields.get("scene")
    # A scene parser decodes a JSON object directly, which is several times faster.
    if isinstance(scene, msgspec.Raw) and not (
        isinstance(world, SceneParser) and bytes(memoryview(scene)[:1]) == b"{"
    ):
        with attribute_errors_to_field("scene"):
            fields["scene"] = _decode_scene(scene)
    goal = to_goal_object(request.goal)
    for name in fields.keys() & goal.keys():
        raise create_field_error(name, "give it either here or in `goal`, not in both")
    return goal | fields


def _decode_scene(scene: msgspec.Raw) -> Any:
    try:
        return decode_json(scene)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"invalid JSON: {error}") from None


def _build_summary(key: EpisodeKey, state: EpisodeState) -> api.Summary:
    summary = api.Summary(
        id=key.id,
        world=state.world,
        goal=state.goal_text,
        policy=state.policy,
        status=state.status,
        next_step=state.step_count,
    )
    return summary.model_copy(update={"memory_pending": True}) if state.is_memory_write_pending else summary


def _build_past_step(record: StepRecord, format_fact: Callable[[Fact], str]) -> api.PastStep:
    added, removed = (list(map(format_fact, facts)) for facts in (record.added, record.removed))
    fields = {"observation": record.observation, "failed": record.failed, "added": added, "removed": removed}
    return api.PastStep.model_validate(record.response | fields)


def _create_step_conflict(cause: str, state: EpisodeState, reason: str) -> Conflict:
    return Conflict(
        f"step: {cause}; expected step={state.step_count}",
        field="step",
        reason=reason,
        next_step=state.step_count,
    )
