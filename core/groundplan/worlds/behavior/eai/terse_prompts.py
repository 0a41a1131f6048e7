"""BEHAVIOR's terse notation: `inside A closed : B in C closed D ;`.

Objects are capital letters, in the order of their first mention, which is followed by their state. Goals are
restated, and neither ordered, tested nor grounded.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, cast

from groundplan.logic.atoms import Fact
from groundplan.logic.formulas import AtLeast, Condition, ForSome
from groundplan.pipeline.prompting.terse import TerseFields, TerseNotation
from groundplan.pipeline.tasks import GoalsTask, ProblemTask, Task
from groundplan.planning.problem import Problem
from groundplan.worlds.behavior.eai.prompt_fields import get_scene
from groundplan.worlds.behavior.objects import SceneObject
from groundplan.worlds.behavior.scene import BehaviorScene
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.vocabulary import APPLIANCE_BY_VERB, HANDS, ROLES, STATES

Term = str | SceneObject
"""A word of a prompt, or an object that is written as its letter."""

_HAND_TOOLS = ("cleaning_tool", "slicer", "detergent")
_TOOL_PROPERTIES = (
    *(role for role in ROLES if role not in _HAND_TOOLS),
    *_HAND_TOOLS,
    *APPLIANCE_BY_VERB.values(),
)
_SHOWN_PROPERTIES = (*_TOOL_PROPERTIES, "floor", "fixed")
# A state's relations have other words than a goal's, so that the two cannot be confused.
_WORD_BY_RELATION = {"inside": "in", "ontop": "on", "onfloor": "on", "nextto": "beside", "under": "below"}
_WORD = re.compile(r"[^\W_]+")


class BehaviorNotation(TerseNotation):
    """Maps the objects of `scene` to letters: first those in `terms`, in order, and then the others.

    The halves of `A` are `A00` and `A01`. A student's tokenizer never merges a capital letter with the
    preceding word, as it does in VirtualHome: with 20 objects in a task, most such tokens would be rare.
    """

    def __init__(self, scene: BehaviorScene, terms: Iterable[Term]) -> None:
        mentioned = (term for term in terms if isinstance(term, SceneObject))
        names = dict.fromkeys(term.sliced_from or term.name for term in (*mentioned, *scene.objects.declared))
        super().__init__(scene.robot, names)
        for name in names:
            letter = self._letters[name] = self._letters[name].upper()
            for index, half in enumerate(scene.objects.by_name[name].halves):
                self._letters[half] = f"{letter[0]}0{index}{letter[1:]}"
                self._names[self._letters[half].lower()] = half

    def format_terms(self, terms: Iterable[Term]) -> str:
        """Return `terms` as text, with a letter for each object."""
        return " ".join(term if isinstance(term, str) else self._letters[term.name] for term in terms)


def build_terse_fields(task: Task[Any]) -> TerseFields:
    """Return the notation and the template fields of the goals, subgoals or actions `task`."""
    scene = get_scene(task)
    if not isinstance(task, GoalsTask):
        return _build_problem_fields(scene, cast(ProblemTask[Any], task).problem)
    objects: list[Term] = []
    for type_name, group in groupby(scene.objects.declared, lambda scene_object: scene_object.type_name):
        objects += [type_name, *group]
    notation = BehaviorNotation(scene, objects)
    texts = {"title": task.title, "instruction": task.instruction}
    fields = {name: " ".join(_WORD.findall(text.lower())) for name, text in texts.items()}
    return TerseFields(notation, fields | {"objects": notation.format_terms(objects)})


def _build_problem_fields(scene: BehaviorScene, problem: Problem[State]) -> TerseFields:
    state, goal = scene.initial_state, problem.goal
    goal_terms = list(_iter_fact_terms(state, goal.facts))
    for formula in goal.formulas:
        goal_terms += [*_iter_condition_terms(state, formula.condition), ";"]
    required_names = (name for step in goal.must_do for option in step.options for name in option.args)
    tool_names = (name for tool in _TOOL_PROPERTIES for name in scene.objects.get_with_property(tool))
    other_names = (*required_names, *state.get_held_objects(), *tool_names)

    describer = _ObjectDescriber(state, goal_terms)
    goal_terms, other_terms = describer.describe_terms(goal_terms), list[Term]()
    for name in other_names:
        if name not in describer.described_names:
            other_terms += describer.describe_terms([scene.objects.by_name[name]])
    notation = BehaviorNotation(scene, goal_terms + other_terms)
    must_do = f" do: {notation.format_steps(goal.must_do)}" if goal.must_do else ""
    fields = {"goals": notation.format_terms(goal_terms), "state": notation.format_terms(other_terms)}
    return TerseFields(notation, fields | {"must_do": must_do})


def _iter_fact_terms(state: State, facts: Sequence[Fact]) -> Iterator[Term]:
    """Yield `facts`, with those that differ only in their first argument as one entry: `inside C : A B ;`."""
    subjects_by_entry: dict[Fact, list[str]] = {}
    for fact in facts:
        subjects_by_entry.setdefault(fact._replace(args=fact.args[1:]), []).append(fact.args[0])
    for entry, subjects in subjects_by_entry.items():
        yield from (*_iter_condition_terms(state, entry), ":", *_resolve_terms(state, subjects), ";")


def _iter_condition_terms(state: State, condition: Condition) -> Iterator[Term]:
    if isinstance(condition, Fact):
        yield from () if condition.positive else ("not",)
        yield from (condition.predicate, *_resolve_terms(state, condition.args))
    elif isinstance(condition, AtLeast):
        yield from (_format_count(condition.count, len(condition)), "(")
        for part in condition.parts:
            yield from _iter_condition_terms(state, part)
        yield ")"
    else:
        if isinstance(condition, ForSome):
            words = [_format_count(condition.count, len(condition)), condition.variable, *condition.objects]
        else:
            count = _format_count(condition.count, min(len(condition.rows), len(condition.columns)))
            row_variable, column_variable = condition.variables
            words = [count, "pairs", row_variable, *condition.rows, column_variable, *condition.columns]
        yield from (*_resolve_terms(state, words), ":", *_iter_condition_terms(state, condition.body))


def _format_count(count: int, total: int) -> str:
    return "all" if count == total else str(count)


def _resolve_terms(state: State, words: Iterable[str]) -> Iterator[Term]:
    return (state.objects.by_name.get(word, word) for word in words)


class _ObjectDescriber:
    """Inserts the `state` of each object after its first mention.

    A relation is shown if its predicate and target occur in `goal_terms`, if it is or leads to a containment,
    or if it locates a hand tool, which a plan puts back.
    """

    def __init__(self, state: State, goal_terms: Iterable[Term]) -> None:
        self._state = state
        self._goal_words = set(map(str, goal_terms))
        self.described_names: set[str] = set()
        self._links: dict[str, list[Term]] = {}
        for (name, target), relation in state.links.items():
            if self._is_shown(name, relation, target):
                terms = (_WORD_BY_RELATION[relation], state.objects.by_name[target])
                self._links.setdefault(name, []).extend(terms)

    def describe_terms(self, terms: Iterable[Term]) -> list[Term]:
        """Return `terms` with a description after each object that has had none."""
        described: list[Term] = []
        for term in terms:
            described += [term] if isinstance(term, str) else self._describe_object(term)
        return described

    def _is_shown(self, name: str, relation: str, target: str) -> bool:
        is_hand_tool = any(self._state.objects.has_property(name, tool) for tool in _HAND_TOOLS)
        return is_hand_tool or self._goal_words.issuperset((relation, target))

    def _describe_object(self, scene_object: SceneObject) -> Iterator[Term]:
        state, name = self._state, scene_object.name
        yield scene_object
        while name not in self.described_names:
            self.described_names.add(name)
            yield from (word for word in _SHOWN_PROPERTIES if state.objects.has_property(name, word))
            yield from (word for word in STATES if word != "open" and state.is_known(word, name))
            if state.objects.has_property(name, "openable") and not state.is_known("open", name):
                yield "closed"
            yield from (word for hand, word in HANDS.items() if state.get_held_object(hand) == name)
            yield from self._links.get(name, ())
            if (edge := state.parents.get(name)) and (
                self._is_shown(name, *edge)
                or any(relation == "inside" for relation, _ in state.iter_ancestors(name))
            ):
                relation, name = edge
                yield from (_WORD_BY_RELATION[relation], state.objects.by_name[name])
