"""Goals, subgoals, plans and transition models for robots, each with a verdict."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "AsyncClient",
    "AsyncEpisode",
    "Client",
    "Episode",
    "GroundplanError",
    "PlanReward",
    "UploadedScene",
]

if TYPE_CHECKING:
    from groundplan.client import AsyncClient, AsyncEpisode, Client, Episode, UploadedScene
    from groundplan.client.plan_reward import PlanReward
    from groundplan.errors import GroundplanError
else:
    # Importing any submodule executes this file, so the public names are imported lazily.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = {"GroundplanError": ".errors", "PlanReward": ".client.plan_reward"}.get(name, ".client")
        return getattr(import_module(module, __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
