"""The BEHAVIOR rules, bound to one scene."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import product

from groundplan.logic.atoms import Action, Fact, parse_action
from groundplan.logic.formulas import Formula
from groundplan.logic.goal import Goal
from groundplan.logic.inspection import ObjectDescription
from groundplan.logic.world import PreconditionError, SideEffect
from groundplan.worlds.behavior import effects, rules, serialization
from groundplan.worlds.behavior.goals import is_touching_literal, parse_goal, parse_literal, resolve_fact
from groundplan.worlds.behavior.heuristic import BehaviorHeuristic
from groundplan.worlds.behavior.mutexes import find_mutex
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.syntax import parse_expression
from groundplan.worlds.behavior.vocabulary import (
    FURTHER_INSTANCES,
    HAND_VERBS,
    PLACEHOLDER,
    VERBS,
    WILDCARD_SUFFIX,
    parse_verb,
)

_OFTEN_FIXED_TYPES = (
    *("countertop", "cabinet", "sink", "bathtub", "shower", "toilet", "window", "door"),
    *("fridge", "refrigerator", "stove", "oven", "dishwasher"),
)


class BehaviorScene:
    """A fully observed scene with its `initial` state and the goals, if any, of its BDDL problem."""

    is_complete = True
    robot = "agent"

    def __init__(self, initial: State, own_goals: Sequence[str] = ()) -> None:
        self.initial_state = initial
        self.objects = initial.objects
        self.default_goals = own_goals

    def parse_verb(self, text: str) -> str:
        """Return the canonical verb for `text`. Raises ValueError if it is unknown."""
        return parse_verb(text)

    def parse_action(self, text: str) -> Action:
        """Return the action in `text` with canonical object names.

        Raises ValueError for an unknown verb or object or a wrong argument count.
        """
        name, args = parse_action(text)
        verb = parse_verb(name)
        if len(args) != VERBS[verb]:
            expected = "1 object" if VERBS[verb] == 1 else "a neighbour and a surface"
            hint = "; what the hand holds is not named" if "PLACE" in verb else ""
            raise ValueError(f"{verb} takes {expected}, not {len(args)}{hint}")
        return Action(verb, tuple(map(self.objects.resolve_name, args)))

    def parse_fact(self, text: str) -> Fact:
        """Return the literal in `text` with canonical object names. Raises ValueError if it is invalid."""
        return resolve_fact(self.objects, parse_literal(parse_expression(text)))

    def parse_goal(self, text: str) -> Sequence[Fact | Formula]:
        """Return the facts and formulas of the goal `text`, in BDDL or call syntax.

        Raises ValueError if it is invalid.
        """
        return list(parse_goal(self.initial_state, parse_expression(text), is_benchmark=not self.is_complete))

    def parse_avoid_entry(self, text: str) -> str | Fact:
        """Return the fact or object name that the `avoid` entry `text` denotes.

        Raises ValueError if it is invalid.
        """
        if "(" not in text:
            return self.objects.resolve_name(text)
        fact = self.parse_fact(text)
        return fact._replace(predicate="touching") if is_touching_literal(parse_expression(text)) else fact

    def apply_action(self, state: State, action: Action) -> State:
        """Return the successor of `state` under `action`, or raise PreconditionError.

        Unlike the simulator, this rejects actions on the halves of an unsliced object, which no real robot
        can execute.
        """
        for name in action.args:
            if self.objects.has_property(name, "future"):
                raise PreconditionError(f"{name} does not exist yet")
            if (whole := self.objects.by_name[name].sliced_from) and not state.get_halves(whole):
                raise PreconditionError(
                    f"{name} does not exist yet; slice {whole} first", Fact("sliced", (whole,))
                )
        return rules.apply_action(state, action)

    def is_possibly_redundant(self, state: State, action: Action) -> bool:
        """Return False: no inapplicable `action` is skipped in any `state`."""
        return False

    def evaluate_fact(self, state: State, fact: Fact) -> bool:
        """Return whether the literal `fact` holds in `state`."""
        return state.is_satisfied(fact)

    def get_manipulated_objects(self, action: Action) -> Sequence[str]:
        """Return the objects that `action` manipulates.

        The reference object of NEXTTO or UNDER is excluded; a half also counts as its source object.
        """
        touched = action.args[1:] if "NEXTTO" in action.verb or "UNDER" in action.verb else action.args
        return [*touched, *(whole for name in touched if (whole := self.objects.by_name[name].sliced_from))]

    def get_primary_effect(self, before: State, action: Action) -> Fact | None:
        """Return the intended effect of `action` in the state `before`, or None unless there is
        exactly one.
        """
        intended_effects = effects.get_intended_effects(before, action)
        return intended_effects[0] if len(intended_effects) == 1 else None

    def diff_states(self, before: State, after: State) -> tuple[list[Fact], list[Fact]]:
        """Return the facts added and the facts removed between the states `before` and `after`."""
        return effects.diff_states(before, after)

    def get_side_effects(self, state: State, goal_facts: Collection[Fact]) -> list[SideEffect]:
        """Return the differences between the initial state and `state` that the goal facts do not request."""
        return effects.find_side_effects(self.initial_state, state, goal_facts)

    def find_mutex(self, facts: Sequence[Fact]) -> Sequence[Fact]:
        """Return a mutually exclusive subset of `facts`, or an empty sequence if none is detected."""
        return find_mutex(self.initial_state, facts)

    def get_assumptions(self, plan: Sequence[Action], end: State, goals: Sequence[Fact]) -> list[str]:
        """Return the assumptions of `plan` about object properties.

        A category such as `brush.n.02` determines neither all affordances of an object nor whether it is
        fixed.
        """
        used_names = dict.fromkeys(name for action in plan for name in action.args)
        uncertain_objects = (
            scene_object
            for scene_object in map(self.objects.by_name.__getitem__, used_names)
            if scene_object.assumed_properties
        )
        grasped_names = dict.fromkeys(action.args[0] for action in plan if action.verb.endswith("_GRASP"))
        fixtures = (
            name
            for name in grasped_names
            if self.objects.by_name[name].type_name.endswith(_OFTEN_FIXED_TYPES)
        )
        return [
            *(
                f"{t} is {', '.join(sorted(t.assumed_properties))}, as some of {t.category} are"
                for t in uncertain_objects
            ),
            *(f"{name} can be lifted; if not, list `fixed` among its properties" for name in fixtures),
            *self._iter_wildcard_assumptions(used_names, goals),
        ]

    def _iter_wildcard_assumptions(self, used_names: Collection[str], goals: Sequence[Fact]) -> Iterator[str]:
        for name in dict.fromkeys((*used_names, *(name for fact in goals for name in fact.args))):
            # A scene stored by version 1 may contain the wildcard itself.
            if self.objects.has_property(name, PLACEHOLDER) or name.endswith(WILDCARD_SUFFIX):
                yield f"{name} exists; the problem declares only a wildcard for its category"
        subjects = (self.objects.by_name[fact.args[0]] for fact in goals)
        for category in dict.fromkeys(s.category for s in subjects if FURTHER_INSTANCES in s.properties):
            yield f"the goal concerns no further {category} that the problem's wildcard stands for"

    def create_heuristic(self, goal: Goal) -> BehaviorHeuristic:
        """Return the search heuristic for `goal`."""
        return BehaviorHeuristic(self.initial_state, goal)

    def describe_objects(self) -> Iterable[ObjectDescription]:
        """Return each object with its category and properties."""
        objects = self.objects.by_name.values()
        return (ObjectDescription(obj.name, obj.category, sorted(obj.properties)) for obj in objects)

    def get_initial_facts(self) -> Iterable[Fact]:
        """Return all true facts of the initial state."""
        return self.initial_state.get_facts()

    def get_candidate_actions(self, state: State) -> Iterator[Action]:
        """Yield every ground action that is not ruled out by the hands' contents in `state`, unary first."""
        for verb in sorted(VERBS, key=VERBS.__getitem__):
            if VERBS[verb] == 1 or state.get_held_object(HAND_VERBS[verb][0]):
                yield from (Action(verb, args) for args in product(self.objects.by_name, repeat=VERBS[verb]))

    def encode_scene(self) -> bytes:
        """Return the initial state and the scene's own goals as deterministic bytes."""
        return serialization.encode_scene(self.initial_state, self.default_goals)
