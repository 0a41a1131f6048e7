"""Trajectory memory: stores successful episodes and retrieves their actions by state similarity."""

from groundplan.config.episodes import EpisodesConfig
from groundplan.config.schema import Config
from groundplan.config.settings import Settings
from groundplan.episodes.memory.embedders import Embedder, HashEmbedder, HostedEmbedder
from groundplan.episodes.memory.store import TrajectoryStore
from groundplan.episodes.memory.trajectory_memory import TrajectoryMemory
from groundplan.errors import create_field_error, format_unknown_name
from groundplan.io.data_directory import get_data_directory
from groundplan.language.encoder import SentenceEncoder
from groundplan.pipeline.routing import resolve_remote_models

__all__ = ["TrajectoryMemory", "create_trajectory_store", "open_trajectory_memory"]


def open_trajectory_memory(
    config: Config, settings: Settings, encoder: SentenceEncoder | None
) -> TrajectoryMemory | None:
    """Return the trajectory memory that `config` specifies, or None if no policy enables `memory`."""
    if not (store := create_trajectory_store(config.episodes)):
        return None
    return TrajectoryMemory(
        store, _create_embedder(config, settings, encoder), config.episodes.memory.threshold
    )


def create_trajectory_store(episodes: EpisodesConfig) -> TrajectoryStore | None:
    """Return the store that `episodes.memory` specifies, or None if no policy enables `memory`."""
    if not episodes.is_memory_used:
        return None
    memory_config = episodes.memory
    directory = memory_config.folder or get_data_directory()
    return TrajectoryStore(directory.expanduser().absolute() / "memory.sqlite", memory_config.trajectories)


def _create_embedder(config: Config, settings: Settings, encoder: SentenceEncoder | None) -> Embedder:
    if not (name := config.episodes.memory.encoder):
        return HashEmbedder()
    graph_model_names = [model.name for model in config.hosted if model.engine == "graph"]
    if name not in graph_model_names:
        raise create_field_error(
            "episodes.memory.encoder",
            format_unknown_name("hosted model with `engine: graph`", name, graph_model_names),
        )
    return HostedEmbedder(resolve_remote_models(config, settings.hosted_url)[name], encoder)
