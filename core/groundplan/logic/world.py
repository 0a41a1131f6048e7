"""The per-scene rules that search and validation use. `SceneWorld` derives them for a new world."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.formulas import Formula
from groundplan.logic.goal import Goal, RequiredAction


class PreconditionError(Exception):
    """An action is not applicable.

    Attributes:
        reason: Description of the unsatisfied precondition. It is also model input.
        required_fact: The fact that would satisfy the precondition, or None if there is none.
    """

    def __init__(self, reason: str, required_fact: Fact | None = None) -> None:
        self.reason = reason
        self.required_fact = required_fact


class AffordanceError(PreconditionError):
    """The objects' static properties or the robot's constraints rule out the action in every state."""


class RedundantActionError(PreconditionError):
    """The effect of the action already holds."""


class State(Protocol):
    """A world state that search can test for duplicates."""

    def get_key(self) -> Hashable:
        """Return a hashable key. States with equal keys are equal."""


S = TypeVar("S", bound=State)

Achiever = Sequence[Action | Fact]
"""Actions to apply and facts to achieve, in order. The search satisfies their preconditions."""


class SideEffect(NamedTuple):
    """A fact that a plan made true although no goal requires it."""

    fact: Fact
    restoring_fact: Fact | None
    """The fact that holds once the side effect is reverted; None if reverting is wrong or impossible."""
    is_urgent: bool = False
    """Whether to revert it as early as the plan allows, rather than after the object's last use."""
    dependents: tuple[str, ...] = ()
    """The objects whose first manipulation probably requires `fact`, such as a container's contents."""


class RelevantFacts(NamedTuple):
    """The objects that a task depends on, and the facts about them that affect a plan."""

    objects: Sequence[str]
    facts: Sequence[Fact]


class SearchHeuristic(Protocol[S]):
    """World-specific search guidance for one goal.

    A poor heuristic can miss a plan, but cannot make an invalid plan pass.
    """

    def get_initial_state(self) -> S:
        """Return the initial state, adjusted so that a plan relies on no hidden or random fact."""

    def order_goals(self) -> Sequence[Fact | RequiredAction]:
        """Return the goal's facts and required actions in a promising order.

        Required actions keep their relative order.
        """

    def get_achievers(
        self, state: S, target: Fact | RequiredAction, in_use: Collection[str]
    ) -> Iterable[Achiever]:
        """Return the achievers of `target` in `state`, best first.

        `in_use` names the arguments of pending actions.
        """


class Scene(Protocol[S]):
    """A world's rules applied to one scene. The `parse_` methods raise ValueError for invalid text."""

    @property
    def initial_state(self) -> S:
        """The state before any action."""

    @property
    def robot(self) -> str:
        """The name of the acting agent."""

    @property
    def is_complete(self) -> bool:
        """False for a partial scene, as shown in a benchmark prompt."""

    @property
    def default_goals(self) -> Sequence[str]:
        """The goals that the scene itself defines. They apply when a request has none."""

    def parse_verb(self, text: str) -> str:
        """Return the canonical spelling of the verb `text`."""

    def parse_action(self, text: str) -> Action:
        """Return the action that `text` denotes, with its objects resolved in this scene."""

    def parse_fact(self, text: str) -> Fact:
        """Return the fact that `text` denotes, with its objects resolved in this scene."""

    def parse_goal(self, text: str) -> Sequence[Fact | Formula]:
        """Return the facts and formulas that `text`, one entry of `goals`, requires."""

    def parse_avoid_entry(self, text: str) -> str | Fact:
        """Parse `text`, one entry of `avoid`, to an object not to manipulate or a fact that must
        never hold.
        """

    def apply_action(self, state: S, action: Action) -> S:
        """Return the successor of `state` under `action`, or raise PreconditionError.

        `state` is not modified.
        """

    def is_possibly_redundant(self, state: S, action: Action) -> bool:
        """Return whether the effect of `action` may already hold, unobserved, in `state`.

        Such an action does not satisfy a required action.
        """

    def evaluate_fact(self, state: S, fact: Fact) -> bool:
        """Return whether `fact` holds in `state`."""

    def get_manipulated_objects(self, action: Action) -> Sequence[str]:
        """Return the objects that `action` manipulates, excluding those that it only approaches or
        looks at.
        """

    def get_primary_effect(self, before: S, action: Action) -> Fact | None:
        """Return the fact that `action` is meant to achieve in the state `before`, or None if no single fact
        describes it.
        """

    def diff_states(self, before: S, after: S) -> tuple[list[Fact], list[Fact]]:
        """Return the facts added and the facts removed between the states `before` and `after`."""

    def get_side_effects(self, state: S, goal_facts: Collection[Fact]) -> list[SideEffect]:
        """Return the changes in `state` that `goal_facts` do not require, in the best order for reverting
        them.
        """

    def find_mutex(self, facts: Sequence[Fact]) -> Sequence[Fact]:
        """Return a mutually exclusive subset of `facts`, or an empty sequence if none is found."""

    def get_assumptions(self, plan: Sequence[Action], end: S, goals: Sequence[Fact]) -> list[str]:
        """Return what the valid `plan` assumes in order to achieve `goals` in the state `end`.

        The list is empty for a complete scene.
        """

    def create_heuristic(self, goal: Goal) -> SearchHeuristic[S]:
        """Return the search heuristic for `goal`."""


@runtime_checkable
class SkillSetProvider(Protocol):
    """A scene whose world has named sets of verbs, which `skills` accepts in place of single verbs."""

    @property
    def skill_sets(self) -> Mapping[str, Collection[str]]:
        """The canonical verbs of each set, by lower-case name."""


@runtime_checkable
class RoutingScene(Protocol):
    """A scene in which one action can pass through intermediate states, such as the rooms on a route."""

    def bind_avoided_facts(self, facts: Sequence[Fact]) -> Scene[Any]:
        """Return a copy of this scene whose actions make none of `facts` true in an intermediate state."""
