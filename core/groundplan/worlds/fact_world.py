"""`FactWorld`: episodes in any world whose goals are facts, stages, required actions and constraints."""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

from msgspec.structs import replace

from groundplan.errors import InvalidRequest, NoPlan, TimedOut, Unsure, create_field_error
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.observation import Observation, StateDiff
from groundplan.logic.world import PreconditionError, Scene
from groundplan.pipeline.exports import ExportTask, PlanExporter, format_sequential_tree
from groundplan.pipeline.prompt_adapter import InstructionParser
from groundplan.pipeline.tasks import GoalsTask
from groundplan.planning.behavior_tree import BEHAVIOR_TREE
from groundplan.planning.planner import find_solution_node
from groundplan.planning.problem import Problem, SearchNode, parse_entries, parse_planning_problem
from groundplan.planning.validation import validate_plan
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.base import BaseWorld
from groundplan.worlds.episode_goal import EpisodeGoal, to_goal_object
from groundplan.worlds.protocol import (
    GoalReplacer,
    Outcome,
    Plan,
    Planner,
    PlanningTask,
    PlanValidator,
    S,
    StageTracker,
    Transition,
)

T = TypeVar("T")
MAX_REPLANNING_ATTEMPTS = 8
"""The limit on searches for a plan whose first action is one of `valid_actions`."""
NO_DEADLINE = Deadline(math.inf)


class FactWorld(
    BaseWorld[S, EpisodeGoal],
    Planner[S, EpisodeGoal],
    PlanValidator[S, EpisodeGoal],
    GoalReplacer[EpisodeGoal],
    StageTracker,
    PlanExporter,
):
    """A world with an `EpisodeGoal`, whose plans the core validates under the rules of `get_rules`.

    New worlds extend `SceneWorld`, which derives the rules. A world that extends this class directly writes
    them itself, for speed and for a search heuristic.
    """

    goal_type = EpisodeGoal
    goal_fields: tuple[str, ...] = ("scene",)
    export_formats: tuple[str, ...] = (BEHAVIOR_TREE,)

    @abstractmethod
    def get_rules(self, state: S) -> Scene[Any]:
        """Return the rules that search and validation use, with `state` as their initial state."""

    def parse_state(self, field: str, content: Any, deadline: Deadline) -> S:
        """Return the state that the JSON value `content` describes. Errors name the request's `field`."""
        raise create_field_error(field, f"the {self.name} world cannot parse a whole scene here")

    def apply_facts(self, state: S, facts: Sequence[Fact]) -> S:
        """Return `state` with the observed literals `facts` made true. Raises InvalidRequest."""
        raise create_field_error(
            "observation", f"{facts[0]} differs from the predicted state; send the whole scene instead"
        )

    def search_plan(self, problem: Problem[Any], deadline: Deadline) -> SearchNode[Any]:
        """Return the final node of a plan for `problem`. Raises NoPlan or TimedOut."""
        return find_solution_node(problem, deadline)

    def get_restored_facts(self, problem: Problem[Any], node: SearchNode[Any]) -> Sequence[Fact]:
        """Return the initial literals that the plan of `node` deletes and restores, and that a later plan
        must restore too. By default, there are none.
        """
        return ()

    def get_plan_variants(
        self, state: S, plan: Sequence[Action], allowed_actions: Collection[Action]
    ) -> Iterable[Sequence[Action]]:
        """Return variants of `plan` that start with one of `allowed_actions`, to try before a search."""
        return ()

    def export_plan(self, task: ExportTask, deadline: Deadline) -> str:
        """Return the plan of `task` as a sequential behavior tree."""
        return format_sequential_tree(task, deadline)

    def parse_goal(self, goal: Any, deadline: Deadline) -> tuple[EpisodeGoal, S | None]:
        """Parse the JSON value `goal`, and return it with the state of its `scene`, if it has one."""
        parsed, scene_fields = EpisodeGoal.from_request(goal, self.goal_fields)
        if not scene_fields:
            return require_goals(parsed), None
        state = self.parse_state("goal.scene", scene_fields["scene"], deadline)
        return self.resolve_goal(parsed, state, deadline), state

    def parse_next_goal(self, goal: Any, previous: EpisodeGoal) -> EpisodeGoal:
        """Parse the JSON value `goal`. It keeps `avoid` and `skills` of `previous` unless it sets them."""
        parsed, fields = require_goals(EpisodeGoal.from_request(goal, ())[0]), to_goal_object(goal)
        kept = {name: getattr(previous, name) for name in ("avoid", "skills") if fields.get(name) is None}
        return replace(parsed, facts_to_restore=previous.facts_to_restore, **kept)

    def format_goal(self, goal: EpisodeGoal) -> str:
        """Return the text of `goal` as it was given."""
        return goal.text

    def parse_problem(self, state: S, goal: EpisodeGoal, deadline: Deadline) -> Problem[Any]:
        """Return the problem of achieving `goal` from `state`. Raises InvalidRequest."""
        return parse_planning_problem(
            self.get_rules(state), goal.goals, goal.must_do, goal.avoid, goal.skills, goal.ordered_goals
        )

    def get_problem(self, state: S, goal: EpisodeGoal, deadline: Deadline = NO_DEADLINE) -> Problem[Any]:
        """Return `parse_problem` of `state`, cached on `goal`. Slow rules may check `deadline`."""
        cache: list[tuple[S, Problem[Any]]] = vars(goal).setdefault("_problems", [])
        for cached_state, problem in cache:
            if cached_state is state:
                return problem
        try:
            problem = self.parse_problem(state, goal, deadline)
        except InvalidRequest as error:
            raise InvalidRequest(f"goal.{error.detail}", field=f"goal.{error.extra['field']}") from None
        cache[:] = [*cache[-1:], (state, problem)]  # A step uses the states before and after its action.
        return problem

    def parse_action(self, state: S, text: str) -> Action:
        """Return the action that `text` denotes in `state`. Raises ValueError."""
        return self.get_rules(state).parse_action(text)

    def format_action(self, state: S, action: Action) -> str:
        """Return `action` in request syntax."""
        return str(action)

    def predict_effects(self, state: S, goal: EpisodeGoal, action: Action) -> StateDiff | None:
        """Return the facts that `action` changes in `state`, or None if the rules or `goal` forbid it."""
        problem = self.get_problem(state, goal)
        start = SearchNode(problem.scene.initial_state)
        with suppress(PreconditionError):
            return StateDiff(
                *problem.scene.diff_states(start.state, problem.apply_action(start, action).state)
            )
        return None

    def update_state(
        self, previous: S | None, action: Action | None, observation: Observation, deadline: Deadline
    ) -> tuple[S, Outcome]:
        """Return `previous` after `action`, corrected by the observed scene or facts, and the outcome.

        The action has failed if the caller reports so, or if the observation refutes one of its effects.
        """
        content = observation.content
        observed = self.parse_state("observation", content, deadline) if isinstance(content, dict) else None
        if previous is None:
            if observed is None:
                raise create_field_error("observation", "give the scene first, here or as the goal's `scene`")
            return observed, "unexplained"
        expected = None
        if action and not observation.failed:
            with suppress(PreconditionError):
                expected = self.apply_action(previous, action, deadline)
        states = [previous] if expected is None else [previous, expected]
        if observed is None:
            texts = filter(str.strip, content.splitlines()) if isinstance(content, str) else content
            facts = parse_entries("observation", texts, self.get_rules(previous).parse_fact)
        else:
            facts = list(self.get_facts(observed))
            facts += self._list_absent_facts(facts, states)
        outcome: Outcome = "failed" if observation.failed else "unexplained"
        state, new_facts = previous, self._find_false_facts(previous, facts, observed)
        if expected is not None:
            unexpected_facts = self._find_false_facts(expected, facts, observed)
            outcome = "failed"
            if set(unexpected_facts) <= set(new_facts):
                state, new_facts = expected, unexpected_facts
                outcome = "succeeded" if new_facts or observed is not None else "predicted"
        if observed is not None:
            return observed, outcome
        return self.apply_facts(state, new_facts) if new_facts else state, outcome

    def update_goal(
        self, task: PlanningTask[S, EpisodeGoal], transition: Transition[S], deadline: Deadline
    ) -> EpisodeGoal:
        """Return `task.goal` without the required action that `transition` performed, the stages that
        `task.state` reaches, and the facts that can no longer be restored.
        """
        goal, (previous, action, outcome) = task.goal, transition
        if previous is None:
            goal = self.resolve_goal(goal, task.state, deadline)
        elif goal.must_do and action and outcome in ("predicted", "succeeded"):
            required_action = self.get_problem(previous, goal).goal.must_do[0]
            goal = (
                replace(goal, must_do=goal.must_do[1:]) if required_action.is_satisfied_by(action) else goal
            )
        problem = self.get_problem(task.state, goal, deadline)
        start = SearchNode(problem.scene.initial_state)
        if stage_count := problem.count_reached_stages(start):
            goal = replace(goal, ordered_goals=goal.ordered_goals[stage_count:])
        is_only_restoring = goal.facts_to_restore and problem.find_unsatisfied_goal(start) is None
        if is_only_restoring and not self.is_goal_satisfied(task.state, goal, deadline):
            return self._repair_plan(task._replace(goal=goal), deadline).goal
        return goal

    def is_goal_satisfied(self, state: S, goal: EpisodeGoal, deadline: Deadline) -> bool:
        """Return whether `goal` holds in `state` and all its `facts_to_restore` are restored."""
        problem = self.get_problem(state, goal, deadline)
        start = SearchNode(problem.scene.initial_state)
        return problem.find_unsatisfied_goal(start) is None and all(
            problem.scene.evaluate_fact(start.state, fact) for fact in _parse_facts_to_restore(problem, goal)
        )

    def is_plan_valid(self, task: PlanningTask[S, EpisodeGoal], deadline: Deadline) -> bool:
        """Return whether `task.stored_plan` achieves `task.goal` and restores its `facts_to_restore`."""
        problem = self.get_problem(task.state, task.goal, deadline)
        problem = _add_goal_facts(problem, _parse_facts_to_restore(problem, task.goal))
        plan = self._parse_stored_plan(task)
        return len(plan) == len(task.stored_plan) and _execute_plan(problem, plan, deadline) is not None

    async def find_plan(self, task: PlanningTask[S, EpisodeGoal], context: Context) -> Plan[EpisodeGoal]:
        """Return a plan for `task` from `search_plan`, which runs in the worker pool of `context`."""
        return await context.worker_pool.run_job(self._repair_plan, task, deadline=context.deadline)

    def get_allowed_actions(self, task: PlanningTask[S, EpisodeGoal]) -> Collection[Action]:
        """Return the parsed `task.valid_actions`. Raises InvalidRequest if there are some but none parses."""
        allowed_actions = self.parse_valid_actions(task.state, task.valid_actions)
        if task.valid_actions and not allowed_actions:
            raise create_field_error(
                "valid_actions", "no entry is an action in this scene; spell them as the steps of a plan"
            )
        return allowed_actions

    def _repair_plan(self, task: PlanningTask[S, EpisodeGoal], deadline: Deadline) -> Plan[EpisodeGoal]:
        """Return the stored plan of `task` if it is valid, else a variant of it, else a new plan."""
        allowed_actions = self.get_allowed_actions(task)
        problem = exclude_actions(self.get_problem(task.state, task.goal, deadline), task.excluded_actions)
        to_restore = _parse_facts_to_restore(problem, task.goal)
        node = _execute_plan(
            _add_goal_facts(problem, to_restore), self._parse_stored_plan(task), deadline
        ) or self._search_restoring_plan(problem, to_restore, deadline)
        invalid_actions: list[Action] = []
        while allowed_actions and (plan := node.extract_plan()) and plan[0] not in allowed_actions:
            variants = self.get_plan_variants(task.state, plan, allowed_actions)
            if variant := next(filter(None, (_execute_plan(problem, v, deadline) for v in variants)), None):
                node = variant
                break
            invalid_actions.append(plan[0])
            if len(invalid_actions) > MAX_REPLANNING_ATTEMPTS:
                raise create_invalid_action_error(invalid_actions[0])
            try:
                node = self._search_restoring_plan(
                    exclude_actions(problem, invalid_actions), to_restore, deadline
                )
            except NoPlan:
                raise create_invalid_action_error(invalid_actions[0]) from None
        restored = [fact for fact in to_restore if problem.scene.evaluate_fact(node.state, fact)]
        texts = tuple(dict.fromkeys(map(str, [*restored, *self.get_restored_facts(problem, node)])))
        goal = (
            task.goal if texts == task.goal.facts_to_restore else replace(task.goal, facts_to_restore=texts)
        )
        return Plan(node.extract_plan(), goal)

    def _search_restoring_plan(
        self, problem: Problem[Any], facts_to_restore: Sequence[Fact], deadline: Deadline
    ) -> SearchNode[Any]:
        if facts_to_restore:
            with suppress(NoPlan, TimedOut):
                return self.search_plan(
                    _add_goal_facts(problem, facts_to_restore), deadline.allocate_time(0.5)
                )
        return self.search_plan(problem, deadline)

    def _parse_stored_plan(self, task: PlanningTask[S, EpisodeGoal]) -> list[Action]:
        texts = (self.format_action(task.state, action) for action in task.stored_plan)
        return _parse_known_entries(texts, self.get_rules(task.state).parse_action)

    def _list_absent_facts(self, facts: Sequence[Fact], states: Sequence[S]) -> list[Fact]:
        """Return the negation of each fact of `states` that is not among `facts`."""
        known_facts = {fact for state in states for fact in self.get_facts(state)}
        return [fact.negate() for fact in sorted(known_facts.difference(facts))]

    def _find_false_facts(self, state: S, facts: Sequence[Fact], observed: S | None) -> list[Fact]:
        if observed is None:
            rules = self.get_rules(state)
            return [fact for fact in facts if not rules.evaluate_fact(rules.initial_state, fact)]
        true_facts = set(self.get_facts(state))  # An observed scene may have objects that the rules lack.
        return [fact for fact in facts if (Fact(*fact[:2]) in true_facts) != fact.positive]

    def resolve_goal(self, goal: EpisodeGoal, state: S, deadline: Deadline) -> EpisodeGoal:
        """Return `goal` with its instruction interpreted and its names bound in `state`."""
        rules = self.get_rules(state)
        if goal.is_empty:
            goal = require_goals(replace(goal, goals=list(rules.default_goals)))
            goal = replace(goal, text=goal.format_text())
        if goal.instruction:
            if self._literal_parser is None:
                raise create_field_error(
                    "goal", f"the {self.name} world cannot parse instructions; give facts"
                )
            try:
                task = GoalsTask(self.name, rules, goal.instruction)
                goal = goal.add_interpretation(self._literal_parser.interpret_instruction(task))
            except Unsure as error:
                advice = "Episodes interpret instructions literally; /v1/goals also uses examples"
                raise Unsure(f"{error.detail.rstrip('.')}. {advice}", **error.extra) from None
        return goal.bind_names(self.get_problem(state, goal).goal)

    @cached_property
    def _literal_parser(self) -> InstructionParser | None:
        """The instruction parser without downloads, so that every process interprets a goal alike."""
        return type(self)(self.config).get_capability(InstructionParser)


def exclude_actions(problem: Problem[Any], actions: Collection[Action]) -> Problem[Any]:
    """Return `problem` with `actions` added to those that no plan may contain."""
    if not actions:
        return problem
    excluded_actions = problem.goal.excluded_actions.union(actions)
    return Problem(problem.scene, dataclasses.replace(problem.goal, excluded_actions=excluded_actions))


def create_invalid_action_error(action: Action) -> NoPlan:
    """Return the error for a goal that requires `action`, which the caller does not list as valid."""
    return NoPlan(f"the goal requires {action}, which is not among valid_actions", goals=[])


def reattribute_scene_error(field: str, error: InvalidRequest) -> InvalidRequest:
    """Return `error`, which names `scene` or a part of it, attributed to the request's `field` instead."""
    return create_field_error(
        field + error.extra.get("field", "").removeprefix("scene"), error.detail.partition(": ")[2]
    )


def require_goals(goal: EpisodeGoal) -> EpisodeGoal:
    """Return `goal`. Raises InvalidRequest if it is empty."""
    if goal.is_empty:
        raise create_field_error("goal", "give `goals`, `ordered_goals`, `must_do` or `instruction`")
    return goal


def _add_goal_facts(problem: Problem[Any], facts: Sequence[Fact]) -> Problem[Any]:
    if not facts:
        return problem
    goal_facts = tuple(dict.fromkeys([*problem.goal.facts, *facts]))
    return Problem(problem.scene, dataclasses.replace(problem.goal, facts=goal_facts))


def _execute_plan(
    problem: Problem[Any], plan: Sequence[Action], deadline: Deadline
) -> SearchNode[Any] | None:
    verdict, node = validate_plan(problem, plan, deadline)
    # In a complete scene, a new plan can remove an assumption, for example by opening a door that has closed.
    is_unreliable = verdict.status == "assumed" and problem.scene.is_complete
    return None if verdict.status == "rejected" or is_unreliable else node


def _parse_facts_to_restore(problem: Problem[Any], goal: EpisodeGoal) -> list[Fact]:
    return _parse_known_entries(goal.facts_to_restore, problem.scene.parse_fact)


def _parse_known_entries(texts: Iterable[str], parse: Callable[[str], T]) -> list[T]:
    """Apply `parse` to each of `texts`, skipping entries whose objects no longer exist."""
    entries = []
    for text in texts:
        with suppress(ValueError):
            entries.append(parse(text))
    return entries
