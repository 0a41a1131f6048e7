"""Selects the objects and facts of a VirtualHome scene for a compact prompt."""

from collections.abc import Iterator
from typing import cast

from groundplan.logic.atoms import Fact
from groundplan.logic.world import RelevantFacts
from groundplan.planning.problem import Problem
from groundplan.worlds.virtualhome import object_selection
from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES, has_affordance
from groundplan.worlds.virtualhome.eai.prompt_fields import iter_relevant_objects
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.partial_scene import PartialScene
from groundplan.worlds.virtualhome.preconditions import make_fact
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import HANDS, OPPOSITE, POSTURES

# Only these states are listed; their opposites are the default.
_BLOCKING_STATES = ("CLOSED", "ON", "PLUGGED_OUT", *POSTURES)
_POSTURE_VERBS = {"SITTING": "SIT", "LYING": "LIE"}


def select_relevant_facts(problem: Problem[State]) -> RelevantFacts:
    """Return the objects that the goal of `problem` involves, their closed containers, and the facts that
    affect a plan.
    """
    state = problem.scene.initial_state
    relevant = [
        obj
        for obj in dict.fromkeys([*iter_relevant_objects(problem), *state.get_held_objects()])
        if obj is not state.robot
    ]
    if any("BODY_PART" in obj.properties for obj in relevant):
        relevant += object_selection.rank_washing_locations(state)[:1]
    containers_by_name = (
        {} if problem.scene.is_complete else cast(PartialScene, problem.scene).possible_containers
    )
    possible_containers = {obj: containers_by_name.get(str(obj), []) for obj in relevant}
    containers = (
        container for obj in relevant for container in (*state.get_containers(obj), *possible_containers[obj])
    )
    objects = list(
        dict.fromkeys(
            [state.robot, *relevant, *(container for container in containers if _is_closed(state, container))]
        )
    )

    facts: list[Fact] = []
    for index, obj in enumerate(objects):
        facts += _iter_state_facts(problem, obj)
        facts += _iter_affordance_facts(problem, obj) if index else []
        facts += [
            make_fact("MAYBE_IN", obj, container)
            for container in possible_containers.get(obj, [])
            if container in objects
        ]
        for other in objects:
            names = [n for n in (*HANDS, "ON", "INSIDE", "FACING") if _has_edge(state, obj, n, other)]
            is_close = other in objects[index + 1 :] and _has_edge(state, obj, "CLOSE", other)
            facts += [make_fact(name, obj, other) for name in names or ["CLOSE"] * is_close]
    return RelevantFacts([str(obj) for obj in objects], facts)


def _is_closed(state: State, container: SceneObject) -> bool:
    return "CLOSED" in state.get_object_states(container)


def _has_edge(state: State, source: SceneObject, relation: str, target: SceneObject) -> bool:
    return target.id in state.get_relation(relation).get_targets(source.id)


def _iter_state_facts(problem: Problem[State], obj: SceneObject) -> Iterator[Fact]:
    """Yield the blocking states of `obj`.

    An unknown state, stored with its opposite, gets the prefix `MAYBE_`.
    """
    states = problem.scene.initial_state.get_object_states(obj)
    is_to_be_cleaned = make_fact("CLEAN", obj) in problem.goal.facts
    for state in (*_BLOCKING_STATES, *["DIRTY"] * is_to_be_cleaned):
        if state in states:
            yield make_fact(f"MAYBE_{state}" if OPPOSITE.get(state) in states else state, obj)


def _iter_affordance_facts(problem: Problem[State], obj: SceneObject) -> Iterator[Fact]:
    """Yield a `CAN_<verb>` fact for each verb that the goal needs without arguments and that
    accepts `obj`.
    """
    verbs = [
        option.verb
        for required_action in problem.goal.must_do
        for option in required_action.options
        if not option.args
    ]
    verbs += ["SIT", "LIE"] * ("SLEEP" in verbs)
    verbs += [_POSTURE_VERBS[f.predicate] for f in problem.goal.facts if f.predicate in _POSTURE_VERBS]
    for verb in dict.fromkeys(verbs):
        for position, constraint in enumerate(VERB_SIGNATURES[verb]):
            if constraint and has_affordance(verb, obj, position):
                yield make_fact(f"CAN_{verb}{'_INTO' * position}", obj)
    if "BODY_PART" in obj.properties:
        yield make_fact("BODY_PART", obj)
