"""A partially observed scene from a benchmark prompt: an object state that the prompt omits is unknown."""

from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.formulas import iter_condition_facts
from groundplan.logic.goal import Goal
from groundplan.logic.world import PreconditionError, RedundantActionError
from groundplan.worlds.behavior import rules
from groundplan.worlds.behavior.heuristic import BehaviorHeuristic
from groundplan.worlds.behavior.initial_state import InitialConditions
from groundplan.worlds.behavior.scene import BehaviorScene
from groundplan.worlds.behavior.state import Flag, State
from groundplan.worlds.behavior.vocabulary import DIRT_STATES, PROPERTY_FOR_STATE

_USUALLY_OPEN_TYPES = ("carton",)
_DEFAULT_ASSUMPTIONS = [
    "each thing that is moved is small enough to lift, and fits where it goes",
    "the prompt states every relation, and every state that the plan does not set",
]


class PartialScene(BehaviorScene):
    """A scene built from the facts in `start`, with unknown values for omitted object states; `goal`
    determines which dirt states are among them. The planner relies on no unknown value. A plan from another
    source is validated on the most likely values, which are reported as assumptions.
    """

    is_complete = False

    def __init__(self, start: InitialConditions, goal: Goal) -> None:
        stated = {(fact.predicate, fact.args[0]) for fact in start.stated_facts}
        unknown_flags = frozenset(
            flag for flag in _iter_settable_flags(start.state, goal) if flag not in stated
        )
        self._conservative_state = replace(start.state, unknown_flags=unknown_flags)
        objects_by_name = start.state.objects.by_name
        likely_flags = (
            flag
            for flag in unknown_flags
            if flag[0] == "open" and objects_by_name[flag[1]].type_name in _USUALLY_OPEN_TYPES
        )
        super().__init__(replace(start.state.set_flags(True, *likely_flags), is_lenient=True))

    def apply_action(self, state: State, action: Action) -> State:
        """Return the successor of `state` under `action`, skipping a redundant action if `state.is_lenient`.

        Raises PreconditionError if `action` is not applicable.
        """
        try:
            return rules.apply_action(state, action)
        except RedundantActionError:
            if state.is_lenient:
                return state
            raise

    def get_assumptions(self, plan: Sequence[Action], end: State, goals: Sequence[Fact]) -> list[str]:
        """Return the assumptions about unknown object states under which `plan` achieves `goals`, followed by
        the general ones.
        """
        unknown_flags = self._conservative_state.unknown_flags
        if (final_state := self._simulate_conservatively(plan)) and all(map(final_state.is_satisfied, goals)):
            resolved_flags = sorted(unknown_flags - final_state.unknown_flags)
            lines = [
                f"{state}({name}) is not stated; a step that finds it already set is passed over"
                for state, name in resolved_flags
            ]
        else:
            used_names = set(chain(*(step.args for step in plan), *(fact.args for fact in goals)))
            used_names |= {
                container for name in used_names for _, container in self.initial_state.iter_ancestors(name)
            }
            assumed_facts = (
                Fact(s, (name,), (s, name) in self.initial_state.flags)
                for s, name in sorted(unknown_flags)
                if name in used_names
            )
            lines = [f"{fact} at the start" for fact in assumed_facts]
        return [*lines, *super().get_assumptions(plan, end, goals), *_DEFAULT_ASSUMPTIONS]

    def create_heuristic(self, goal: Goal) -> BehaviorHeuristic:
        """Return a search heuristic for `goal` whose initial state leaves omitted object states unknown."""
        return BehaviorHeuristic(self._conservative_state, goal)

    def _simulate_conservatively(self, plan: Sequence[Action]) -> State | None:
        """Return the final state of `plan`, or None if a step is inapplicable without assumptions about
        unknown flags.
        """
        state = self._conservative_state
        for action in plan:
            try:
                state = rules.apply_action(state, action)
            except RedundantActionError:
                continue
            except PreconditionError:
                return None
        return state


def _iter_settable_flags(start: State, goal: Goal) -> Iterator[Flag]:
    """Yield the flags that a plan can set directly. Any other omitted flag has to be assumed false."""
    get_with_property = start.objects.get_with_property
    for state in ("open", "toggled_on", "frozen", "soaked"):
        yield from ((state, name) for name in get_with_property(PROPERTY_FOR_STATE[state]))
    cloths = set(get_with_property("cleaning_tool")).intersection(get_with_property("soakable"))
    has_water = (
        get_with_property("sink")
        or get_with_property("teapot")
        or any(start.is_known("soaked", cloth) for cloth in cloths)
    )
    is_removable = {"dusty": get_with_property("cleaning_tool"), "stained": cloths and has_water}
    dirt_formulas = (
        formula for formula in goal.formulas if any(dirt in formula.text for dirt in DIRT_STATES)
    )
    for dirt, (name, *_), positive in chain(
        goal.facts, *(iter_condition_facts(formula.condition) for formula in dirt_formulas)
    ):
        if (
            not positive
            and is_removable.get(dirt)
            and start.objects.has_property(name, PROPERTY_FOR_STATE[dirt])
        ):
            yield dirt, name
