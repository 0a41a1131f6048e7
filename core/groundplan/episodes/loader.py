"""Creates the policies and the trajectory memory that a config specifies."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from groundplan.config.episodes import PLANNER
from groundplan.config.schema import Config
from groundplan.config.settings import Settings
from groundplan.episodes.policies.planner import PlannerPolicy
from groundplan.episodes.policy import Policy
from groundplan.models.chain import Model
from groundplan.pipeline.prompting.template_files import Templates

if TYPE_CHECKING:
    from groundplan.episodes.memory import TrajectoryMemory
    from groundplan.language.encoder import SentenceEncoder


def load_policies(
    config: Config,
    settings: Settings,
    endpoints: Mapping[str, Model],
    encoder: "SentenceEncoder | None",
    templates: Templates,
) -> "tuple[dict[str, Policy], TrajectoryMemory | None]":
    """Return the policies of `config` by name, and the trajectory memory if any policy uses it.

    Model policies are imported lazily, so that a planner-only service starts faster.
    """
    if not config.episodes.policies:
        return {PLANNER: PlannerPolicy()}, None
    from groundplan.episodes.memory import open_trajectory_memory
    from groundplan.episodes.policies.factory import build_policies

    memory = open_trajectory_memory(config, settings, encoder)
    return build_policies(config, endpoints, encoder, templates, memory), memory
