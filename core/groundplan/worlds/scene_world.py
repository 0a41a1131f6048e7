"""`SceneWorld`: the base class for new worlds. It derives every endpoint from a state's transition rules."""

from abc import abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import msgspec

from groundplan.errors import InvalidRequest, NoPlan, TimedOut, format_unknown_name
from groundplan.logic.atoms import Action, Fact, normalize_symbol, parse_action, parse_fact
from groundplan.logic.goal import Goal, RequiredAction
from groundplan.logic.inspection import ObjectDescription
from groundplan.logic.world import Achiever, SideEffect
from groundplan.pipeline.prompt_adapter import PromptAdapter
from groundplan.pipeline.proposers import Candidate
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, SubgoalsTask, Task
from groundplan.pipeline.world_pipeline import WorldPipeline, derive_pipeline
from groundplan.planning.forward_search import search_forward
from groundplan.planning.problem import Problem, SearchNode
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.fact_world import NO_DEADLINE, FactWorld, reattribute_scene_error
from groundplan.worlds.protocol import C, S, SceneParser

_MAX_ACHIEVER_EXPANSIONS = 2000  # A heuristic has no deadline.


class SceneWorld(FactWorld[S], SceneParser[S]):
    """A fully observed world whose state is a hashable `state_type` that msgspec can encode.

    A subclass sets `name`, `state_type`, `verbs` and `predicates`, and implements `parse_scene`, `get_facts`,
    `get_candidate_actions`, `apply_action` and `create_example`.
    """

    verbs: Mapping[str, int]
    """The number of arguments of each verb. Names are in upper case."""
    predicates: Mapping[str, int]
    """The number of arguments of each predicate. Names are in upper case."""

    @abstractmethod
    def get_candidate_actions(self, state: S) -> Iterable[Action]:
        """Return every action that is applicable in `state`, in a fixed order. Others may be included."""

    def get_object_names(self, state: S) -> Collection[str]:
        """Return the names of the objects of `state`: by default, the arguments of its facts."""
        return {name for fact in self.get_facts(state) for name in fact.args}

    def search_plan(self, problem: Problem[Any], deadline: Deadline) -> SearchNode[Any]:
        """Return the final node of a plan for `problem`, by forward search. Raises NoPlan or TimedOut."""
        return search_forward(problem, lambda state: self.get_candidate_actions(state.value), deadline)

    def get_rules(self, state: S) -> "DerivedRules":
        """Return the rules that this world's methods imply, with `state` as their initial state."""
        return DerivedRules(self, DerivedState(state))

    def parse_state(self, field: str, content: Any, deadline: Deadline) -> S:
        """Return the state of the scene `content`. Errors name the request's `field`."""
        try:
            return self.load_scene(content)
        except InvalidRequest as error:
            raise reattribute_scene_error(field, error) from None

    def encode_state(self, state: S) -> bytes:
        """Return `state` as JSON, with sets and mappings sorted."""
        return msgspec.json.encode(state, order="deterministic")

    def get_capability(self, capability_type: type[C]) -> C | None:
        """Return the instance of `capability_type`. Includes the typed endpoints and model prompts."""
        if capability_type is WorldPipeline:
            return cast(C, derive_pipeline(self)._replace(planner=_SearchProposer(self)))
        if capability_type is PromptAdapter:
            return cast(C, _DerivedPromptAdapter(self))
        return super().get_capability(capability_type)


class DerivedState(NamedTuple):
    """A `SceneWorld`'s state `value`, as the planning package requires it."""

    value: Any

    def get_key(self) -> Hashable:
        """Return `value`, by which search detects duplicates."""
        return cast(Hashable, self.value)


@dataclass(frozen=True, eq=False)
class DerivedRules:
    """The planning package's `Scene` protocol, implemented with the methods of `world`."""

    world: SceneWorld[Any]
    initial_state: DerivedState
    robot = ""
    is_complete = True
    default_goals = ()

    @cached_property
    def object_names(self) -> Collection[str]:
        """The names of the scene's objects."""
        return self.world.get_object_names(self.initial_state.value)

    def parse_verb(self, text: str) -> str:
        """Return the canonical spelling of the verb `text`. Raises ValueError if it is unknown."""
        return _require_name("action", normalize_symbol(text), self.world.verbs)

    def parse_action(self, text: str) -> Action:
        """Return the action in `text`. Raises ValueError for an unknown name or a wrong arity."""
        action = parse_action(text)
        self._check_atom("action", action, self.world.verbs)
        return action

    def parse_fact(self, text: str) -> Fact:
        """Return the literal in `text`. Raises ValueError for an unknown name or a wrong arity."""
        fact = parse_fact(text)
        self._check_atom("predicate", fact, self.world.predicates)
        return fact

    def parse_goal(self, text: str) -> Sequence[Fact]:
        """Return the `goals` entry `text` as a list of one literal."""
        return [self.parse_fact(text)]

    def parse_avoid_entry(self, text: str) -> str | Fact:
        """Return the literal or the object name in the `avoid` entry `text`."""
        return (
            self.parse_fact(text) if "(" in text else _require_name("object", text.strip(), self.object_names)
        )

    def apply_action(self, state: DerivedState, action: Action) -> DerivedState:
        """Return the successor of `state` under `action`. Raises PreconditionError."""
        return DerivedState(self.world.apply_action(state.value, action, NO_DEADLINE))

    def evaluate_fact(self, state: DerivedState, fact: Fact) -> bool:
        """Return whether the literal `fact` holds in `state`. A fact that is not listed is false."""
        return (Fact(fact.predicate, fact.args) in self.world.get_facts(state.value)) == fact.positive

    def diff_states(self, before: DerivedState, after: DerivedState) -> tuple[list[Fact], list[Fact]]:
        """Return the facts added and the facts removed between `before` and `after`, sorted."""
        old, new = set(self.world.get_facts(before.value)), set(self.world.get_facts(after.value))
        return sorted(new - old), sorted(old - new)

    def get_side_effects(self, state: DerivedState, goal_facts: Collection[Fact]) -> list[SideEffect]:
        """Return the literals that changed since the initial state and are not in `goal_facts`."""
        added, removed = self.diff_states(self.initial_state, state)
        return [SideEffect(f, None) for f in (*added, *map(Fact.negate, removed)) if f not in goal_facts]

    def get_manipulated_objects(self, action: Action) -> Sequence[str]:
        """Return all arguments of `action`."""
        return action.args

    def get_primary_effect(self, before: DerivedState, action: Action) -> None:
        """Return None: the rules do not mark which effect of `action` is the intended one."""

    def is_possibly_redundant(self, state: DerivedState, action: Action) -> bool:
        """Return False: `state` is fully observed."""
        return False

    def find_mutex(self, facts: Sequence[Fact]) -> Sequence[Fact]:
        """Return an empty sequence: only search detects mutually exclusive `facts`."""
        return ()

    def get_assumptions(self, plan: Sequence[Action], end: DerivedState, goals: Sequence[Fact]) -> list[str]:
        """Return an empty list: the scene is fully observed."""
        return []

    def create_heuristic(self, goal: Goal) -> "_DerivedHeuristic":
        """Return the heuristic with which a model's goals and subgoals are validated against `goal`."""
        return _DerivedHeuristic(self, goal)

    def describe_objects(self) -> Iterable[ObjectDescription]:
        """Return the scene's objects, sorted. They have no types."""
        return (ObjectDescription(name, "object") for name in sorted(self.object_names))

    def get_initial_facts(self) -> Iterable[Fact]:
        """Return all true facts of the initial state."""
        return self.world.get_facts(self.initial_state.value)

    def get_candidate_actions(self, state: DerivedState) -> Iterable[Action]:
        """Return a superset of the actions that are applicable in `state`."""
        return self.world.get_candidate_actions(state.value)

    def _check_atom(self, category: str, atom: Action | Fact, arities: Mapping[str, int]) -> None:
        if len(atom.args) != (arity := arities[_require_name(category, atom[0], arities)]):
            raise ValueError(f"{atom[0]} takes {arity} arguments, not {len(atom.args)}")
        for name in atom.args:
            _require_name("object", name, self.object_names)


@dataclass(frozen=True)
class _DerivedHeuristic:
    """Finds each achiever by a bounded forward search."""

    rules: DerivedRules
    goal: Goal

    def get_initial_state(self) -> DerivedState:
        return self.rules.initial_state

    def order_goals(self) -> Sequence[Fact | RequiredAction]:
        return (*self.goal.facts, *self.goal.must_do)

    def get_achievers(
        self, state: DerivedState, target: Fact | RequiredAction, in_use: Collection[str]
    ) -> Iterable[Achiever]:
        facts, must_do = ((target,), ()) if isinstance(target, Fact) else ((), (target,))
        goal = replace(self.goal, facts=facts, must_do=must_do, formulas=(), ordered_goals=())
        with suppress(NoPlan, TimedOut):
            node = search_forward(
                Problem(replace(self.rules, initial_state=state), goal),
                lambda successor: self.rules.world.get_candidate_actions(successor.value),
                NO_DEADLINE,
                _MAX_ACHIEVER_EXPANSIONS,
            )
            return [node.extract_plan()]
        return []


@dataclass(frozen=True)
class _SearchProposer:
    """Answers with the plan of `world.search_plan`. Its actions also serve as subgoals."""

    world: SceneWorld[Any]

    async def propose_answer(self, task: ActionsTask | SubgoalsTask, context: Context) -> Candidate[Any]:
        with context.record_stage(task.module, "planner"):
            return Candidate(await self.repair_plan(task, [], context), "planner")

    async def repair_plan(
        self, task: ActionsTask | SubgoalsTask, plan: list[Action], context: Context
    ) -> list[Action]:
        """Return a new plan for `task`. No action of `plan` is kept."""
        return await context.worker_pool.run_job(self._find_actions, task.problem, deadline=context.deadline)

    def _find_actions(self, problem: Problem[Any], deadline: Deadline) -> list[Action]:
        return self.world.search_plan(problem, deadline).extract_plan()


class _DerivedPromptAdapter(PromptAdapter):
    """Fills the generic templates with the vocabulary of a `SceneWorld` and the facts of a task's scene."""

    def __init__(self, world: SceneWorld[Any]) -> None:
        self.world, self._scene_world = world.name, world

    def get_template_fields(self, task: Task[Any]) -> Mapping[str, str]:
        world = self._scene_world
        rules = task.scene if isinstance(task, GoalsTask) else cast(ActionsTask, task).problem.scene
        state = rules.initial_state.value
        return {
            "robot": "the robot",
            "objects": "\n".join(sorted(world.get_object_names(state))),
            "state": "\n".join(map(str, world.get_facts(state))),
            "verbs": _format_signatures(world.verbs),
            "predicates": _format_signatures(world.predicates),
            "rules": "",
        }


def _format_signatures(arities: Mapping[str, int]) -> str:
    return "\n".join(str(Action(name, ("object",) * arity)) for name, arity in arities.items())


def _require_name(category: str, name: str, known_names: Collection[str]) -> str:
    if name not in known_names:
        raise ValueError(format_unknown_name(category, name, known_names))
    return name
