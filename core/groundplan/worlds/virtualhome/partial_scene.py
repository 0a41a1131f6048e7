"""The partially observed scene of a benchmark prompt, completed so that a plan works for any omitted values.

A prompt shows only what the task changes. An unobserved OPEN/CLOSED or ON/OFF state is stored as both values,
which makes the planner set it explicitly. This is safe because the benchmark skips a step whose effect
already holds. Facts that no action can establish are assumed and listed in the verdict, as is any unobserved
state that an externally supplied plan relies on.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations

from msgspec.structs import replace

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.world import PreconditionError
from groundplan.worlds.virtualhome.affordances import has_affordance
from groundplan.worlds.virtualhome.graph import Adjacency, SceneGraph, SceneObject
from groundplan.worlds.virtualhome.heuristic import VERB_FOR_STATE
from groundplan.worlds.virtualhome.preconditions import WITHIN_REACH, make_fact
from groundplan.worlds.virtualhome.rules import STATE_BY_TOGGLE_VERB, apply_action
from groundplan.worlds.virtualhome.scene import VirtualHomeScene
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import HANDS, OPPOSITE, POSTURES, RELATIONS, ROOM_CLASSES

EdgeTriple = tuple[int, str, int]
_SYNTHETIC_ID = re.compile(r"\.-\d+")
_SEAT_PROPERTIES = ("SITTABLE", "LIEABLE")
_ACCESS_VERBS = ("GRAB", "TOUCH", "WATCH", "PUSH", "PULL", "MOVE")  # Blocked by a closed container.


@dataclass
class PartialGraph:
    """The objects, edges and states given in a prompt. Objects named without an id get negative ids."""

    objects: dict[int, SceneObject] = field(default_factory=dict)
    edges: list[EdgeTriple] = field(default_factory=list)
    fully_observed_ids: set[int] = field(default_factory=set)  # objects with all states given
    grounding_assumptions: list[str] = field(default_factory=list)  # how ambiguous names were resolved

    def get_or_add_object(self, class_name: str, object_id: int) -> SceneObject:
        """Return the object `object_id`, adding it with `class_name` and no properties if the prompt does not
        list it.
        """
        if object_id not in self.objects:
            self.objects[object_id] = SceneObject(
                object_id, class_name, frozenset(), frozenset(), class_name in ROOM_CLASSES
            )
        return self.objects[object_id]

    def add_edge(self, source: SceneObject, relation: str, target: SceneObject) -> None:
        """Add a `relation` edge from `source` to `target`."""
        self.edges.append((source.id, relation, target.id))

    def add_synthetic_object(self, class_name: str, *, is_room: bool = False) -> SceneObject:
        """Add and return an object of `class_name` with an unused negative id."""
        object_id = -len(self.objects) - 1
        while object_id in self.objects:
            object_id -= 1
        return self.objects.setdefault(
            object_id, SceneObject(object_id, class_name, frozenset(), frozenset(), is_room)
        )

    def get_objects_by_class(self, class_name: str) -> list[SceneObject]:
        """Return the objects whose class is `class_name`."""
        return [obj for obj in self.objects.values() if obj.class_name == class_name]

    def get_robot(self) -> SceneObject:
        """Return the character with the lowest id, adding a synthetic one if there is none."""
        return min(
            self.get_objects_by_class("character") or [self.add_synthetic_object("character")],
            key=lambda t: t.id,
        )


class PartialScene(VirtualHomeScene):
    """The scene obtained by completing `partial_graph` for `goals`.

    The constructor mutates `partial_graph`.
    """

    is_complete = False

    def __init__(self, partial_graph: PartialGraph, goals: Sequence[Fact]) -> None:
        completion = _GraphCompleter(partial_graph, goals)
        self._fully_observed_ids = partial_graph.fully_observed_ids
        self._is_posture_unknown = completion.is_posture_unknown
        super().__init__(completion.build_graph())
        self._initial_assumptions = [*partial_graph.grounding_assumptions, *completion.assumed_facts]
        self._completion = completion

    @cached_property
    def possible_containers(self) -> dict[str, list[SceneObject]]:
        """The containers that each object may be inside, by object name.

        Lazy, because verification does not need it.
        """
        return self._completion.find_possible_containers(self.initial_state)

    def apply_action(self, state: State, action: Action) -> State:
        """Return the successor of `state` under `action`, or raise `PreconditionError`.

        A conservative state also checks the unobserved posture and possible containers. Otherwise unknown
        preconditions are assumed to hold and recorded in the successor.
        """
        objects = self._get_objects(action.args)
        for obj in objects:
            if obj.id < 0:
                raise PreconditionError(f"the prompt gives no id for {obj.class_name}")
        if not state.is_conservative:
            return self._apply_optimistically(state, action, objects)
        if action.verb != "STANDUP" and (posture := self._get_placeholder_posture(state)):
            reason = f"{self.robot} may be sitting or lying: stand up first"
            raise PreconditionError(reason, make_fact(posture, state.robot, positive=False))
        if action.verb in _ACCESS_VERBS:
            for container in self.possible_containers.get(action.args[0], ()):
                if "CLOSED" in state.get_object_states(container):
                    reason = f"{action.args[0]} may be inside {container}: open that first"
                    raise PreconditionError(reason, make_fact("OPEN", container))
        return super().apply_action(state, action)

    def evaluate_fact(self, state: State, fact: Fact) -> bool:
        """Return whether `fact` is true in `state`.

        An unknown fact counts as true unless the state is conservative.
        """
        return super().evaluate_fact(state, fact) or (
            not state.is_conservative and self._is_possible_value(state, fact)
        )

    def is_possibly_redundant(self, state: State, action: Action) -> bool:
        """Return whether `state` is conservative and the effect of `action` may already hold unobserved."""
        if action.verb in STATE_BY_TOGGLE_VERB:
            return state.is_conservative and self._is_possible_value(
                state, Fact(STATE_BY_TOGGLE_VERB[action.verb], action.args)
            )
        return state.is_conservative and self._get_placeholder_posture(state) is not None

    def get_assumptions(self, plan: Sequence[Action], end: State, goals: Sequence[Fact]) -> list[str]:
        """Return the unobserved facts that `plan` and its goals rely on, as text. The list is never empty."""
        unverified_goals = [goal for goal in goals if not VirtualHomeScene.evaluate_fact(self, end, goal)]
        assumed = [
            str(assumption)
            for assumption in (*self._initial_assumptions, *end.assumed_facts, *unverified_goals)
        ]
        if self.graph.robot.id not in self._fully_observed_ids and not self._is_posture_unknown:
            assumed.append(f"{self.robot} is standing")
        for action in plan:
            assumed += self._iter_action_assumptions(action)
        without_synthetic_ids = (_SYNTHETIC_ID.sub("", text) if ".-" in text else text for text in assumed)
        return list(dict.fromkeys(without_synthetic_ids)) or [
            "nothing that the prompt leaves out blocks a step"
        ]

    def _apply_optimistically(self, state: State, action: Action, objects: list[SceneObject]) -> State:
        """Apply `action` for verification: assume that each unknown precondition holds, and record the
        assumption.
        """
        state = replace(state)
        if action.verb not in ("STANDUP", "SLEEP", "WAKEUP") and self._get_placeholder_posture(state):
            state.set_posture(None)
            state.assumed_facts += tuple(
                make_fact(posture, state.robot, positive=False) for posture in POSTURES
            )
        if action.verb == "WATCH":
            robot_room, object_room = state.get_room(state.robot), state.get_room(objects[0])
            if (
                robot_room
                and robot_room is not object_room
                and (_is_placeholder_room(robot_room) or _is_placeholder_room(object_room))
            ):
                state.inside = state.inside.remove_node_edges(objects[0].id).add_edges(
                    [(objects[0].id, robot_room.id)]
                )
                state.assumed_facts += (make_fact("IN_ONE_ROOM", state.robot, objects[0]),)
        if action.verb == "FIND" and self._is_possibly_near(state, objects[0]):
            state.add_close_edges(state.robot, [objects[0].id])
            state.assumed_facts += (make_fact(WITHIN_REACH, objects[0]),)
        while True:
            try:
                return apply_action(state, action.verb, objects)
            except PreconditionError as error:
                precondition = error.required_fact
                if (
                    not precondition
                    or len(precondition.args) != 1
                    or not self._is_possible_value(state, precondition)
                ):
                    raise
                state.set_state(self.graph.objects_by_name[precondition.args[0]], precondition.predicate)
                state.assumed_facts += (precondition,)

    def _is_possibly_near(self, state: State, obj: SceneObject) -> bool:
        """Return whether FIND may reach `obj` without a walk. Prompts omit which objects are adjacent."""
        rooms = state.get_room(state.robot), state.get_room(obj)
        is_elsewhere = rooms[0] is not rooms[1] and not any(map(_is_placeholder_room, rooms))
        neighbors = (
            other
            for other in state.get_objects(state.close.get_targets(state.robot.id))
            if not state.is_held(other)
        )
        return any(neighbors) and not is_elsewhere and not state.is_near(obj)

    def _is_possible_value(self, state: State, fact: Fact) -> bool:
        """Return whether `fact` is a possible value of an unobserved object state or of the robot's
        unobserved room.
        """
        obj = self.graph.objects_by_name[fact.args[0]]
        if len(fact.args) == 1:
            return {fact.predicate, OPPOSITE.get(fact.predicate)} <= state.get_object_states(obj)
        is_about_room = fact.predicate == "INSIDE" and self.graph.objects_by_name[fact.args[1]].is_room
        return is_about_room and obj is state.robot and _is_placeholder_room(state.get_room(obj))

    def _get_placeholder_posture(self, state: State) -> str | None:
        return (
            state.get_posture()
            if self._is_posture_unknown and state.robot.id not in state.changed_states
            else None
        )

    def _iter_action_assumptions(self, action: Action) -> Iterator[str]:
        start, objects = self.initial_state, self._get_objects(action.args)
        unobserved = [obj for obj in objects if obj.id not in self._fully_observed_ids]
        if (action.verb in STATE_BY_TOGGLE_VERB and unobserved) or (
            action.verb == "STANDUP" and self._is_posture_unknown
        ):
            yield f"{action} is skipped if its result already holds"
        if action.verb == "SWITCHON" and unobserved:
            yield f"not PLUGGED_OUT({objects[0]})"
        if action.verb in _ACCESS_VERBS and not start.get_containers(objects[0]):
            yield f"{objects[0]} is not inside a closed container"
        if action.verb == "GRAB":
            yield f"{self.robot} holds nothing that the prompt leaves out"
        if action.verb in ("SIT", "LIE"):
            yield f"{objects[0]} has room for {self.robot}"


def _is_placeholder_room(room: SceneObject | None) -> bool:
    return room is not None and room.id < 0


class _GraphCompleter:
    """Adds to `partial_graph` the states, edges and rooms that the prompt omits and that planning for `goals`
    needs.
    """

    def __init__(self, partial_graph: PartialGraph, goals: Sequence[Fact]) -> None:
        self.assumed_facts: list[Fact] = []
        self._partial_graph = partial_graph
        self._robot = partial_graph.get_robot()
        objects_by_name = {str(obj): obj for obj in partial_graph.objects.values()}
        self._goals = [
            (goal.predicate, [objects_by_name[name] for name in goal.args]) for goal in goals if goal.positive
        ]
        # A prompt omits the posture of a robot that sits both at the start and at the end, but lists its
        # seat.
        properties = frozenset().union(*[obj.properties for obj in partial_graph.objects.values()])
        self.is_posture_unknown = (
            self._robot.id not in partial_graph.fully_observed_ids
            and not properties.isdisjoint(_SEAT_PROPERTIES)
        )

    def build_graph(self) -> SceneGraph:
        """Complete the partial graph in place and return it as a `SceneGraph`."""
        for obj in list(self._partial_graph.objects.values()):
            if obj.id not in self._partial_graph.fully_observed_ids and (
                unobserved := self._infer_unobserved_states(obj)
            ):
                self._partial_graph.objects[obj.id] = replace(obj, states=obj.states | unobserved)
        self._assume_goal_edges()
        self._assign_placeholder_rooms()
        edges: dict[str, Adjacency] = {relation: {} for relation in RELATIONS}
        for source, relation, target in self._partial_graph.edges:
            edges[relation].setdefault(source, []).append(target)
        return SceneGraph(self._partial_graph.objects, edges)

    def find_possible_containers(self, start: State) -> dict[str, list[SceneObject]]:
        """Return, by object name, the containers that each unplaced object may be inside in `start`.

        A prompt omits an INSIDE edge that also holds at the end.
        """
        objects = list(start.graph.objects.values())
        containers = [t for t in objects if {"CAN_OPEN", "CONTAINERS"} <= t.properties]
        final_placements = defaultdict(list)
        for relation, arguments in self._goals:
            if len(arguments) == 2 and relation in ("ON", "INSIDE", *HANDS):
                final_placements[arguments[relation in HANDS].id].append((relation, arguments[1].id))
        return {
            str(obj): [
                container
                for container in containers
                if container is not obj
                and (obj.id not in final_placements or ("INSIDE", container.id) in final_placements[obj.id])
            ]
            for obj in objects
            if has_affordance("GRAB", obj) and not start.is_held(obj)
            if not (start.on.get_targets(obj.id) or start.get_containers(obj))
        }

    def _infer_unobserved_states(self, obj: SceneObject) -> set[str]:
        goal_states = {predicate for predicate, objects in self._goals if objects == [obj]}
        if obj == self._robot and self.is_posture_unknown:
            return {"LYING" if "SITTING" in goal_states else "SITTING"}
        states = set()
        for state in ("OPEN", "ON"):
            if has_affordance(VERB_FOR_STATE[state], obj):
                states |= {state, OPPOSITE[state]}
        # The prompt would show these states if the task changed them, so they already hold.
        for state in sorted(goal_states - states - obj.states):
            if state != "CLEAN" or obj.id < 0:
                states.add(state)
                self.assumed_facts.append(make_fact(state, obj))
        return states

    def _assume_goal_edges(self) -> None:
        anchors, rooms = [], []
        for relation, objects in self._goals:
            if len(objects) < 2:
                continue
            source, target = objects
            if not self._is_edge_achievable(source, relation, target):
                self._assume_edge(source, relation, target)
            elif source == self._robot and target.is_room:
                rooms.append(target)
            elif source == self._robot and relation in ("CLOSE", "ON") and not self._has_holding_goal(target):
                anchors.append(target)
        # The robot has one final location, so all objects that it must be close to or on are adjacent.
        for first, second in permutations(dict.fromkeys(anchors), 2):
            self._assume_edge(first, "CLOSE", second)
        for anchor in anchors:
            if rooms and not self._has_room(anchor):
                self._assume_edge(anchor, "INSIDE", rooms[0])

    def _is_edge_achievable(self, source: SceneObject, relation: str, target: SceneObject) -> bool:
        if any(obj.id < 0 and obj != self._robot for obj in (source, target)):
            return False
        if source == self._robot or (target == self._robot and relation == "CLOSE"):
            return True
        if relation == "CLOSE":
            return has_affordance("GRAB", source) or has_affordance("GRAB", target)
        return relation in ("ON", "INSIDE") and has_affordance(
            "PUTON" if target == self._robot else "GRAB", source
        )

    def _has_holding_goal(self, obj: SceneObject) -> bool:
        return any((hand, [self._robot, obj]) in self._goals for hand in HANDS)

    def _assume_edge(self, source: SceneObject, relation: str, target: SceneObject) -> None:
        if (source.id, relation, target.id) not in self._partial_graph.edges:
            self._partial_graph.add_edge(source, relation, target)
            self.assumed_facts.append(make_fact(relation, source, target))

    def _has_room(self, obj: SceneObject) -> bool:
        inside = (b for a, relation, b in self._partial_graph.edges if a == obj.id and relation == "INSIDE")
        return any(self._partial_graph.objects[object_id].is_room for object_id in inside)

    def _assign_placeholder_rooms(self) -> None:
        """Put each object without a room in its own placeholder room, so that no plan relies on two objects
        sharing one.
        """
        objects = self._partial_graph.objects
        ids_with_room = {
            a for a, relation, b in self._partial_graph.edges if relation == "INSIDE" and objects[b].is_room
        }
        for obj in list(objects.values()):
            if not obj.is_room and obj.id not in ids_with_room:
                self._partial_graph.add_edge(
                    obj, "INSIDE", self._partial_graph.add_synthetic_object("room", is_room=True)
                )
