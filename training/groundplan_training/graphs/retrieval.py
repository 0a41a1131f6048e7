"""Measures how often an embedding retrieves a useful action, with the search and action transfer of the
trajectory memory.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from groundplan.episodes.graphs.batch import build_batch
from groundplan.episodes.graphs.hash_embedding import compute_scene_embedding
from groundplan.episodes.memory.demonstrations import record_demonstration
from groundplan.episodes.memory.trajectory_index import EmbeddedTrajectory, RetrievalResult, TrajectoryIndex
from groundplan.io.disk_cache import compute_digest
from groundplan.language.encoder import SentenceEncoder, Vectors
from groundplan_services.graph_encoder.network import GraphEncoder
from groundplan_training.common.journal import Journal
from groundplan_training.graphs.episodes import DemonstrationState, Episode, compute_task_id

Embedding = Callable[[Sequence[DemonstrationState]], Vectors]


class RetrievalQuery(NamedTuple):
    """One step of an episode, used as a retrieval query."""

    episode: Episode
    step: int

    @property
    def state(self) -> DemonstrationState:
        """The state at `step`."""
        return self.episode.states[self.step]

    def is_planner_action(self, result: RetrievalResult | None) -> bool:
        """Return whether the first action of `result` is the action that the planner took in this state."""
        return bool(result and result.actions[0] == self.state.action)


def build_queries(episodes: Sequence[Episode]) -> list[RetrievalQuery]:
    """Return one query for each state of `episodes`."""
    return [RetrievalQuery(episode, step) for episode in episodes for step in range(len(episode.states))]


def create_graph_embedding(network: GraphEncoder, encoder: SentenceEncoder) -> Embedding:
    """Return a function that embeds the graphs of states with `network` and the text `encoder`."""
    return lambda states: network.embed_batch(build_batch([state.graph for state in states], encoder))


def create_text_embedding(encoder: SentenceEncoder) -> Embedding:
    """Return a function that embeds the observation text of states with `encoder`."""
    return lambda states: encoder.encode([state.observation for state in states])


def embed_hashed_graphs(states: Sequence[DemonstrationState]) -> Vectors:
    """Return the hashed graph features of `states`, which need no model."""
    return np.stack([compute_scene_embedding(state.graph) for state in states])


def retrieve_nearest(
    embed: Embedding, bank: Sequence[Episode], queries: Sequence[RetrievalQuery]
) -> list[RetrievalResult | None]:
    """Return the nearest state in `bank` under `embed` for each of `queries`, with no distance threshold."""
    trajectory_index = TrajectoryIndex(
        EmbeddedTrajectory([state.graph for state in e.states], embed(e.states), e.actions) for e in bank
    )
    states = [query.state for query in queries]
    return [
        trajectory_index.find_nearest(v, state.to_retrieval_context())
        for v, state in zip(embed(states), states, strict=True)
    ]


def is_useful(query: RetrievalQuery, result: RetrievalResult | None, verdicts: Journal[bool]) -> bool:
    """Return whether taking the action of `result` at `query`, then following the planner, solves the task in
    no more steps. `verdicts` caches the outcome.
    """
    if not result or query.is_planner_action(result):
        return bool(result)
    episode, step = query
    action_prefix = [*episode.actions[:step], result.actions[0]]
    if (key := compute_digest([compute_task_id(episode.task), action_prefix])) not in verdicts.entries:
        verdicts.add(
            key,
            bool(record_demonstration(episode.task, action_prefix, len(episode.states))),
        )
    return verdicts.entries[key]


def select_threshold(queries: Sequence[RetrievalQuery], results: Sequence[RetrievalResult | None]) -> float:
    """Return the distance within which the `results` of `queries` that match the planner's action most
    outnumber those that do not.
    """
    pairs = zip(queries, results, strict=True)
    ranked = sorted((result.distance, query.is_planner_action(result)) for query, result in pairs if result)
    if not ranked:
        return 0.1
    cumulative_margin = np.cumsum([1 if is_correct else -1 for _, is_correct in ranked])
    return round(ranked[int(cumulative_margin.argmax())][0] + 0.0005, 3)
