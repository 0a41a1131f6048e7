"""The state of a PDDL episode, and its update from an observation.

The state is a JSON scene, so objects may appear and vanish, and every search starts from the initial state of
a generated problem.
"""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from groundplan.errors import InvalidRequest, create_field_error
from groundplan.io.sexpr import format_expression
from groundplan.logic.atoms import Action
from groundplan.logic.observation import ObservationContent
from groundplan.planning.problem import Problem
from groundplan.runtime.deadline import Deadline
from groundplan.storage.scenes import SceneReference
from groundplan.worlds.changes import ChangedScene, SceneChange
from groundplan.worlds.fact_world import reattribute_scene_error
from groundplan.worlds.pddl.json_scene import (
    JsonScene,
    JsonSceneParser,
    SceneObject,
    create_scene,
    parse_facts,
)
from groundplan.worlds.pddl.numeric import is_numeric
from groundplan.worlds.pddl.problem import PddlProblem, get_scene, parse_pddl_problem
from groundplan.worlds.pddl.scene import PddlScene
from groundplan.worlds.pddl.scene_problem import TOTAL_COST_TERM, parse_scene_problem
from groundplan.worlds.pddl.syntax import iter_sections, parse_definition

_WORD = re.compile(r"[^\s()]+")
_PARSER = JsonSceneParser()


class PddlState(NamedTuple):
    """A `scene`, and the `rules` of a domain with that scene as their initial state."""

    scene: JsonScene
    rules: PddlScene

    @classmethod
    def from_scene(cls, domain: str, scene: JsonScene, deadline: Deadline) -> "PddlState":
        """Return the state of `scene` in the PDDL text `domain`. Raises InvalidRequest if they mismatch."""
        if timed_literal := next((fact for fact in scene.facts if "(" in fact[1:]), None):
            raise create_field_error(
                "scene.facts",
                f"an episode has no clock for the timed literal {timed_literal}; "
                "report the change when it is observed, or use /v1/actions",
            )
        return cls(scene, get_scene(parse_scene_problem(domain, scene, (), deadline)))

    def create_problem(self, goals: Sequence[str], deadline: Deadline) -> PddlProblem:
        """Return the problem of achieving `goals` from this state, for validation. Raises InvalidRequest."""
        problem = parse_scene_problem(
            self.rules.domain, replace(self.scene, facts=(), values={}), goals, deadline
        )
        if get_scene(problem).is_classical == self.rules.is_classical:
            return Problem(self.rules, problem.goal)
        return parse_scene_problem(self.rules.domain, self.scene, goals, deadline)

    def predict_scene(self, action: Action, deadline: Deadline) -> JsonScene:
        """Return the scene after `action` has finished. Raises PreconditionError."""
        rules = dataclasses.replace(self.rules, deadline=deadline)
        added, removed = rules.diff_states(
            rules.initial_state, rules.apply_action(rules.initial_state, action)
        )
        removed_atoms = [str(fact) for fact in removed if not is_numeric(fact)]
        change = SceneChange.model_construct(added=list(map(str, added)), removed=removed_atoms)
        return _PARSER.apply_scene_changes(ChangedScene(self.scene, [change]))

    def observe_scene(self, content: ObservationContent, predicted: JsonScene) -> JsonScene:
        """Return the scene that `content` describes: changes to this state, a scene, or all true facts.

        An empty list means `predicted`, which also supplies the function values that a list omits.
        Raises InvalidRequest.
        """
        if not isinstance(content, dict):
            entries = list(filter(str.strip, content.splitlines())) if isinstance(content, str) else content
            if not entries:
                return predicted
            facts, values = parse_facts("observation", entries)
            facts = set(self._remove_derived_facts(facts))
            return create_scene(predicted.objects, facts, predicted.values | values, predicted.metric)
        if content.keys() == {"scene_changes"} or content.keys() <= SceneChange.model_fields.keys():
            fields = {"scene_id": "", "scene_changes": content.get("scene_changes", content)}
            reference = SceneReference.pop_from_fields(fields)
            assert reference is not None
            changes = [
                change.model_copy(
                    update={
                        name: self._remove_derived_facts(getattr(change, name))
                        for name in ("added", "removed")
                    }
                )
                for change in reference.scene_changes
            ]
            return _PARSER.apply_scene_changes(ChangedScene(self.scene, changes))
        try:
            scene = _PARSER.load_scene(content)
        except InvalidRequest as error:
            raise reattribute_scene_error("observation", error) from None
        return replace(scene, metric=scene.metric or predicted.metric)

    def _remove_derived_facts(self, facts: Iterable[str]) -> list[str]:
        """Return `facts` without those of derived predicates, whose truth follows from the others."""
        if not (derived := self.rules.derived_predicates):
            return list(facts)
        return [fact for fact in facts if derived.keys().isdisjoint(_WORD.findall(fact.lower())[:1])]


def has_action_succeeded(before: JsonScene, predicted: JsonScene, observed: JsonScene) -> bool:
    """Return whether `observed` has the effects of the action that leads from `before` to `predicted`.

    Measured values rarely equal predicted ones, so they count only for an action that changes no fact: one
    of the values that it changes must have moved in the predicted direction.
    """
    if changed_facts := set(before.facts).symmetric_difference(predicted.facts):
        return changed_facts.isdisjoint(set(predicted.facts).symmetric_difference(observed.facts))
    trends = [
        (value - old) * (observed.values.get(term, old) - old) > 0
        for term, value in predicted.values.items()
        if term != TOTAL_COST_TERM and (old := before.values.get(term, value)) != value
    ]
    return not trends or any(trends)


def convert_problem(domain: str, problem: str, deadline: Deadline) -> tuple[JsonScene, list[str]]:
    """Return the scene and the goal conditions of the PDDL text `problem`. Raises InvalidRequest."""
    objects = get_scene(parse_pddl_problem(domain, problem, deadline)).objects
    entries: dict[str, list[Any]] = {":init": [], ":goal": [], ":metric": []}
    for section in iter_sections(parse_definition(problem, "problem", deadline)):
        entries.setdefault(section.head, []).extend(section[1:])
    goal = entries[":goal"][0]
    scene = create_scene(
        (SceneObject(name, type_name) for name, type_name in objects.items()),
        *parse_facts("problem", map(format_expression, entries[":init"])),
        " ".join(map(format_expression, entries[":metric"])),
    )
    return scene, list(map(format_expression, goal[1:] if not goal or goal.head == "and" else [goal]))
