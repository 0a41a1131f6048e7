"""The episode loop of every world: update the state, test the goal, revalidate the plan, replan if needed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import msgspec

from groundplan.config.episodes import DEFAULT_MAX_TRIES
from groundplan.episodes.stage_goals import parse_stage_goals
from groundplan.errors import NoPlan, TimedOut, create_field_error
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.observation import Observation, StateDiff
from groundplan.logic.world import PreconditionError
from groundplan.runtime.concurrency import run_sync
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.trace import Trace
from groundplan.runtime.worker_pool import InlineWorkerPool
from groundplan.worlds.protocol import (
    ActionFailures,
    EpisodeMigrator,
    GoalReplacer,
    Outcome,
    Planner,
    PlanningTask,
    PlanValidator,
    StageTracker,
    StateDiffer,
    TerseFormatter,
    TerseScene,
    Transition,
    TransitionModel,
    World,
    require_capability,
)

BELIEF_VERSION = 2
"""The version of the format that `Belief.encode` writes. In version 1, each world had its own."""


class _StoredBelief(msgspec.Struct, omit_defaults=True):
    goal: msgspec.Raw
    state: msgspec.Raw
    plan: tuple[Action, ...] = ()
    is_plan_checked: bool = False
    failures: dict[str, ActionFailures] = {}
    was_failing: bool = False
    later_goals: tuple[msgspec.Raw, ...] = ()


_DECODER = msgspec.json.Decoder(_StoredBelief)
_NULL = msgspec.Raw(b"null")
_NEW_GOAL = Transition[Any](None, None, "unexplained")


@dataclass(frozen=True)
class Belief:
    """An episode's goal, believed state, plan and failed actions in `world`. It is immutable."""

    world: World[Any, Any]
    goal: Any
    state: Any = None
    """None before the first observation, unless the goal includes a scene."""
    max_tries: int = DEFAULT_MAX_TRIES
    stored_plan: tuple[Action, ...] = ()
    """Starts with the last selected action until an observation shows that it succeeded."""
    is_plan_checked: bool = False
    """Whether `stored_plan` is known to be valid in `state`."""
    is_plan_partial: bool = False
    failures: Mapping[str, ActionFailures] = field(default_factory=dict)
    """Keyed by the action's text, as the episode returned it."""
    was_failing: bool = False
    is_done: bool = False
    """Whether the goal held at the last `update_state`."""
    later_goals: tuple[Any, ...] = ()
    """The goals that follow `goal`, in a world that gets `ordered_goals` one stage at a time."""

    @classmethod
    def from_goal(cls, world: World[Any, Any], goal: Any, deadline: Deadline) -> Self:
        """Return the initial belief for the JSON value `goal`. Raises InvalidRequest or Unsure."""
        has_stages = isinstance(goal, dict) and "ordered_goals" in goal
        stage_tracker, planner = world.get_capability(StageTracker), world.get_capability(Planner)
        if not has_stages or stage_tracker or not planner:
            return cls(world, *world.parse_goal(goal, deadline))
        (first_goal, state), *later = parse_stage_goals(world, goal, deadline)
        return cls(world, first_goal, state, later_goals=tuple(later_goal for later_goal, _ in later))

    @classmethod
    def decode(
        cls, world: World[Any, Any], data: bytes, version: int, max_tries: int, deadline: Deadline
    ) -> Self:
        """Return the belief stored as `data` in the format `version`. Raises `msgspec.ValidationError`."""
        if version == 1 and (migrator := world.get_capability(EpisodeMigrator)):
            goal, state, plan, failures, was_failing = migrator.migrate_episode(data)
            return cls(world, goal, state, max_tries, tuple(plan), failures=failures, was_failing=was_failing)
        if version != BELIEF_VERSION:
            raise msgspec.ValidationError(f"unsupported belief version {version}")
        stored = _DECODER.decode(data)
        return cls(
            world,
            world.decode_goal(bytes(stored.goal)),
            None if stored.state == _NULL else world.decode_state(bytes(stored.state), deadline),
            max_tries,
            stored.plan,
            stored.is_plan_checked,
            failures=stored.failures,
            was_failing=stored.was_failing,
            later_goals=tuple(world.decode_goal(bytes(goal)) for goal in stored.later_goals),
        )

    def encode(self) -> bytes:
        """Return this belief as JSON in the format `BELIEF_VERSION`. A partial plan is not stored."""
        stored = _StoredBelief(
            msgspec.Raw(self.world.encode_goal(self.goal)),
            _NULL if self.state is None else msgspec.Raw(self.world.encode_state(self.state)),
            () if self.is_plan_partial else self.stored_plan,
            self.is_plan_checked,
            dict(self.failures),
            self.was_failing,
            tuple(msgspec.Raw(self.world.encode_goal(goal)) for goal in self.later_goals),
        )
        return msgspec.json.encode(stored)

    @property
    def goal_text(self) -> str:
        """The goal as text, for prompts."""
        return "; then ".join(map(self.world.format_goal, (self.goal, *self.later_goals)))

    @cached_property
    def facts(self) -> Sequence[Fact]:
        """The known facts that are relevant to the goal."""
        return () if self.state is None else self.world.get_facts(self.state, self.goal)

    @cached_property
    def terse_scene(self) -> TerseScene:
        """The state and the goal in terse notation. Raises InvalidRequest if the world has none."""
        return require_capability(self.world, TerseFormatter).build_terse_scene(self.state, self.goal)

    @property
    def plan(self) -> Sequence[str]:
        """The planned actions that follow the last selected one."""
        model = self.world.get_capability(TransitionModel)
        return [model.format_action(self.state, action) for action in self.stored_plan[1:]] if model else ()

    @property
    def excluded_actions(self) -> dict[str, Action | None]:
        """The actions that have failed `max_tries` times since their last success, by text."""
        return {text: action for text, (action, count) in self.failures.items() if count >= self.max_tries}

    def update_state(self, observation: Observation, deadline: Deadline, next_goal: Any = None) -> Self:
        """Return this belief updated with `observation`, and with the JSON value `next_goal` if it is given.

        Raises InvalidRequest or Unsure if either cannot be parsed.
        """
        world, action = self.world, self._parse_action(observation.last_action)
        if self.was_failing:
            observation = observation._replace(was_failing=True)
        state, outcome = world.update_state(self.state, action, observation, deadline)
        has_failed = outcome == "failed" or (outcome == "unexplained" and observation.failed)
        plan, is_plan_checked = self._advance_plan(action, outcome)
        failures = self.failures
        if (text := observation.last_action) is not None and (has_failed or text in failures):
            failures = {other: entry for other, entry in failures.items() if other != text}
            if has_failed:
                previous_count = self.failures[text].failure_count if text in self.failures else 0
                failures[text] = ActionFailures(action, previous_count + 1)
        task = self._build_task(state, observation.valid_actions, plan, failures)
        transition, later_goals = Transition(self.state, action, outcome), self.later_goals
        if next_goal is not None:
            goal, later_goals = self._parse_next_goal(next_goal, deadline)
            task, transition = task._replace(goal=goal, stored_plan=()), _NEW_GOAL
            plan, is_plan_checked = (), False
        goal = world.update_goal(task, transition, deadline)
        while (is_done := world.is_goal_satisfied(state, goal, deadline)) and later_goals:
            task = task._replace(goal=later_goals[0], stored_plan=())
            goal = world.update_goal(task, _NEW_GOAL, deadline)
            plan, is_plan_checked, later_goals = (), False, later_goals[1:]
        return type(self)(
            world,
            goal,
            state,
            self.max_tries,
            plan,
            is_plan_checked,
            False,
            failures,
            has_failed,
            is_done,
            later_goals,
        )

    def remove_excluded_actions(self, valid_actions: Sequence[str]) -> Sequence[str]:
        """Return `valid_actions` without `excluded_actions`. Raises NoPlan if that leaves none."""
        if not (self.failures and valid_actions and (excluded := self.excluded_actions)):
            return valid_actions
        if remaining := [text for text in valid_actions if text not in excluded]:
            return remaining
        raise self._explain_no_plan(NoPlan("valid_actions has no other action", goals=[]))

    async def select_next_action(self, valid_actions: Sequence[str], context: Context) -> tuple[str, Self]:
        """Return the plan's next action as `valid_actions` spells it, and the belief that stores the plan.

        Replans if the stored plan is invalid. Once the goal holds, the action has no effects. Raises NoPlan.
        """
        if (planner := self.world.get_capability(Planner)) is None:
            raise NoPlan(
                f"the planner requires a transition model, and the `{self.world.name}` world has none"
            )
        if self.state is None:
            raise create_field_error("observation", "no observation has been received yet")
        if self.is_done:
            if noop := self.find_noop_action(valid_actions, context.deadline):
                return noop, self
            raise NoPlan("the goal is already satisfied, so the plan is empty", goals=[])
        task = self._build_task(self.state, valid_actions, self.stored_plan, self.failures)
        if (self.stored_plan and not self.is_plan_partial) and (
            text := await context.worker_pool.run_job(self._continue_plan, task, deadline=context.deadline)
        ):
            return text, self if self.is_plan_checked else replace(self, is_plan_checked=True)
        try:
            actions, goal, is_partial = await planner.find_plan(task, context)
            if not (
                text := planner.find_action_text(self.state, actions[0], valid_actions) if actions else None
            ):
                raise NoPlan("the planner found no next action among valid_actions", goals=[])
        except NoPlan as error:
            blocked = None
            with suppress(TimedOut):
                blocked = await context.worker_pool.run_job(
                    self._find_blocked_step, deadline=context.deadline
                )
            raise self._explain_no_plan(error, blocked) from None
        return text, replace(
            self, goal=goal, stored_plan=tuple(actions), is_plan_checked=True, is_plan_partial=is_partial
        )

    def plan_next_action(self, valid_actions: Sequence[str], deadline: Deadline) -> tuple[str, Self]:
        """Return the result of `select_next_action`, computed in this thread without an event loop.

        Raises RuntimeError if the world's planner awaits anything other than the worker pool.
        """
        return run_sync(
            self.select_next_action(valid_actions, Context(deadline, InlineWorkerPool(), Trace()))
        )

    def predict_effects(self, action: str) -> StateDiff | None:
        """Return the predicted effects of `action`, or None if it is inapplicable or unknown."""
        model, parsed = self.world.get_capability(TransitionModel), self._parse_action(action)
        return model.predict_effects(self.state, self.goal, parsed) if model and parsed else None

    def find_noop_action(self, valid_actions: Sequence[str], deadline: Deadline) -> str | None:
        """Return one of `valid_actions` that has no effects, for simulators that always require an action."""
        for action in valid_actions:
            deadline.raise_if_expired()
            if (diff := self.predict_effects(action)) is not None and not any(diff):
                return action
        return None

    def compute_diff(self, earlier: "Belief") -> StateDiff:
        """Return the facts added and removed since the belief `earlier`."""
        if earlier.state is not None and (differ := self.world.get_capability(StateDiffer)):
            return differ.diff_states(earlier.state, self.state)
        return StateDiff.from_facts(earlier.facts, self.facts)

    def _parse_next_goal(self, goal: Any, deadline: Deadline) -> tuple[Any, tuple[Any, ...]]:
        if replacer := self.world.get_capability(GoalReplacer):
            return replacer.parse_next_goal(goal, self.goal), ()
        initial = self.from_goal(self.world, goal, deadline)
        return initial.goal, initial.later_goals

    def _parse_action(self, text: str | None) -> Action | None:
        if text and self.state is not None and (model := self.world.get_capability(TransitionModel)):
            if (
                self.is_plan_checked
                and self.stored_plan
                and text == model.format_action(self.state, self.stored_plan[0])
            ):
                return self.stored_plan[0]
            with suppress(ValueError):
                return model.parse_action(self.state, text)
        return None

    def _advance_plan(self, action: Action | None, outcome: Outcome) -> tuple[tuple[Action, ...], bool]:
        """Return what remains of `stored_plan` after `action`, and whether it is known to be valid."""
        if outcome == "unexplained" or self.is_plan_partial:
            return (), False
        if outcome != "failed" and self.stored_plan[:1] == (action,):
            return self.stored_plan[1:], self.is_plan_checked and outcome == "predicted"
        return self.stored_plan, False

    def _build_task(
        self,
        state: Any,
        valid_actions: Sequence[str],
        plan: Sequence[Action],
        failures: Mapping[str, ActionFailures],
    ) -> PlanningTask[Any, Any]:
        entries = tuple(failures.values())
        excluded = frozenset(action for action, count in entries if action and count >= self.max_tries)
        return PlanningTask(state, self.goal, valid_actions, plan, excluded, entries)

    def _continue_plan(self, task: PlanningTask[Any, Any], deadline: Deadline) -> str | None:
        """Return the text of the stored plan's first action, or None if the plan is no longer valid."""
        model = self.world.get_capability(TransitionModel)
        if not model or not task.excluded_actions.isdisjoint(task.stored_plan):
            return None
        if not (self.is_plan_checked or self._is_plan_valid(model, task, deadline)):
            return None
        return model.find_action_text(task.state, task.stored_plan[0], task.valid_actions)

    def _is_plan_valid(
        self, model: TransitionModel[Any, Any], task: PlanningTask[Any, Any], deadline: Deadline
    ) -> bool:
        if validator := self.world.get_capability(PlanValidator):
            return validator.is_plan_valid(task, deadline)
        try:
            for action in task.stored_plan:
                successor = model.apply_action(task.state, action, deadline)
                transition = Transition(task.state, action, "predicted")
                task = task._replace(state=successor)
                task = task._replace(goal=self.world.update_goal(task, transition, deadline))
        except PreconditionError:
            return False
        return self.world.is_goal_satisfied(task.state, task.goal, deadline)

    def _find_blocked_step(self, deadline: Deadline) -> tuple[str, str] | None:
        """Return the first step of `stored_plan` that is no longer applicable, and the reason."""
        model, state = require_capability(self.world, TransitionModel), self.state
        for action in () if self.is_plan_partial else self.stored_plan:
            text = model.format_action(state, action)
            try:
                state = model.apply_action(state, model.parse_action(state, text), deadline)
            except (PreconditionError, ValueError) as error:
                return text, error.reason if isinstance(error, PreconditionError) else str(error)
        return None

    def _explain_no_plan(self, error: NoPlan, blocked: tuple[str, str] | None = None) -> NoPlan:
        """Return `error` with the excluded actions, and with the step that made the goal unreachable.

        That is an excluded action that has just failed or that `error` names, or else the `blocked` step.
        """
        excluded, causes = list(self.excluded_actions), []
        extra: dict[str, Any] = {"excluded_actions": excluded} if excluded else {}
        last_failure = next(reversed(list(self.failures)), None) if self.was_failing else None
        if action := next((text for text in excluded if text == last_failure or text in error.detail), None):
            extra["blocking_action"] = action
            causes.append(f"{action} made the goal unreachable")
        elif blocked:
            extra["blocking_action"] = blocked[0]
            causes.append(f"the planned step {blocked[0]} is no longer applicable: {blocked[1]}")
        if excluded:
            causes.append(
                f"{', '.join(excluded)} failed episodes.max_tries={self.max_tries} times, "
                "so no plan may use it"
            )
        return NoPlan("; ".join([*causes, error.detail]), **error.extra, **extra)
