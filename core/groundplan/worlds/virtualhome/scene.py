"""The VirtualHome implementation of the scene protocol: the rules applied to one scene graph."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, Self

from msgspec.structs import replace

from groundplan.errors import create_field_error, format_unknown_name
from groundplan.logic.atoms import Action, Fact, normalize_symbol, parse_action, parse_fact
from groundplan.logic.goal import Goal
from groundplan.logic.inspection import ObjectDescription
from groundplan.logic.world import SideEffect
from groundplan.worlds.changes import ChangedScene, EncodedScene
from groundplan.worlds.virtualhome import (
    editing,
    effects,
    inspection,
    physical_rules,
    physical_state,
    rules,
    unity,
)
from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES
from groundplan.worlds.virtualhome.graph import SceneGraph, SceneObject, normalize_class_name, parse_graph
from groundplan.worlds.virtualhome.heuristic import VirtualHomeHeuristic
from groundplan.worlds.virtualhome.physical_heuristic import PhysicalHeuristic
from groundplan.worlds.virtualhome.preconditions import make_fact
from groundplan.worlds.virtualhome.script import UNITY_SPELLINGS, is_script_line, parse_script_line
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import (
    HANDS,
    OPPOSITE,
    POSTURES,
    RELATION_ALIASES,
    RELATIONS,
    STATES,
)

_VERB_ALIASES = {"PUT": "PUTBACK", "GOTO": "WALK"} | dict.fromkeys(
    ("LOOKATSHORT", "LOOKATMEDIUM", "LOOKATLONG"), "LOOKAT"
)
_NON_CONTACT_VERBS = (*effects.NAVIGATION_VERBS, "TURNTO", "LOOKAT", "POINTAT", "WATCH", "GREET")
_FACT_RELATIONS = (*RELATIONS, "HOLDS")  # HOLDS matches either hand.
_ARITY_LABELS = ("no objects", "1 object", "2 objects")


class VirtualHomeScene:
    """The scene graph `graph`, its initial state and the rules.

    A complete scene has the physical rules. The partial scene of a benchmark prompt has the simulator's.
    """

    is_complete = True
    default_goals = ()
    skill_sets: Mapping[str, Collection[str]] = {"unity": UNITY_SPELLINGS.keys()}

    def __init__(self, graph: SceneGraph) -> None:
        self._source_graph = graph  # Scene ids are hashes of the graph as it was given.
        self.graph = unity.convert_sitting_edges(graph) if self.is_complete else graph
        create_state = physical_state.create_initial_state if self.is_complete else State.from_graph
        self.initial_state = create_state(self.graph)
        self.robot = str(graph.robot)

    def parse_verb(self, text: str) -> str:
        """Return the canonical verb for `text`. Raises `ValueError` if it is unknown."""
        if text in VERB_SIGNATURES:
            return text
        verb = normalize_symbol(text).replace("-", "").replace("_", "")
        verb = _VERB_ALIASES.get(verb, verb)
        if verb not in VERB_SIGNATURES:
            raise ValueError(format_unknown_name("action", text.strip(), VERB_SIGNATURES))
        return verb

    def parse_action(self, text: str) -> Action:
        """Parse `text`, which is `VERB(object, ...)` or a script line, into an action with canonical names.

        Raises `ValueError` for an unknown name or a wrong arity.
        """
        if is_script_line(text):
            name, script_names = parse_script_line(text)
            args = tuple(map(self._resolve_instance_number, script_names))
        else:
            name, args = parse_action(text)
        verb = self.parse_verb(name)
        if len(args) != len(VERB_SIGNATURES[verb]):
            raise ValueError(f"{verb} takes {_ARITY_LABELS[len(VERB_SIGNATURES[verb])]}, not {len(args)}")
        return Action(verb, self._canonicalize_names(args))

    def parse_fact(self, text: str) -> Fact:
        """Parse `text` into a fact with canonical names.

        Raises `ValueError` for an unknown name or a wrong arity.
        """
        name, args, positive = parse_fact(text)
        predicate = RELATION_ALIASES.get(name, name)
        arities = [1] * (name in STATES) + [2] * (predicate in _FACT_RELATIONS)
        if not arities:
            raise ValueError(format_unknown_name("state or relation", name, [*STATES, *_FACT_RELATIONS]))
        if len(args) not in arities:
            hint = "; the state is CLOSED" if name == "CLOSE" and len(args) == 1 else ""
            raise ValueError(
                f"{name} takes {' or '.join(_ARITY_LABELS[n] for n in arities)}, not {len(args)}{hint}"
            )
        return Fact(predicate, self._canonicalize_names(args), positive)

    def parse_goal(self, text: str) -> Sequence[Fact]:
        """Parse the `goals` entry `text` into a list of one fact."""
        return [self.parse_fact(text)]

    def parse_avoid_entry(self, text: str) -> str | Fact:
        """Parse the `avoid` entry `text` into a fact or an object name.

        A room becomes the fact that the robot is inside it.
        """
        if "(" in text:
            return self.parse_fact(text)
        obj = self.graph.find_object(text)
        return make_fact("INSIDE", self.graph.robot, obj) if obj.is_room else str(obj)

    def apply_action(self, state: State, action: Action) -> State:
        """Return the successor of `state` under `action`, or raise `PreconditionError`."""
        apply_rule = physical_rules.apply_action if self.is_complete else rules.apply_action
        return apply_rule(state, action.verb, self._get_objects(action.args))

    def bind_avoided_facts(self, facts: Sequence[Fact]) -> Self:
        """Return a copy of this scene in which no walk crosses a room that one of `facts` forbids."""
        bound = copy(self)
        bound.initial_state = replace(self.initial_state, avoided_facts=frozenset(facts))
        return bound

    def is_possibly_redundant(self, state: State, action: Action) -> bool:
        """Return False: in a fully observed scene, no effect of `action` can already hold unobserved."""
        return False

    def evaluate_fact(self, state: State, fact: Fact) -> bool:
        """Return whether `fact` is true in `state`."""
        evaluate = physical_state.evaluate_fact if self.is_complete else rules.evaluate_fact
        return evaluate(state, fact)

    def get_manipulated_objects(self, action: Action) -> Sequence[str]:
        """Return the names of the objects that `action` touches. Approaching or looking touches none."""
        return () if action.verb in _NON_CONTACT_VERBS else action.args

    def get_primary_effect(self, before: State, action: Action) -> Fact | None:
        """Return the primary effect of `action` in the given state, or None if it has none."""
        if self.is_complete and action.verb in effects.DROPPING_VERBS:
            return Fact(effects.DROPPED, action.args)
        return effects.get_primary_effect(before, action.verb, self._get_objects(action.args))

    def diff_states(self, before: State, after: State) -> tuple[list[Fact], list[Fact]]:
        """Return `(added, removed)`: the facts that differ between the two states."""
        return effects.diff_states(before, after)

    def get_side_effects(self, state: State, goal_facts: Collection[Fact]) -> list[SideEffect]:
        """Return the unrequested differences between the initial state and `state`, in undo order."""
        return effects.find_side_effects(self.initial_state, state, goal_facts)

    def find_mutex(self, facts: Sequence[Fact]) -> Sequence[Fact]:
        """Return a mutually exclusive subset of `facts`, or an empty sequence if none is detected."""
        mutex_groups: dict[tuple[str, ...], list[Fact]] = defaultdict(list)
        for goal in facts:
            for mutex_key in self._get_mutex_keys(goal):
                mutex_groups[mutex_key].append(goal)
        for group in mutex_groups.values():
            if len(group) > 1 and not all(self.evaluate_fact(self.initial_state, goal) for goal in group):
                return group
        carried = {goal.args: goal for goal in facts if goal.positive and goal.predicate.startswith("HOLDS")}
        return (
            list(carried.values())
            if len(carried) > max(2, len(self.initial_state.get_held_objects()))
            else ()
        )

    def get_assumptions(self, plan: Sequence[Action], end: State, goals: Sequence[Fact]) -> list[str]:
        """Return the assumptions of the steps that lead to `end`, and the `goals` that hold there physically
        but not in the simulator's graph.
        """
        return [
            *dict.fromkeys(end.step_assumptions),
            *(
                f"{goal} holds, because objects move with what they are on or in; the simulator detaches them"
                for goal in goals
                if not physical_state.is_confirmed_by_simulator(end, goal)
            ),
        ]

    def create_heuristic(self, goal: Goal) -> VirtualHomeHeuristic:
        """Return the search heuristic for `goal`."""
        return (PhysicalHeuristic if self.is_complete else VirtualHomeHeuristic)(self.initial_state, goal)

    def describe_objects(self) -> Iterable[ObjectDescription]:
        """Return each node with its class name and properties."""
        objects = self.graph.objects.values()
        return (ObjectDescription(str(obj), obj.class_name, sorted(obj.properties)) for obj in objects)

    def get_initial_facts(self) -> Iterable[Fact]:
        """Return the initial states and locations of all objects, and the robot's relations."""
        return inspection.iter_object_facts(self.initial_state, self.graph.objects.values())

    def get_candidate_actions(self, state: State) -> Iterable[Action]:
        """Return a superset of the actions that are applicable in `state`."""
        return inspection.iter_candidate_actions(state)

    def encode_scene(self) -> bytes:
        """Return the scene graph as deterministic MessagePack bytes."""
        return editing.encode_graph(self._source_graph)

    def _get_objects(self, names: tuple[str, ...]) -> list[SceneObject]:
        return list(map(self.graph.objects_by_name.__getitem__, names))

    def _canonicalize_names(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(str, map(self.graph.find_object, names)))

    def _resolve_instance_number(self, name: str) -> str:
        """Return the class name of the script object `name` if its number means "the only instance".

        Scripts that are written without a graph number the instances of each class from 1.
        """
        class_name, _, number = name.rpartition(".")
        if number == "1" and len(self.graph.objects_by_class.get(normalize_class_name(class_name), ())) == 1:
            return class_name
        return name

    def _get_mutex_keys(self, goal: Fact) -> list[tuple[str, ...]]:
        """Return the mutex groups of `goal`.

        No action makes two different facts of one group true together.
        """
        predicate, args, positive = goal
        if not positive:
            return []
        if len(args) == 1:
            pair = POSTURES if predicate in POSTURES else sorted([predicate, OPPOSITE[predicate]])
            return [(*pair, *args)]
        if predicate in HANDS:
            return [(predicate, args[0]), ("held", args[1])]
        if predicate == "INSIDE" and args[0] == self.robot:
            return [("room", self.robot)]
        return []


def parse_scene(scene: Any) -> VirtualHomeScene:
    """Return a `VirtualHomeScene` for `scene`: a simulator graph, an `EncodedScene`, a `ChangedScene` or a
    parsed scene.

    Raises:
        InvalidRequest: The graph or a change is invalid, or the robot is in no room.
    """
    match scene:
        case VirtualHomeScene():
            return scene
        case EncodedScene(content):
            return VirtualHomeScene(editing.decode_graph(content))
        case ChangedScene():
            return _apply_scene_changes(scene)
    parsed = VirtualHomeScene(graph := parse_graph(scene))
    if not _has_robot_room(parsed) and not graph.is_robot_implicit:
        cause = f"{parsed.robot} is in no room: add an INSIDE edge to a node whose category is 'Rooms'"
        raise create_field_error("scene.edges", cause)
    return parsed


def _apply_scene_changes(changed: ChangedScene) -> VirtualHomeScene:
    before = VirtualHomeScene(editing.add_appeared_objects(changed.scene.graph, changed))
    after = VirtualHomeScene(editing.apply_changes(before.graph, changed, before.parse_fact))
    if _has_robot_room(changed.scene) and not _has_robot_room(after):
        cause = f"the changes leave {after.robot} in no room: add an INSIDE fact for its room"
        raise create_field_error("scene_changes", cause)
    if len(rooms := _get_robot_rooms(after.initial_state)) > max(
        1, len(_get_robot_rooms(changed.scene.initial_state))
    ):
        cause = f"the changes leave {after.robot} in both {rooms[0]} and {rooms[1]}: remove one INSIDE fact"
        raise create_field_error("scene_changes", cause)
    return after


def _has_robot_room(scene: VirtualHomeScene) -> bool:
    return scene.initial_state.get_room(scene.graph.robot) is not None


def _get_robot_rooms(state: State) -> list[SceneObject]:
    return [obj for obj in state.get_objects(state.inside.get_targets(state.robot.id)) if obj.is_room]
