"""ALFWorld as a `World`. Its state accumulates from text observations and admissible commands."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from groundplan.errors import NoPlan, TooLarge, attribute_errors_to_field, create_field_error, quote_text
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.observation import Observation, StateDiff
from groundplan.logic.world import PreconditionError
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.alfworld.commands import PUT_TEMPLATES, format_command, normalize_text, parse_command
from groundplan.worlds.alfworld.goals import GoalSpec, extract_task_sentence
from groundplan.worlds.alfworld.language.mapper import interpret_task
from groundplan.worlds.alfworld.observations import update_from_commands, update_from_facts, update_from_text
from groundplan.worlds.alfworld.planner import ExplorationPlanner
from groundplan.worlds.alfworld.room import Room
from groundplan.worlds.base import BaseWorld
from groundplan.worlds.protocol import (
    ActionFailures,
    EpisodeExample,
    EpisodeMigrator,
    MigratedEpisode,
    Outcome,
    Plan,
    Planner,
    PlanningTask,
    Transition,
)

MAX_NAMES = 2000
_FAILURES_TO_DEPRIORITIZE = 4
_MAX_LOOKAHEAD_SUBPLANS = 8
_EXAMPLE_STEPS = {
    None: ("Looking quickly around you, you see a desk 1, and a shelf 1.", ["go to desk 1", "go to shelf 1"]),
    "go to shelf 1": ("On the shelf 1, you see a mug 1.", ["go to desk 1", "take mug 1 from shelf 1"]),
    "take mug 1 from shelf 1": (
        "You pick up the mug 1 from the shelf 1.",
        ["go to desk 1", "put mug 1 in/on shelf 1"],
    ),
    "go to desk 1": ("On the desk 1, you see nothing.", ["go to shelf 1", "put mug 1 in/on desk 1"]),
    "put mug 1 in/on desk 1": (
        "You put the mug 1 in/on the desk 1.",
        ["go to shelf 1", "take mug 1 from desk 1"],
    ),
}


class AlfworldState(msgspec.Struct, frozen=True, dict=True):
    """Everything observed about the `room`, and the game's syntax for PUT. `room` is never mutated."""

    room: Room
    put_template: str = PUT_TEMPLATES[0]

    @cached_property
    def facts(self) -> Sequence[Fact]:
        """The known facts about the room, sorted."""
        return self.room.get_facts()


class AlfworldGoal(msgspec.Struct, frozen=True):
    """The `task` sentence and its parsed goals."""

    task: str
    goal_specs: list[GoalSpec]
    deprioritized_actions: frozenset[Action] = frozenset()
    """Actions that failed repeatedly or were unexpectedly inadmissible. The planner uses them last."""


class _EpisodeV1(msgspec.Struct):
    task: str
    wishes: list[GoalSpec]
    room: Room
    placing: str
    failures: tuple[Action | None, int]
    shunned: frozenset[Action]


_Task = PlanningTask[AlfworldState, AlfworldGoal]


class AlfworldWorld(
    BaseWorld[AlfworldState, AlfworldGoal],
    Planner[AlfworldState, AlfworldGoal],
    EpisodeMigrator[AlfworldState, AlfworldGoal],
):
    """Serves ALFWorld episodes with a planner that explores."""

    name = "alfworld"
    state_type = AlfworldState
    goal_type = AlfworldGoal

    def parse_goal(self, goal: Any, deadline: Deadline) -> tuple[AlfworldGoal, AlfworldState]:
        """Parse `goal`, the task sentence or the game's opening text, and return it with the room that it
        describes. Raises InvalidRequest if `goal` is not a string.
        """
        if not isinstance(goal, str):
            raise create_field_error(
                "goal", "give the task as text, such as 'put a clean mug in coffeemachine'"
            )
        task, room = extract_task_sentence(goal), Room()
        update_from_text(room, goal)
        goal_specs, unchecked = interpret_task(task)
        if unchecked:
            task += f" (not checked: {'; '.join(unchecked)})"
        return AlfworldGoal(task, goal_specs), AlfworldState(_check_room_size(room, "goal"))

    def format_goal(self, goal: AlfworldGoal) -> str:
        """Return the task sentence of `goal`."""
        return goal.task

    def update_state(
        self,
        previous: AlfworldState | None,
        action: Action | None,
        observation: Observation,
        deadline: Deadline,
    ) -> tuple[AlfworldState, Outcome]:
        """Return `previous` updated with the observation and the admissible commands, and the outcome.

        Raises:
            InvalidRequest: The observation is malformed, or no receptacle is known after it.
            TooLarge: The room exceeds `MAX_NAMES`.
        """
        previous = previous or AlfworldState(Room())
        room, content = previous.room.copy(), observation.content
        if isinstance(content, dict):
            raise create_field_error("observation", "give the game's text, or a list of facts")
        if isinstance(content, str):
            update_from_text(room, content)
        else:
            with attribute_errors_to_field("observation"):
                update_from_facts(room, content)
        update_from_commands(
            _check_room_size(room, "observation"),
            self.parse_valid_actions(previous, observation.valid_actions),
        )
        if not _check_room_size(room, "valid_actions").receptacles:
            raise create_field_error(
                "observation", "it names no place; ALFWorld's names look like 'cabinet 1'"
            )
        has_failed = observation.failed or (
            isinstance(content, str) and "nothing happens" in normalize_text(content)
        )
        uses_move_syntax = any(normalize_text(text).startswith("move ") for text in observation.valid_actions)
        state = AlfworldState(room, PUT_TEMPLATES[1] if uses_move_syntax else previous.put_template)
        return state, "failed" if has_failed else "succeeded"

    def update_goal(
        self, task: _Task, transition: Transition[AlfworldState], deadline: Deadline
    ) -> AlfworldGoal:
        """Return `task.goal` with the actions that failed repeatedly added to `deprioritized_actions`."""
        failing = {action for action, count in task.failures if action and count >= _FAILURES_TO_DEPRIORITIZE}
        return replace(task.goal, deprioritized_actions=task.goal.deprioritized_actions | failing)

    def is_goal_satisfied(self, state: AlfworldState, goal: AlfworldGoal, deadline: Deadline) -> bool:
        """Return whether all of `goal` is known to be satisfied in `state`."""
        return ExplorationPlanner(state.room, goal.goal_specs).is_done

    def get_facts(self, state: AlfworldState, goal: AlfworldGoal | None = None) -> Sequence[Fact]:
        """Return all known facts of `state`, sorted."""
        return state.facts

    def parse_action(self, state: AlfworldState, text: str) -> Action:
        """Return the action of the command `text`. Raises ValueError if it is not recognized."""
        if (action := parse_command(text)) is None:
            raise ValueError(f"{quote_text(text)} is not an ALFWorld command")
        return action

    def format_action(self, state: AlfworldState, action: Action) -> str:
        """Return the command for `action`, in the syntax of the game of `state`."""
        return format_command(action, state.put_template)

    def apply_action(self, state: AlfworldState, action: Action, deadline: Deadline) -> AlfworldState:
        """Return the successor of `state`. Raises PreconditionError unless `action` is known to apply."""
        if (successor := _predict_state(state, action)) is None:
            raise PreconditionError("its preconditions are not known to hold")
        return successor

    def predict_effects(self, state: AlfworldState, goal: AlfworldGoal, action: Action) -> StateDiff | None:
        """Return the facts that `action` changes in `state`, or None unless it is known to be applicable."""
        successor = _predict_state(state, action)
        return StateDiff.from_facts(state.facts, successor.facts) if successor else None

    async def find_plan(self, task: _Task, context: Context) -> Plan[AlfworldGoal]:
        """Return the actions up to the next search of a receptacle. Raises NoPlan if none advances `task`."""
        return await context.worker_pool.run_job(self._select_actions, task, deadline=context.deadline)

    def create_example(self) -> EpisodeExample:
        """Return a scripted episode in a room with two receptacles."""
        return EpisodeExample("put a mug in desk", _EXAMPLE_STEPS.__getitem__)

    def migrate_episode(self, data: bytes) -> MigratedEpisode[AlfworldState, AlfworldGoal]:
        """Return the goal, the room and the last action's failures in the version 1 JSON `data`."""
        stored = msgspec.json.decode(data, type=_EpisodeV1)
        action, count = stored.failures
        return MigratedEpisode(
            AlfworldGoal(stored.task, stored.wishes, stored.shunned),
            AlfworldState(stored.room, stored.placing),
            failures={format_command(action, stored.placing): ActionFailures(action, count)}
            if action and count
            else {},
        )

    def _select_actions(self, task: _Task, deadline: Deadline) -> Plan[AlfworldGoal]:
        room, goal = task.state.room, task.goal
        if not (admissible := self.parse_valid_actions(task.state, task.valid_actions)):
            raise create_field_error(
                "valid_actions", "give the game's admissible commands, such as 'go to cabinet 1'"
            )
        deprioritized = {*goal.deprioritized_actions, *task.excluded_actions}
        while (
            step := ExplorationPlanner(room, goal.goal_specs, deprioritized).select_subplan().steps[0]
        ) not in admissible or step in task.excluded_actions:
            deadline.raise_if_expired()
            if step in deprioritized:
                command = self.format_action(task.state, step)
                raise NoPlan(f"the task needs {command!r}, which is not among valid_actions", goals=[])
            deprioritized.add(step)
        actions = [step, *_plan_lookahead(room, goal.goal_specs, deprioritized)[1:]]
        return Plan(actions, replace(goal, deprioritized_actions=frozenset(deprioritized)), is_partial=True)


def _predict_state(state: AlfworldState, action: Action) -> AlfworldState | None:
    if not state.room.is_applicable(action):
        return None
    room = state.room.copy()
    room.apply_action(action)
    is_inspection = action.verb in ("GOTO", "EXAMINE") and action.args[0] in room.receptacles
    if action.verb == "OPEN" or (is_inspection and not state.room.can_be_closed(action.args[0])):
        room.update_receptacle(action.args[0], is_searched=True)
    return AlfworldState(room, state.put_template)


def _plan_lookahead(
    room: Room, goal_specs: Sequence[GoalSpec], deprioritized: Collection[Action]
) -> list[Action]:
    """Return the actions up to the next search of a receptacle; later actions depend on its result."""
    room, steps = room.copy(), list[Action]()
    with suppress(NoPlan):
        for _ in range(_MAX_LOOKAHEAD_SUBPLANS):
            if (planner := ExplorationPlanner(room, goal_specs, deprioritized)).is_done:
                break
            subplan = planner.select_subplan()
            steps += subplan.steps
            if subplan.is_search:
                break
            for step in subplan.steps:
                room.apply_action(step)
    return steps


def _check_room_size(room: Room, field: str) -> Room:
    if (
        len(room.states) + sum(1 + len(receptacle.objects) for receptacle in room.receptacles.values())
        > MAX_NAMES
    ):
        raise TooLarge(f"{field}: the limit is {MAX_NAMES} receptacles and objects in a room", field=field)
    return room
