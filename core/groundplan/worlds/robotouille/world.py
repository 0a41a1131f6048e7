"""Robotouille as a `World`. Its state is the observed kitchen with the inferred timers."""

from collections.abc import Sequence
from typing import Any

import msgspec

from groundplan.errors import quote_text
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.observation import Observation, ObservationContent, StateDiff
from groundplan.logic.world import PreconditionError
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.base import BaseWorld
from groundplan.worlds.protocol import (
    EpisodeExample,
    EpisodeMigrator,
    MigratedEpisode,
    Outcome,
    Plan,
    Planner,
    PlanningTask,
    StateDiffer,
    TerseFormatter,
    TerseScene,
    Transition,
)
from groundplan.worlds.robotouille import rules
from groundplan.worlds.robotouille.binding import drop_unavailable_variables
from groundplan.worlds.robotouille.goal import Goal
from groundplan.worlds.robotouille.goal_parser import parse_goal
from groundplan.worlds.robotouille.matching import is_goal_satisfied
from groundplan.worlds.robotouille.observations import parse_observation
from groundplan.worlds.robotouille.planner import find_plan
from groundplan.worlds.robotouille.state import State
from groundplan.worlds.robotouille.terse import build_terse_scene
from groundplan.worlds.robotouille.tracking import infer_timers
from groundplan.worlds.robotouille.vocabulary import to_fact

_LONG_SEARCH_VARIABLE_COUNT = 8  # With this many goal variables, nearly every search takes over 30 ms.


class _EpisodeV1(msgspec.Struct):
    goal: Goal
    state: State | None
    course: tuple[Action, ...]


class RobotouilleWorld(
    BaseWorld[State, Goal],
    Planner[State, Goal],
    StateDiffer[State],
    TerseFormatter[State, Goal],
    EpisodeMigrator[State, Goal],
):
    """Serves Robotouille episodes with a beam search."""

    name = "robotouille"
    state_type = State
    goal_type = Goal
    _last_applicable: tuple[State, dict[str, Action]] | None = None
    """The applicable actions of the latest state, by normalized text. Lookahead parses each of them."""

    def parse_goal(self, goal: Any, deadline: Deadline) -> tuple[Goal, None]:
        """Return `goal`, given as text or in one of the simulator's formats, and no state."""
        return parse_goal(goal), None

    def format_goal(self, goal: Goal) -> str:
        """Return the description of `goal`."""
        return goal.text

    def update_state(
        self, previous: State | None, action: Action | None, observation: Observation, deadline: Deadline
    ) -> tuple[State, Outcome]:
        """Return the observed state with its timers, and the outcome of `action` that explains it."""
        observed = parse_observation(observation.content)
        deadline.raise_if_expired()
        return infer_timers(previous, action, observed, failed=observation.failed)

    def update_goal(
        self, task: PlanningTask[State, Goal], transition: Transition[State], deadline: Deadline
    ) -> Goal:
        """Return `task.goal`, without the optional variables that the first state cannot bind."""
        return task.goal if transition.previous_state else drop_unavailable_variables(task.goal, task.state)

    def is_goal_satisfied(self, state: State, goal: Goal, deadline: Deadline) -> bool:
        """Return whether some binding of the variables of `goal` satisfies it in `state`."""
        return is_goal_satisfied(goal, state, deadline)

    def get_facts(self, state: State, goal: Goal | None = None) -> Sequence[Fact]:
        """Return the true facts of `state`, in the simulator's order."""
        return list(map(to_fact, state.sort_atoms(state.get_atoms())))

    def diff_states(self, before: State, after: State) -> StateDiff:
        """Return the facts added and removed. Only the differing atoms are converted to facts."""
        old, new = before.get_atoms(), after.get_atoms()
        return StateDiff.from_facts(map(to_fact, old - new), map(to_fact, new - old))

    def build_terse_scene(self, state: State, goal: Goal) -> TerseScene:
        """Return `state` and `goal` with each station written as its kind and its stack."""
        return build_terse_scene(state, goal)

    def parse_action(self, state: State, text: str) -> Action:
        """Return the applicable action that the simulator spells as `text`. Raises ValueError."""
        if not (cached := self._last_applicable) or cached[0] is not state:
            actions = reversed(rules.get_valid_actions(state))
            cached = state, {_normalize_text(rules.format_action(state, a)): a for a in actions}
            self._last_applicable = cached
        if (action := cached[1].get(_normalize_text(text))) is None:
            raise ValueError(f"{quote_text(text)} is not applicable")
        return action

    def format_action(self, state: State, action: Action) -> str:
        """Return the simulator's text for `action`."""
        return rules.format_action(state, action)

    def find_action_text(self, state: State, action: Action, valid_actions: Sequence[str]) -> str | None:
        """Return the first of `valid_actions` that spells `action`, ignoring case and spacing, or None."""
        expected = _normalize_text(rules.format_action(state, action))
        return next((text for text in valid_actions if _normalize_text(text) == expected), None)

    def apply_action(self, state: State, action: Action, deadline: Deadline) -> State:
        """Return the state one tick after `action`. Raises PreconditionError."""
        if (successor := rules.apply_action(state, action)) is None:
            raise PreconditionError("it is not applicable")
        return successor

    def predict_effects(self, state: State, goal: Goal, action: Action) -> StateDiff | None:
        """Return the facts that `action` changes, in the simulator's order, or None if it is inapplicable."""
        if (successor := rules.apply_action(state, action)) is None:
            return None
        old, new = state.get_atoms(), successor.get_atoms()
        return StateDiff(
            *(list(map(to_fact, successor.sort_atoms(atoms))) for atoms in (new - old, old - new))
        )

    async def find_plan(self, task: PlanningTask[State, Goal], context: Context) -> Plan[Goal]:
        """Return a plan for `task`. A search that is likely to be long starts in a worker process."""
        is_long = len(task.goal.variables) >= _LONG_SEARCH_VARIABLE_COUNT
        run = context.worker_pool.run_in_process if is_long else context.worker_pool.run_job
        return Plan(await run(_search_plan, task, deadline=context.deadline), task.goal)

    def create_example(self) -> EpisodeExample:
        """Return an episode in a generated kitchen."""
        from groundplan.worlds.robotouille.generating import generated_kitchens

        (kitchen,) = generated_kitchens(1, 0)

        def execute_action(action: str | None) -> tuple[ObservationContent, Sequence[str]]:
            if action:
                kitchen.step(action)
            return kitchen.observation, kitchen.valid_actions

        return EpisodeExample(kitchen.goal, execute_action)

    def migrate_episode(self, data: bytes) -> MigratedEpisode[State, Goal]:
        """Return the goal, the state and the plan in the version 1 JSON `data`."""
        stored = msgspec.json.decode(data, type=_EpisodeV1)
        return MigratedEpisode(stored.goal, stored.state, stored.course)


def _search_plan(task: PlanningTask[State, Goal], deadline: Deadline) -> tuple[Action, ...]:
    valid_texts = set(map(_normalize_text, task.valid_actions))

    def is_valid_first_action(action: Action) -> bool:
        return _normalize_text(rules.format_action(task.state, action)) in valid_texts

    return find_plan(task.goal, task.state, deadline, is_valid_first_action, task.excluded_actions)


def _normalize_text(text: str) -> str:
    return " ".join(text.casefold().split())
