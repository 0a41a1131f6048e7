"""A planning problem, and the single implementation that checks an action against the scene and the goal."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Generic, TypeVar

import msgspec

from groundplan.errors import TooLarge, create_field_error
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.formulas import Formula, count_cases, find_witness
from groundplan.logic.goal import MAX_CASES, MAX_STAGE_ENTRIES, Goal, GoalStage, RequiredAction
from groundplan.logic.world import (
    AffordanceError,
    PreconditionError,
    RoutingScene,
    S,
    Scene,
    SideEffect,
    SkillSetProvider,
)

T = TypeVar("T")
_BARE_VERB = re.compile(r"([^(),\[]++)(?:\(\s*+\))?")


class SearchNode(msgspec.Struct, Generic[S], frozen=True):
    """A state reached by a plan prefix, with the last action and a link to the parent node."""

    state: S
    completed_required_count: int = 0
    action: Action | None = None
    parent: "SearchNode[S] | None" = None
    prior_stage_count: int = 0
    """The number of stages of `ordered_goals` that were reached before `state`."""

    def get_path(self) -> list["SearchNode[S]"]:
        """Return the nodes from the root to this node. Index `n` is the node after `n` actions."""
        nodes = [self]
        while nodes[-1].parent is not None:
            nodes.append(nodes[-1].parent)
        return nodes[::-1]

    def iter_transitions(self) -> Iterator[tuple["SearchNode[S]", Action, "SearchNode[S]"]]:
        """Iterate over `(parent, action, child)` for each action on the path to this node."""
        return ((node.parent, node.action, node) for node in self.get_path() if node.parent and node.action)

    def extract_plan(self) -> list[Action]:
        """Return the actions on the path to this node."""
        return [action for _, action, _ in self.iter_transitions()]


@dataclass(frozen=True)
class Problem(Generic[S]):
    """A scene and the goal to achieve in it."""

    scene: Scene[S]
    goal: Goal

    def apply_action(self, node: SearchNode[S], action: Action) -> SearchNode[S]:
        """Return the successor of `node` under `action`.

        Raises:
            PreconditionError: The world's rules or the goal's constraints forbid `action`.
        """
        scene, goal = self.scene, self.goal
        self.check_action_constraints(action)
        state = scene.apply_action(node.state, action)
        if goal.avoid_facts and (fact := self.find_forbidden_fact(state)):
            raise PreconditionError(f"it would bring about {fact}, which is to be avoided")
        completed_count = node.completed_required_count
        if completed_count < len(goal.must_do) and goal.must_do[completed_count].is_satisfied_by(action):
            completed_count += not scene.is_possibly_redundant(node.state, action)
        return SearchNode(state, completed_count, action, node, self.count_reached_stages(node))

    def check_action_constraints(self, action: Action) -> None:
        """Raise PreconditionError if `skills`, an avoided object or an exclusion forbids `action` in every
        state.
        """
        goal = self.goal
        if not goal.is_verb_allowed(action.verb):
            raise AffordanceError(f"{action.verb} is not among the robot's skills")
        if goal.excluded_actions and action in goal.excluded_actions:
            raise PreconditionError("it is excluded from this episode")
        if goal.avoid_objects:
            for name in goal.avoid_objects.intersection(self.scene.get_manipulated_objects(action)):
                raise AffordanceError(f"{name} is to be avoided")

    def count_reached_stages(self, node: SearchNode[S]) -> int:
        """Return the number of stages of `ordered_goals` that the path to `node` reaches in order.

        The next stage is reached in a state where it holds, unless it was achieved early.
        """
        count, stages = node.prior_stage_count, self.goal.ordered_goals
        while count < len(stages) and not self.find_unsatisfied_condition(node.state, stages[count]):
            if node.parent and count == node.prior_stage_count:
                # The parent did not reach this stage, so it is early if it held there.
                if not self.find_unsatisfied_condition(node.parent.state, stages[count]):
                    break
            elif self.find_early_achiever(node, count):
                break
            count += 1
        return count

    def find_early_achiever(self, node: SearchNode[S], stage_index: int) -> SearchNode[S] | None:
        """Return the node whose action achieved the stage `stage_index` early, or None.

        The stage holds at `node`. It is early if an action before the last one made it true, and that action
        achieved no condition of an earlier, unreached stage. A stage that has always held is not early.
        """
        stages, achiever = self.goal.ordered_goals, node
        while (parent := achiever.parent) and not self.find_unsatisfied_condition(
            parent.state, stages[stage_index]
        ):
            achiever = parent
        if parent is None or achiever is node:
            return None
        serves_earlier_stage = any(
            self._evaluate_condition(achiever.state, condition)
            and not self._evaluate_condition(parent.state, condition)
            for stage in stages[achiever.prior_stage_count : stage_index]
            for condition in stage.conditions
        )
        return None if serves_earlier_stage else achiever

    def _evaluate_condition(self, state: S, condition: Fact | Formula) -> bool:
        if isinstance(condition, Fact):
            return self.scene.evaluate_fact(state, condition)
        return find_witness(condition.condition, partial(self.scene.evaluate_fact, state)) is not None

    def find_unsatisfied_condition(self, state: S, goal: Goal | GoalStage) -> Fact | Formula | None:
        """Return the first of the facts and formulas of `goal` that is false in `state`, or None."""
        for fact in goal.facts:
            if not self.scene.evaluate_fact(state, fact):
                return fact
        for formula in goal.formulas:
            if not self._evaluate_condition(state, formula):
                return formula
        return None

    def find_forbidden_fact(self, state: S) -> Fact | None:
        """Return the first of the goal's `avoid_facts` that holds in `state`, or None."""
        return next((fact for fact in self.goal.avoid_facts if self.scene.evaluate_fact(state, fact)), None)

    def find_unsatisfied_goal(
        self, node: SearchNode[S]
    ) -> GoalStage | Fact | Formula | RequiredAction | None:
        """Return the first stage, fact, formula or required action that `node` does not satisfy, or None."""
        if (stage_count := self.count_reached_stages(node)) < len(self.goal.ordered_goals):
            return self.goal.ordered_goals[stage_count]
        if condition := self.find_unsatisfied_condition(node.state, self.goal):
            return condition
        return next(iter(self.goal.must_do[node.completed_required_count :]), None)

    def get_goal_facts(self, state: S, stage: GoalStage | None = None) -> tuple[Fact, ...]:
        """Return the facts of `stage`, by default of the final goal, and those that satisfy its formulas in
        `state`.
        """
        goal = stage or self.goal
        evaluate_fact = partial(self.scene.evaluate_fact, state)
        chosen = (
            fact for formula in goal.formulas for fact in find_witness(formula.condition, evaluate_fact) or ()
        )
        return *goal.facts, *chosen

    def _get_requested_stage_facts(self, node: SearchNode[S]) -> Iterator[Fact]:
        """Iterate over the facts of the stages that `node` reaches, unless a later stage contradicts them."""
        facts_by_subject: dict[tuple[str, ...], list[Fact]] = {}
        for ancestor in node.get_path():
            for stage in self.goal.ordered_goals[
                ancestor.prior_stage_count : self.count_reached_stages(ancestor)
            ]:
                for fact in self.get_goal_facts(ancestor.state, stage):
                    compatible = [
                        earlier
                        for earlier in facts_by_subject.get(fact.args[:1], ())
                        if earlier[:2] != fact[:2] and not self.scene.find_mutex([earlier, fact])
                    ]
                    facts_by_subject[fact.args[:1]] = [*compatible, fact]
        return chain.from_iterable(facts_by_subject.values())

    def get_side_effects(self, node: SearchNode[S]) -> list[SideEffect]:
        """Return the side effects of the plan that ends at `node`.

        The list is empty for a partial scene, whose initial state is not fully known.
        """
        if not self.scene.is_complete:
            return []
        goal_facts = set(self.get_goal_facts(node.state))
        if self.goal.ordered_goals:
            goal_facts.update(self._get_requested_stage_facts(node))
        if self.goal.must_do:
            for before, action, after in node.iter_transitions():
                if after.completed_required_count > before.completed_required_count and (
                    fact := self.scene.get_primary_effect(before.state, action)
                ):
                    goal_facts.add(fact)
        return self.scene.get_side_effects(node.state, goal_facts)


def parse_planning_problem(
    scene: Scene[S],
    goals: Sequence[str],
    must_do: Sequence[str] = (),
    avoid: Sequence[str] = (),
    skills: Sequence[str] | None = None,
    ordered_goals: Sequence[Sequence[str]] = (),
) -> Problem[S]:
    """Return the problem that the request fields with the names of the parameters define in `scene`.

    Raises:
        InvalidRequest: An entry is invalid. The error names its field and index.
        TooLarge: The goals range over more than `MAX_CASES` cases, or the stages have more than
            `MAX_STAGE_ENTRIES` entries.
    """
    avoided = parse_entries("avoid", avoid, scene.parse_avoid_entry)
    if (entry_count := sum(map(len, ordered_goals))) > MAX_STAGE_ENTRIES:
        raise TooLarge(
            f"ordered_goals: {entry_count} entries in total; the limit is {MAX_STAGE_ENTRIES}",
            field="ordered_goals",
        )
    stage_fields = {f"ordered_goals[{index}]": texts for index, texts in enumerate(ordered_goals)}
    *stages, final_stage = _parse_stages(scene, stage_fields | {"goals": goals})
    goal = Goal(
        facts=final_stage.facts,
        formulas=final_stage.formulas,
        ordered_goals=tuple(stages),
        must_do=tuple(parse_entries("must_do", must_do, lambda text: _parse_required_action(scene, text))),
        avoid_objects=frozenset(entry for entry in avoided if isinstance(entry, str)),
        avoid_facts=tuple(entry for entry in avoided if isinstance(entry, Fact)),
        skills=None if skills is None else _parse_skills(scene, skills),
    )
    if goal.avoid_facts and isinstance(scene, RoutingScene):
        return Problem(scene.bind_avoided_facts(goal.avoid_facts), goal)
    return Problem(scene, goal)


def parse_entries(field: str, texts: Iterable[str], parse: Callable[[str], T]) -> list[T]:
    """Return `parse` applied to each of `texts`.

    A ValueError becomes an InvalidRequest error for `field[index]`.
    """
    entries = []
    for index, text in enumerate(texts):
        try:
            entries.append(parse(text))
        except ValueError as error:
            raise create_field_error(f"{field}[{index}]", str(error)) from None
    return entries


def _parse_stages(scene: Scene[Any], texts_by_field: Mapping[str, Sequence[str]]) -> Iterator[GoalStage]:
    """Yield the conditions of each field in `texts_by_field`. All fields share the `MAX_CASES` limit."""
    cases = 0

    def parse_goal_entry(field: str, text: str) -> Sequence[Fact | Formula]:
        nonlocal cases
        parts = scene.parse_goal(text)
        cases += sum(count_cases(part.condition) if isinstance(part, Formula) else 1 for part in parts)
        if cases > MAX_CASES:
            raise TooLarge(f"{field}: their quantifiers range over more than {MAX_CASES} cases", field=field)
        return parts

    for field, texts in texts_by_field.items():
        conditions = dict.fromkeys(chain(*parse_entries(field, texts, partial(parse_goal_entry, field))))
        yield GoalStage(
            tuple(part for part in conditions if isinstance(part, Fact)),
            tuple(part for part in conditions if isinstance(part, Formula)),
        )


def _parse_skills(scene: Scene[Any], texts: Sequence[str]) -> frozenset[str]:
    """Return the verbs that `texts` lists, singly or by the name of one of the scene's skill sets."""
    skill_sets = scene.skill_sets if isinstance(scene, SkillSetProvider) else {}
    verb_groups = parse_entries(
        "skills", texts, lambda text: skill_sets.get(text.strip().lower()) or [scene.parse_verb(text)]
    )
    return frozenset(chain(*verb_groups))


def _parse_required_action(scene: Scene[Any], text: str) -> RequiredAction:
    options = []
    for option in text.split("|"):
        bare_verb = _BARE_VERB.fullmatch(option.strip())
        options.append(Action(scene.parse_verb(bare_verb[1])) if bare_verb else scene.parse_action(option))
    return RequiredAction(tuple(dict.fromkeys(options)))
