"""Keyword arguments of the client methods, for type checkers. The service validates them at runtime."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from groundplan.client.scenes import SceneContent, StringOrStrings

if TYPE_CHECKING:
    from groundplan.api.cost_programs import CostProgram, SolverName


class CommonOptions(TypedDict, total=False):
    """Keyword arguments that every planning method accepts."""

    world: str | None
    """By default, inferred from the scene."""
    deadline_s: float | None
    domain: str | Path | None


class ConstraintOptions(CommonOptions, total=False):
    """Required actions, objects and facts to avoid, and the robot's skills."""

    must_do: StringOrStrings | None
    avoid: StringOrStrings | None
    skills: StringOrStrings | None


class EpisodeOptions(TypedDict, total=False):
    """Keyword arguments of `episode`: the initial scene, and a PDDL domain and problem."""

    scene: SceneContent | None
    domain: str | Path | None
    problem: str | Path | None


# The following keys apply to requests with a `domain`.
class GoalsOptions(CommonOptions, total=False):
    """Keyword arguments of `goals`."""

    example: Mapping[str, str] | None


class TransitionsOptions(CommonOptions, total=False):
    """Keyword arguments of `transitions`."""

    types: Mapping[str, str | list[str]] | None
    objects: Mapping[str, str] | None


class SearchOptions(ConstraintOptions, total=False):
    """Constraints, whether to return the first or the best plan, and an export format."""

    search: Literal["first", "best"] | None
    export: str | None
    """`behaviortree`, or another export format of the world."""


class VerifyOptions(ConstraintOptions, total=False):
    """Keyword arguments of `verify`."""

    ordered_goals: Sequence[Sequence[str]] | None
    """Lists of facts. The plan must achieve each list in some state, in the order given."""
    problem: str | Path | None


class SolveOptions(SearchOptions, VerifyOptions):
    """Keyword arguments of `subgoals` and `actions`."""


class PlanOptions(SearchOptions, GoalsOptions):
    """Keyword arguments of `plan`."""


class TrajectoryOptions(TypedDict, total=False):
    """Keyword arguments of `trajectories`."""

    plan: StringOrStrings | Path | None
    goals: StringOrStrings | None
    ordered_goals: Sequence[Sequence[str]] | None
    avoid: StringOrStrings | None
    cost_program: "CostProgram | Mapping[str, Any] | Path | None"
    goal_constraints: Sequence[Mapping[str, str]] | None
    path_constraints: Sequence[Mapping[str, str]] | None
    solver: "SolverName | None"
    solver_seed: int | None
    include_steps: bool | None
    deadline_s: float | None
