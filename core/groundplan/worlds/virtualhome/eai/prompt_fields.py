"""Selects the part of a scene that is relevant to a task and formats it as prompt template fields."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from groundplan.eai.transitions import format_predicates
from groundplan.logic.atoms import Action
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, SubgoalsTask, Task, TransitionsTask
from groundplan.planning.operators import OperatorLibrary
from groundplan.planning.problem import Problem
from groundplan.worlds.virtualhome import object_selection
from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES
from groundplan.worlds.virtualhome.eai.transition_prompts import PDDL_PREDICATES
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.partial_scene import PartialGraph
from groundplan.worlds.virtualhome.preconditions import is_knife, make_fact
from groundplan.worlds.virtualhome.scene import VirtualHomeScene
from groundplan.worlds.virtualhome.state import DYNAMIC_RELATIONS, State
from groundplan.worlds.virtualhome.vocabulary import OPPOSITE, STATES

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder

_MAX_CLASSES = 20
_MAX_OBJECTS_PER_CLASS = 12

_VERBS = "\n".join(
    f"{', '.join(verb for verb, roles in sorted(VERB_SIGNATURES.items()) if len(roles) == count)}"
    f": {arguments}"
    for count, arguments in enumerate(("no object", "one object", "the thing held, then where it goes"))
)
_PREDICATES = (
    f"{', '.join(sorted(STATES))}: one object\n"
    "ON, INSIDE, CLOSE, FACING, HOLDS_RH, HOLDS_LH: two objects; the robot comes first if it is one of them"
)
_RULES = """\
Walk to a thing before handling it. Stand up before walking.
There are two hands, and GRAB fills the right one first. OPEN and the plug actions need a free hand.
Open a container before taking from it or putting into it. It cannot be opened while it is on.
A thing must be plugged in to be switched on. Turn to a thing before looking at it.
PUTBACK puts a thing on something, PUTIN into it, and PUTON dresses the robot.
A step whose result already holds fails."""


class PromptFieldBuilder:
    """Builds prompt template fields.

    `encoder` ranks objects by similarity and `operators` supplies operator parameters.
    """

    def __init__(self, encoder: "SentenceEncoder | None", operators: OperatorLibrary | None) -> None:
        self._encoder = encoder
        self._operators = operators

    def build_fields(self, task: Task[Any]) -> dict[str, str]:
        """Return the template fields for `task`, by field name."""
        if isinstance(task, TransitionsTask):
            return {
                "predicates": format_predicates(PDDL_PREDICATES),
                "schemas": self.format_empty_schemas(task),
            }
        partial_graph = self.build_partial_graph(task)
        objects = [
            obj for obj in partial_graph.objects.values() if obj.id >= 0 or obj.class_name == "character"
        ]
        states = [make_fact(object_state, obj) for obj in objects for object_state in sorted(obj.states)]
        edges = [
            make_fact(name, partial_graph.objects[a], partial_graph.objects[b])
            for a, name, b in partial_graph.edges
        ]
        return {
            "robot": str(partial_graph.get_robot()),
            "objects": "\n".join(
                f"{obj}: {' '.join(sorted(obj.properties))}".rstrip(": ") for obj in objects
            ),
            "state": "\n".join(map(str, states + edges)),
            "verbs": _VERBS,
            "predicates": _PREDICATES,
            "rules": _RULES,
        }

    def build_partial_graph(self, task: Task[Any]) -> PartialGraph:
        """Return the objects that are relevant to `task`, with their edges and known states."""
        if isinstance(task, GoalsTask):
            state = cast(VirtualHomeScene, task.scene).initial_state
            selected: Iterable[SceneObject] = self._select_mentioned_objects(
                state, f"{task.title} {task.instruction}"
            )
        else:
            problem = cast(ActionsTask | SubgoalsTask, task).problem
            state, selected = problem.scene.initial_state, iter_relevant_objects(problem)
        all_objects = state.graph.objects.values()
        objects = {
            t.id: t for t in (all_objects if task.prompt else _iter_objects_with_parents(state, selected))
        }
        objects = {object_id: t for object_id, t in objects.items() if object_id >= 0 or not t.is_room}
        edges = [
            (source, name, target)
            for name in DYNAMIC_RELATIONS
            for source in objects
            if name not in ("CLOSE", "FACING") or source == state.robot.id
            for target in state.get_relation(name).get_targets(source)
            if target in objects
        ]
        observed_objects = {
            n: replace(t, states=frozenset(s for s in t.states if OPPOSITE.get(s) not in t.states))
            for n, t in objects.items()
        }
        return PartialGraph(
            observed_objects, edges, {object_id for object_id, obj in observed_objects.items() if obj.states}
        )

    def format_empty_schemas(self, task: TransitionsTask) -> str:
        """Return a PDDL schema with an empty precondition and effect for each action of `task`."""

        def get_parameters(name: str) -> str:
            operator = self._operators.find_operator(name) if self._operators else None
            return operator.parameters if operator else "(?char - character ?obj - object)"

        template = "(:action {}\n  :parameters {}\n  :precondition ()\n  :effect ()\n)"
        return "\n".join(template.format(name, get_parameters(name)) for name in task.actions)

    def _select_mentioned_objects(self, state: State, instruction: str) -> list[SceneObject]:
        """Return objects of the classes that `instruction` names, then of the most similar classes, then the
        rooms.
        """
        words = re.findall(r"[a-z]+", instruction.lower())
        class_names = list(state.graph.objects_by_class)
        similarities = [0.0] * len(class_names)
        if self._encoder:
            query_embeddings = self._encoder.encode([instruction, *list(dict.fromkeys(words))[:50]])
            similarities = list(
                (
                    self._encoder.encode([k.replace("_", " ") for k in class_names[:500]])
                    @ query_embeddings.T
                ).max(axis=1)
            )
        scores = dict(zip(class_names, similarities, strict=False))
        stems = {word.removesuffix("s") for word in words}
        class_names.sort(
            key=lambda class_name: (stems.isdisjoint(class_name.split("_")), -scores.get(class_name, 0))
        )
        objects = [
            obj
            for class_name in class_names[:_MAX_CLASSES]
            for obj in state.graph.objects_by_class[class_name][:_MAX_OBJECTS_PER_CLASS]
        ]
        return objects + [obj for obj in state.graph.objects.values() if obj.is_room][:_MAX_OBJECTS_PER_CLASS]


def iter_relevant_objects(problem: Problem[State]) -> Iterator[SceneObject]:
    """Yield the objects that the goal of `problem` names, in order, then candidates for arguments that it
    leaves open.
    """
    state, goal = problem.scene.initial_state, problem.goal
    objects_by_name, search_heuristic = state.graph.objects_by_name, problem.scene.create_heuristic(goal)
    yield from (
        objects_by_name[name] for goal_fact in (*goal.facts, *goal.avoid_facts) for name in goal_fact.args
    )
    yield from (objects_by_name[name] for name in sorted(goal.avoid_objects))
    # The heuristic's first two achievers supply candidates for open arguments.
    steps = [
        step
        for subgoal in search_heuristic.order_goals()
        for achiever in islice(search_heuristic.get_achievers(state, subgoal, ()), 2)
        for step in achiever
    ]
    yield from (objects_by_name[name] for step in steps for name in step.args)
    verbs = {step.verb for step in steps if isinstance(step, Action)}
    yield from object_selection.rank_by_access_cost(state, is_knife)[:1] if "CUT" in verbs else []
    yield from object_selection.rank_cloths(state, ())[:1] if "WIPE" in verbs else []
    yield from object_selection.rank_surfaces(state, ())[:1] if state.get_held_objects() else []


def _iter_objects_with_parents(state: State, objects: Iterable[SceneObject]) -> Iterator[SceneObject]:
    for obj in (state.robot, *state.get_held_objects(), *objects):
        yield obj
        yield from state.get_objects(state.on.get_targets(obj.id) + state.inside.get_targets(obj.id))
