"""Folds the goals of successive commands into final goals and ordered goals."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from groundplan.language.commands import InstructionError
from groundplan.logic.interpretation import Interpretation


class _Assignment(NamedTuple):
    step_index: int
    variable: Hashable
    facts: tuple[str, ...]
    is_incidental: bool
    achiever: str | None


class GoalTimeline:
    """Collects goals in execution order. A later value of a state variable overrides an earlier one.

    An overridden goal is not lost: it becomes part of `ordered_goals`, as do all goals of an instruction that
    states their order.
    """

    def __init__(self) -> None:
        self._assignments: list[_Assignment] = []
        self._latest: dict[Hashable, _Assignment] = {}
        self._boundaries: set[int] = set()
        self._step_index = 0
        self._actions: list[tuple[int, str]] = []
        self.avoid: list[str] = []

    def start_step(self, *, starts_stage: bool) -> None:
        """Begin the next command. With `starts_stage`, its goals must be reached after the earlier ones."""
        self._step_index += 1
        if starts_stage:
            self._boundaries.add(self._step_index)

    def get_facts(self, variable: Hashable) -> tuple[str, ...]:
        """Return the facts that `variable` currently requires."""
        return self._latest[variable].facts if variable in self._latest else ()

    @property
    def actions(self) -> list[str]:
        """The required actions so far."""
        return [action for _, action in self._actions]

    def add_action(self, action: str) -> None:
        """Require `action`, an entry of `must_do`."""
        self._actions.append((self._step_index, action))

    def set_goal(
        self,
        variable: Hashable,
        facts: Iterable[object],
        *,
        is_incidental: bool = False,
        achiever: str | None = None,
    ) -> None:
        """Require `facts`, in place of the earlier facts about `variable`, such as an object's location.

        An incidental goal, such as holding an object, is dropped when a later one overrides it. `achiever` is
        the action that achieves `facts`, or empty if none is needed: only `must_do` can order a goal after a
        required action. Raises `InstructionError` if one command gives `variable` two values.
        """
        assignment = _Assignment(self._step_index, variable, tuple(map(str, facts)), is_incidental, achiever)
        earlier = self._latest.pop(variable, None)
        if earlier and earlier.facts and earlier.facts != assignment.facts:
            if earlier.is_incidental:
                if not self._precedes_ordered_goal(earlier):
                    self._assignments.remove(earlier)
                else:
                    self._boundaries.add(self._step_index)
            elif earlier.step_index == self._step_index:
                conflict = " and ".join((*earlier.facts, *assignment.facts))
                raise InstructionError(f"the instruction requests both {conflict}")
            elif not any(earlier.step_index < index for index in self._boundaries):
                self._boundaries.add(self._step_index)
        self._assignments.append(assignment)
        self._latest[variable] = assignment

    def _precedes_ordered_goal(self, earlier: _Assignment) -> bool:
        """In `take the milk out, then close the fridge, then put it down`, holding the milk matters."""
        boundaries = [index for index in self._boundaries if earlier.step_index < index]
        return bool(boundaries) and any(
            min(boundaries) <= other.step_index < self._step_index and other.facts and not other.is_incidental
            for other in self._assignments
        )

    def mark_incidental(self, variable: Hashable) -> None:
        """Make the current goal of `variable` incidental, because later goals imply it."""
        if earlier := self._latest.get(variable):
            self._latest[variable] = earlier._replace(is_incidental=True)
            self._assignments[self._assignments.index(earlier)] = self._latest[variable]

    def build_interpretation(self) -> Interpretation:
        """Return the goals. Raises `InstructionError` if one is forbidden, or if their order cannot be
        kept.
        """
        facts = (fact for assignment in self._assignments for fact in assignment.facts)
        if conflict := next((fact for fact in facts if fact in self.avoid), None):
            raise InstructionError(f"the instruction both requests {conflict} and forbids it")
        # The planner performs `must_do` after the last stage, so no later goal may be a stage.
        action_index = self._actions[0][0] if self._actions else self._step_index + 1
        stages = self._build_stages([each for each in self._assignments if each.step_index < action_index])
        goals = tuple(
            dict.fromkeys(fact for assignment in self._latest.values() for fact in assignment.facts)
        )
        is_ordered = len(stages) > 1 or (bool(self._actions) and bool(self._boundaries))
        is_ordered |= any(fact not in goals for stage in stages for fact in stage)
        actions = self._actions + self._find_achievers(action_index)
        return Interpretation(
            goals=goals,
            must_do=tuple(action for _, action in sorted(actions, key=lambda entry: entry[0])),
            avoid=tuple(dict.fromkeys(self.avoid)),
            ordered_goals=stages if is_ordered else (),
        )

    def _build_stages(self, assignments: list[_Assignment]) -> tuple[tuple[str, ...], ...]:
        stages: list[list[str]] = [[]]
        boundaries = sorted(self._boundaries, reverse=True)
        for assignment in assignments:
            while boundaries and boundaries[-1] <= assignment.step_index:
                boundaries.pop()
                stages.append([])
            stages[-1] += assignment.facts
        return tuple(tuple(dict.fromkeys(stage)) for stage in stages if stage)

    def _find_achievers(self, action_index: int) -> list[tuple[int, str]]:
        """Return the actions that keep later goals in order after the required action of step
        `action_index`.
        """
        if not any(index > action_index for index in self._boundaries):
            return []
        acting_indices = {index for index, _ in self._actions}
        achievers = []
        for each in self._assignments:
            if each.step_index > action_index and each.step_index not in acting_indices and each.facts:
                if each.achiever is None:
                    raise InstructionError(f"cannot order {each.facts[0]} after {self._actions[0][1]}")
                achievers += [(each.step_index, each.achiever)] * bool(each.achiever)
        return achievers
