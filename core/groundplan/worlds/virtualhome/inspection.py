"""Enumerates the facts and the candidate actions of a VirtualHome state."""

from collections.abc import Iterable, Iterator
from itertools import product

from groundplan.logic.atoms import Action, Fact
from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.preconditions import make_fact
from groundplan.worlds.virtualhome.state import DYNAMIC_RELATIONS, State

# These are applicable to nearly every object, so a truncated list should lose them first.
_UNIVERSAL_VERBS = ("WALK", "FIND", "RUN", "TURNTO")


def iter_object_facts(state: State, objects: Iterable[SceneObject]) -> Iterator[Fact]:
    """Yield the states and locations of `objects` in the initial state `state`, and the robot's relations."""
    for obj in objects:
        yield from (make_fact(name, obj) for name in obj.states)
        for name in DYNAMIC_RELATIONS if obj is state.robot else ("ON", "INSIDE"):
            targets = state.get_objects(state.get_relation(name).get_targets(obj.id))
            yield from (make_fact(name, obj, other) for other in targets)


def iter_candidate_actions(state: State) -> Iterator[Action]:
    """Yield every action whose arguments could fit in `state`. A verb with two needs the first in hand."""
    objects, held_objects = state.graph.objects.values(), state.get_held_objects()
    for verb in (*(verb for verb in VERB_SIGNATURES if verb not in _UNIVERSAL_VERBS), *_UNIVERSAL_VERBS):
        constraints = VERB_SIGNATURES[verb]
        ranges = (
            [str(obj) for obj in candidates if not constraint or constraint.is_satisfied_by(obj)]
            for constraint, candidates in zip(
                constraints, (held_objects, objects)[-len(constraints) :], strict=False
            )
        )
        yield from (Action(verb, args) for args in product(*ranges))
