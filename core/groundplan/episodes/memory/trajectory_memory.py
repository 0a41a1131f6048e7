"""Stores each tenant's successful trajectories and retrieves actions from them."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from cachetools import LRUCache, TTLCache

from groundplan.episodes.graphs.action_transfer import DecisionPoint
from groundplan.episodes.graphs.scene import (
    MAX_GRAPH_FACTS,
    SceneGraph,
    build_scene_graph,
    select_relevant_facts,
)
from groundplan.episodes.memory.embedders import Embedder
from groundplan.episodes.memory.store import PartitionKey, Trajectory, TrajectoryStore
from groundplan.episodes.memory.trajectory_index import EmbeddedTrajectory, TrajectoryIndex
from groundplan.episodes.policy import PolicyInput
from groundplan.errors import Unavailable
from groundplan.logic.atoms import Fact
from groundplan.runtime.context import Context

TrajectorySteps = Sequence[tuple[Sequence[Fact], str]]

_MAX_STEPS = 200
_INDEX_CACHE_SIZE = 32
_TIMEOUT_S = 10.0
_WARNING_INTERVAL_S = 60
_log = logging.getLogger(__name__)


class _CachedIndex(NamedTuple):
    encoder: str
    trajectories: dict[str, EmbeddedTrajectory | None]
    """Keyed by digest. None marks an unreadable trajectory."""
    trajectory_index: TrajectoryIndex


class TrajectoryMemory:
    """Nearest-neighbour retrieval over `store`, for states within the squared distance `threshold`.

    Storage and embedding errors are logged, and never fail a step.
    """

    def __init__(self, store: TrajectoryStore, embedder: Embedder, threshold: float) -> None:
        self._store = store
        self._embedder = embedder
        self._threshold = threshold
        self._index_cache: LRUCache[PartitionKey, _CachedIndex] = LRUCache(_INDEX_CACHE_SIZE)
        self._load_tasks: dict[PartitionKey, asyncio.Task[None]] = {}
        self._recent_warnings: TTLCache[str, bool] = TTLCache(64, _WARNING_INTERVAL_S)
        with self._log_and_suppress_errors():
            store.check_writable()

    async def store_trajectory(
        self, tenant: str, world: str, goal_text: str, steps: TrajectorySteps, context: Context
    ) -> bool:
        """Store `steps` for `tenant` and `world`, with cycles removed, and return whether that succeeded.

        Each step is (facts, successful action).
        """

        def write_trajectory() -> None:
            if acyclic_steps := _remove_cycles(steps, goal_text):
                self._store.add_trajectory(PartitionKey(tenant, world), Trajectory(goal_text, acyclic_steps))

        with self._log_and_suppress_errors():
            async with _create_timeout(context):
                await asyncio.to_thread(write_trajectory)
            return True
        return False

    async def retrieve_actions(self, policy_input: PolicyInput, context: Context) -> Sequence[str]:
        """Return the actions that followed the nearest stored state, or an empty list if none is in range."""
        with self._log_and_suppress_errors():
            async with _create_timeout(context):
                return await self._search_index(
                    PartitionKey(policy_input.tenant, policy_input.world), policy_input
                )
        return []

    async def aclose(self) -> None:
        """Cancel pending index loads and close the embedder."""
        for task in (tasks := list(self._load_tasks.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._embedder.aclose()

    async def _search_index(self, partition: PartitionKey, policy_input: PolicyInput) -> Sequence[str]:
        def prepare_query() -> tuple[list[str], DecisionPoint]:
            graph = build_scene_graph(policy_input.belief.facts, policy_input.belief.goal_text)
            return self._store.list_digests(partition), DecisionPoint(
                graph, policy_input.observation.valid_actions
            )

        digests, decision_point = await asyncio.to_thread(prepare_query)
        if not digests or not decision_point.graph.objects:
            return []
        encoder, (vector,) = await self._embedder.embed_graphs([decision_point.graph])
        cached = self._index_cache.get(partition)
        if not cached or cached.encoder != encoder or list(cached.trajectories) != digests:
            if partition not in self._load_tasks:
                self._load_tasks[partition] = asyncio.create_task(
                    self._load_index(partition, digests, encoder)
                )
            # If this step times out, the load continues for later steps.
            await asyncio.shield(self._load_tasks[partition])
            if not (cached := self._index_cache.get(partition)) or cached.encoder != encoder:
                return []
        result = await asyncio.to_thread(cached.trajectory_index.find_nearest, vector, decision_point)
        return result.actions if result and result.distance <= self._threshold else []

    async def _load_index(self, partition: PartitionKey, digests: Sequence[str], encoder: str) -> None:
        """Rebuild the index of `partition`, embedding only trajectories that `encoder` has not yet
        embedded.
        """
        previous = self._index_cache.get(partition)
        reusable = previous.trajectories if previous and previous.encoder == encoder else {}
        try:
            with self._log_and_suppress_errors():
                trajectories = {
                    key: reusable[key]
                    if key in reusable
                    else await self._embed_trajectory(partition, key, encoder)
                    for key in digests
                }
                trajectory_index = await asyncio.to_thread(
                    TrajectoryIndex, filter(None, trajectories.values())
                )
                self._index_cache[partition] = _CachedIndex(encoder, trajectories, trajectory_index)
        finally:
            del self._load_tasks[partition]

    async def _embed_trajectory(
        self, partition: PartitionKey, key: str, encoder: str
    ) -> EmbeddedTrajectory | None:
        def read_step_graphs() -> list[tuple[SceneGraph, str]]:
            stored = self._store.read_trajectory(partition, key)
            return (
                [(build_scene_graph(facts, stored.goal_text), action) for facts, action in stored.steps]
                if stored
                else []
            )

        try:
            steps = await asyncio.to_thread(read_step_graphs)
        except ValueError as error:
            _log.warning("%s", error)
            return None
        if not steps:
            return None
        graphs, actions = zip(*steps, strict=True)
        embedded = await self._embedder.embed_graphs(graphs)
        if embedded.encoder != encoder:
            raise Unavailable(f"the graph encoder changed from {encoder!r} to {embedded.encoder!r}")
        return EmbeddedTrajectory(graphs, embedded.vectors, actions)

    @contextmanager
    def _log_and_suppress_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            is_expected = isinstance(error, Unavailable | TimeoutError)
            if (cause := str(error) or "timed out") not in self._recent_warnings:
                self._recent_warnings[cause] = True
                _log.warning("Continuing without the memory bank: %s", cause, exc_info=not is_expected)


def _create_timeout(context: Context) -> asyncio.Timeout:
    """Return a timeout of at most a quarter of the remaining time, which leaves the rest to the model."""
    return asyncio.timeout(min(_TIMEOUT_S, context.deadline.remaining_s / 4))


def _remove_cycles(steps: TrajectorySteps, goal_text: str) -> TrajectorySteps:
    """Return `steps` without cycles: from each state, follow the action of its last visit."""
    states = [frozenset(facts) for facts, _ in steps]
    last_visit = {state: index for index, state in enumerate(states)}
    acyclic_steps, index = [], 0
    while index < len(steps):
        facts, action = steps[index := last_visit[states[index]]]
        facts = select_relevant_facts(facts, goal_text, MAX_GRAPH_FACTS)
        if any(fact.args for fact in facts):
            acyclic_steps.append((facts, action))
        index += 1
    return acyclic_steps[-_MAX_STEPS:]
