"""Converts the conventions of graphs from the Unity simulator to those of the rules."""

from msgspec.structs import replace

from groundplan.worlds.virtualhome.graph import SceneGraph, SceneObject, sort_by_source
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import OPPOSITE, POSTURES

_PROPERTY_BY_STATE = {
    **dict.fromkeys(("OPEN", "CLOSED"), "CAN_OPEN"),
    **dict.fromkeys(("ON", "OFF"), "HAS_SWITCH"),
    **dict.fromkeys(("PLUGGED_IN", "PLUGGED_OUT"), "HAS_PLUG"),
}
# The usual value of an omitted state. Restoring it is no side effect.
DEFAULT_STATES = frozenset({"CLOSED", "OFF", "PLUGGED_IN"})


def convert_sitting_edges(graph: SceneGraph) -> SceneGraph:
    """Return `graph` with each SITTING edge replaced by an ON edge and the state SITTING."""
    if not graph.edges["SITTING"]:
        return graph
    objects, on_edges = graph.objects.copy(), graph.edges["ON"].copy()
    for person_id, seat_ids in graph.edges["SITTING"].items():
        person = objects[person_id]
        objects[person_id] = replace(person, states=person.states.difference(POSTURES) | {"SITTING"})
        on_edges[person_id] = list(dict.fromkeys([*seat_ids, *on_edges.get(person_id, ())]))
    return SceneGraph(objects, graph.edges | {"ON": sort_by_source(on_edges), "SITTING": {}})


def is_state_omitted(obj: SceneObject, states: frozenset[str], object_state: str) -> bool:
    """Return whether `obj` can have `object_state`, and `states` has neither it nor its opposite."""
    return (
        _PROPERTY_BY_STATE.get(object_state) in obj.properties
        and object_state not in states
        and OPPOSITE[object_state] not in states
    )


def evaluate_object_state(state: State, obj: SceneObject, object_state: str, positive: bool) -> bool:
    """Return whether `obj` has `object_state` in `state`, or lacks it if `positive` is False.

    An omitted state satisfies neither of its values, so a plan sets it explicitly. The exception is a device
    that is ON, which is plugged in.
    """
    states = state.get_object_states(obj)
    if not is_state_omitted(obj, states, object_state):
        return (object_state in states) == positive
    if positive:
        return object_state == "PLUGGED_IN" and "ON" in states
    return object_state not in DEFAULT_STATES
