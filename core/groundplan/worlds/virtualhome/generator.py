"""Generates random tasks for a scene. Subtasks use disjoint objects, so every task is solvable."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from groundplan.worlds.virtualhome.affordances import has_affordance
from groundplan.worlds.virtualhome.graph import SceneGraph, SceneObject
from groundplan.worlds.virtualhome.preconditions import make_fact
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import HANDS, OPPOSITE


@dataclass
class GeneratedTask:
    """The `goals` and `must_do` request fields of a generated task."""

    goals: list[str] = field(default_factory=list)
    must_do: list[str] = field(default_factory=list)


def generate_task(graph: SceneGraph, rng: Random, count: int) -> GeneratedTask:
    """Return a task of `count` subtasks for `graph`, sampled with `rng`, or fewer if the objects run out.

    At most one subtask constrains the robot's final location.
    """
    builder = _TaskBuilder(graph, rng)
    repeatable = [
        builder.add_surface_goal,
        builder.add_surface_goal,
        builder.add_container_goal,
        builder.add_appliance_goal,
        builder.add_switch_goal,
        builder.add_open_close_goal,
        builder.add_required_action,
    ]
    single_use = [
        builder.add_holding_goal,
        rng.choice(
            [
                builder.add_posture_goal,
                builder.add_watch_goal,
                builder.add_proximity_goal,
                builder.add_room_goal,
            ]
        ),
    ]
    subtask_adders = [add_subtask for add_subtask in single_use if rng.random() < 0.5]
    subtask_adders += rng.choices(repeatable, k=10 * count)
    for add_subtask in subtask_adders:
        try:
            add_subtask()
        except _NoUnusedObjectError:
            continue
        if (count := count - 1) == 0:
            break
    return builder.task


class _NoUnusedObjectError(Exception):
    """The scene has no eligible unused object for a subtask."""


class _TaskBuilder:
    """Adds random subtasks to `task`, using each object of `graph` at most once."""

    def __init__(self, graph: SceneGraph, rng: Random) -> None:
        self.task = GeneratedTask()
        self._rng = rng
        self._state = State.from_graph(graph)
        self._robot = graph.robot
        self._unused = [obj for obj in graph.objects.values() if obj is not graph.robot]
        rng.shuffle(self._unused)

    def add_surface_goal(self) -> None:
        """Require a grabbable object to be on a surface."""
        self._add_goal_fact(
            "ON",
            self._reserve_grabbable_object(),
            self._reserve_fixed_object("SURFACES", _is_storage_surface),
        )

    def add_container_goal(self) -> None:
        """Require a grabbable object to be inside a container, which must be closed with probability 0.5."""
        obj, container = (
            self._reserve_grabbable_object(),
            self._reserve_fixed_object("CONTAINERS", self._is_openable),
        )
        self._add_goal_fact("INSIDE", obj, container)
        if self._rng.random() < 0.5:
            self._add_goal_fact("CLOSED", container)

    def add_appliance_goal(self) -> None:
        """Require a grabbable object to be inside an appliance that is closed and on."""
        obj, machine = (
            self._reserve_grabbable_object(),
            self._reserve_fixed_object(
                "CONTAINERS", lambda t: self._is_openable(t) and self._is_switchable(t)
            ),
        )
        self._add_goal_fact("INSIDE", obj, machine)
        self._add_goal_fact("CLOSED", machine)
        self._add_goal_fact("ON", machine)

    def add_switch_goal(self) -> None:
        """Require a device's ON/OFF state to be inverted."""
        device = self._reserve_object(self._is_switchable)
        self._add_goal_fact("OFF" if "ON" in device.states else "ON", device)

    def add_open_close_goal(self) -> None:
        """Require an object's OPEN/CLOSED state to be inverted."""
        obj = self._reserve_object(self._is_openable)
        self._add_goal_fact("CLOSED" if "OPEN" in obj.states else "OPEN", obj)

    def add_required_action(self) -> None:
        """Add a `must_do` entry, with or without its argument."""
        verb = self._rng.choice(["TOUCH", "DRINK", "READ", "WASH", "LOOKAT"])
        obj = self._reserve_grabbable_object(lambda t: has_affordance(verb, t))
        self.task.must_do.append(self._rng.choice([verb, f"{verb}({obj})"]))

    def add_holding_goal(self) -> None:
        """Require the robot to hold an object in one or both hands."""
        for hand in self._rng.sample(HANDS, self._rng.choice([1, 1, 2])):
            self._add_goal_fact(hand, self._robot, self._reserve_grabbable_object())

    def add_posture_goal(self) -> None:
        """Require the robot to sit or lie on an unoccupied seat."""
        posture, required_property = self._rng.choice([("SITTING", "SITTABLE"), ("LYING", "LIEABLE")])
        seat = self._reserve_fixed_object(required_property, lambda t: not self._state.on.get_sources(t.id))
        self._add_goal_fact("ON", self._robot, seat)
        self._add_goal_fact(posture, self._robot)

    def add_watch_goal(self) -> None:
        """Require the robot to face and look at a screen that is on."""
        screen = self._reserve_object(
            lambda t: has_affordance("WATCH", t) and self._is_switchable(t) and self._is_accessible(t)
        )
        self._add_goal_fact("ON", screen)
        self._add_goal_fact("FACING", self._robot, screen)
        self.task.must_do.append("LOOKAT|WATCH")

    def add_proximity_goal(self) -> None:
        """Require the robot to be close to an object."""
        self._add_goal_fact("CLOSE", self._robot, self._reserve_object(lambda t: bool(t.properties)))

    def add_room_goal(self) -> None:
        """Require the robot to be inside a room."""
        self._add_goal_fact("INSIDE", self._robot, self._reserve_object(lambda t: t.is_room))

    def _add_goal_fact(self, predicate: str, *objects: SceneObject) -> None:
        self.task.goals.append(str(make_fact(predicate, *objects)))

    def _reserve_object(self, is_eligible: Callable[[SceneObject], bool]) -> SceneObject:
        for obj in filter(is_eligible, self._unused):
            self._unused.remove(obj)
            return obj
        raise _NoUnusedObjectError

    def _reserve_grabbable_object(
        self, is_eligible: Callable[[SceneObject], bool] = lambda _: True
    ) -> SceneObject:
        return self._reserve_object(
            lambda t: has_affordance("GRAB", t) and self._is_accessible(t) and is_eligible(t)
        )

    def _reserve_fixed_object(
        self, required_property: str, is_eligible: Callable[[SceneObject], bool]
    ) -> SceneObject:
        return self._reserve_object(
            lambda t: required_property in t.properties and not has_affordance("GRAB", t) and is_eligible(t)
        )

    def _is_accessible(self, obj: SceneObject) -> bool:
        return all(
            self._is_openable(container) or "CLOSED" not in container.states
            for container in self._state.get_containers(obj)
        )

    def _is_openable(self, obj: SceneObject) -> bool:
        stoppable = "ON" not in obj.states or "HAS_SWITCH" in obj.properties
        return _is_toggleable(obj, "CAN_OPEN", "OPEN") and stoppable

    def _is_switchable(self, obj: SceneObject) -> bool:
        powered = "PLUGGED_OUT" not in obj.states or "HAS_PLUG" in obj.properties
        return _is_toggleable(obj, "HAS_SWITCH", "ON") and powered


def _is_storage_surface(obj: SceneObject) -> bool:
    return "SITTABLE" not in obj.properties and obj.class_name != "floor"


def _is_toggleable(obj: SceneObject, required_property: str, state: str) -> bool:
    return required_property in obj.properties and not obj.states.isdisjoint((state, OPPOSITE[state]))
