"""Samples VirtualHome instructions with their goals, from the verbs of the instruction parser's lexicon.

As in the benchmark, a title names the activity that the goals describe, and the instruction may narrate other
steps too. Without a meaningful title, the goals cover every step.
"""

from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

from groundplan.language.example_index import ExampleObject
from groundplan.language.lexicon import NameIndex
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.virtualhome.eai.prompt_graph import PromptGraph
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.language.vocabulary import (
    HEATER,
    LEXICON,
    VERBS,
    WASHER,
    get_constraint,
)
from groundplan.worlds.virtualhome.vocabulary import ROOM_CLASSES


class _Activity(NamedTuple):
    """What an action of the lexicon requires and achieves.

    In `goals`, `{0}` is the robot and `{1}` the object. `constraint` is a name for `get_constraint`.
    """

    weight: float
    constraint: str
    goals: tuple[str, ...] = ()
    required_verb: str = ""
    preposition: str = ""


_HOLDS, _SWITCHED_ON, _LIES = "HOLDS_RH({0}, {1})", "ON({1})", ("LYING({0})", "ON({0}, {1})")
_ACTIVITIES = {
    "switch_on": _Activity(4, "ON", (_SWITCHED_ON,)),
    "switch_off": _Activity(1, "OFF", ("OFF({1})",)),
    "open": _Activity(1, "OPEN", ("OPEN({1})",)),
    "close": _Activity(1, "CLOSED", ("CLOSED({1})",)),
    "take": _Activity(3, "GRAB", (_HOLDS,)),
    "sit": _Activity(3, "SITTING", ("SITTING({0})", "ON({0}, {1})"), preposition="on"),
    "lie": _Activity(1, "LYING", _LIES, preposition="on"),
    "sleep": _Activity(1, "LYING", _LIES, "SLEEP", "in"),
    "watch": _Activity(1, "WATCH", ("FACING({0}, {1})",), "LOOKAT"),
    "read": _Activity(1, "READ", (_HOLDS,), "READ"),
    "drink": _Activity(1, "DRINK", (_HOLDS,), "DRINK", "from"),
    "touch": _Activity(1, "TOUCH", ("CLOSE({0}, {1})",), "TOUCH"),
    "type": _Activity(1, "TYPE", (_SWITCHED_ON,), "TYPE", "on"),
    **{verb: _Activity(0.5, "GRAB", (), verb.upper()) for verb in ("wash", "rinse", "wipe")},
    "put": _Activity(3, "GRAB"),
    **dict.fromkeys(("heat", "cook"), _Activity(0.7, "GRAB")),
}
_APPROACH_ACTIONS = ("go", "go", "find")


class _Step(NamedTuple):
    title: str
    clauses: list[str]
    goals: list[str]
    must_do: list[str]
    objects: list[SceneObject]


class InstructionSample(NamedTuple):
    """An optional `title` and an `instruction` about the objects of `graph`, with their `label`."""

    graph: PromptGraph
    title: str
    instruction: str
    label: Interpretation


class InstructionSampler:
    """Samples instructions about the object classes in `properties`, which maps each to its properties."""

    def __init__(self, properties: Mapping[str, Sequence[str]]) -> None:
        classes = {**properties, **dict.fromkeys(ROOM_CLASSES, ())}
        self._graph = PromptGraph(
            [ExampleObject(name, tuple(each), (), name in ROOM_CLASSES) for name, each in classes.items()]
        )
        objects = [obj for obj in self._graph.objects.values() if obj is not self._graph.robot]
        self._rooms = [obj for obj in objects if obj.is_room]
        self._items = [obj for obj in objects if obj.properties and not obj.is_room]
        self._destinations = [
            obj
            for obj in self._items
            if not obj.properties.isdisjoint(("SURFACES", "CONTAINERS")) and "GRABBABLE" not in obj.properties
        ]
        self._candidates = {
            action: list(filter(constraint.is_satisfied_by, self._items))
            if (constraint := get_constraint(activity.constraint))
            else self._items
            for action, activity in _ACTIVITIES.items()
        }
        self._names = NameIndex(frozenset(classes), LEXICON)
        self._rng = Random()

    def sample_instruction(self, rng: Random) -> InstructionSample:
        """Return an instruction sampled with `rng`."""
        self._rng = rng
        title_type = rng.choices(["activity", "unrelated", "none"], [6, 1.5, 2.5])[0]
        has_title = title_type != "none"
        steps = [self._sample_step(has_title) for _ in range(rng.choices([1, 2, 3], [5, 3, 2])[0])]
        labelled_steps = [rng.choice([*steps, steps[-1]])] if title_type == "activity" else steps
        title = labelled_steps[0].title if title_type == "activity" else ""
        if title_type == "unrelated":
            title = self._names.get_spoken_name(rng.choice(self._items).class_name)
        rooms = rng.sample(self._rooms, 2)
        clauses = [clause for step in steps for clause in step.clauses]
        if rng.random() < (0.6 if has_title else 0.1):
            clauses.insert(0, f"{self._sample_verb('go')} to {self._format_name(rooms[0])}")
        unused_objects = rng.sample(self._items, rng.choice([0, 0, 1, 2, 3]))
        objects = [*(obj for step in steps for obj in step.objects), *rooms, *unused_objects]
        graph = PromptGraph(
            [ExampleObject(obj.class_name, tuple(sorted(obj.properties)), (), obj.is_room) for obj in objects]
        )
        label = Interpretation(
            tuple(dict.fromkeys(goal for step in labelled_steps for goal in step.goals)),
            tuple(dict.fromkeys(verb for step in labelled_steps for verb in step.must_do)),
        )
        return InstructionSample(graph, title, rng.choice([", ", ". ", " and "]).join(clauses), label)

    def _sample_step(self, has_title: bool) -> _Step:
        rng = self._rng
        (action,) = rng.choices(list(_ACTIVITIES), [activity.weight for activity in _ACTIVITIES.values()])
        activity, obj = _ACTIVITIES[action], rng.choice(self._candidates[action])
        if not (activity.goals or activity.required_verb):
            return self._sample_placement_step(action, obj, has_title)
        goals = [goal.format("character", obj.class_name) for goal in activity.goals]
        if has_title and action in ("switch_on", "watch") and "HAS_SWITCH" in obj.properties:
            goals[:0] = _iter_running_goals(obj)
        # A titled task lists its objects, so its text may leave them unnamed.
        title, clause = (
            self._sample_verb(action)
            + f" {activity.preposition} {self._format_name(obj)}" * (not has_title or rng.random() < 0.85)
            for _ in range(2)
        )
        arguments = "" if has_title or action == "sleep" else f"({obj.class_name})"
        must_do = [activity.required_verb + arguments] if activity.required_verb else []
        return _Step(title, [*self._iter_approach_clauses(obj, has_title), clause], goals, must_do, [obj])

    def _sample_placement_step(self, action: str, obj: SceneObject, has_title: bool) -> _Step:
        rng = self._rng
        is_machine = action != "put" or rng.random() < 0.2
        machine_type = HEATER if action != "put" else WASHER
        destination = rng.choice(
            [each for each in self._destinations if not is_machine or machine_type.is_satisfied_by(each)]
        )
        contents = list(dict.fromkeys([obj, *rng.sample(self._candidates[action], rng.choice([0, 0, 1, 2]))]))
        is_container = "CONTAINERS" in destination.properties
        target, names = self._format_name(destination), " and ".join(map(self._format_name, contents))
        placement = f"{names} {'in' if is_container else 'on'} {target}"
        clauses = [*self._iter_approach_clauses(obj, has_title), f"{self._sample_verb('put')} {placement}"]
        is_started = is_machine and "HAS_SWITCH" in destination.properties
        # The benchmark's labels say ON for the contents of a running machine.
        relation = "INSIDE" if is_container and not (is_started and has_title) else "ON"
        goals = [f"{relation}({content.class_name}, {destination.class_name})" for content in contents]
        if is_started:
            clauses.append(f"{self._sample_verb('switch_on')} {target}")
            goals[:0] = _iter_running_goals(destination) if has_title else [f"ON({destination.class_name})"]
        verb = self._sample_verb("wash" if is_started and action == "put" else action)
        title = f"{verb} {self._format_name(obj) if is_started else placement}"
        return _Step(title, clauses, goals, [], [*contents, destination])

    def _iter_approach_clauses(self, obj: SceneObject, has_title: bool) -> Iterator[str]:
        if self._rng.random() < (0.5 if has_title else 0.15):
            action = self._rng.choice(_APPROACH_ACTIONS)
            yield f"{self._sample_verb(action)}{' to' * (action == 'go')} {self._format_name(obj)}"

    def _sample_verb(self, action: str) -> str:
        """Return a phrase for `action`. The lexicon lists the most common phrases first."""
        phrases = [phrase for phrase, meaning in VERBS.items() if meaning == action]
        return self._rng.choices(phrases, [1 / rank for rank in range(1, len(phrases) + 1)])[0]

    def _format_name(self, obj: SceneObject) -> str:
        return f"the {self._names.get_spoken_name(obj.class_name)}"


def _iter_running_goals(device: SceneObject) -> Iterator[str]:
    """Yield the states that the benchmark's prompt asks of a `device` that is in use."""
    for state, required_property in (
        ("CLOSED", "CAN_OPEN"),
        ("ON", "HAS_SWITCH"),
        ("PLUGGED_IN", "HAS_PLUG"),
    ):
        if required_property in device.properties:
            yield f"{state}({device.class_name})"
