"""Preconditions and effects of each action. The benchmark's evolving-graph simulator is the specification.

Preconditions are checked in the simulator's order, because the benchmark skips a step only if its first
failing check is that the effect already holds.
"""

from collections.abc import Callable
from itertools import product

from msgspec.structs import replace

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.world import AffordanceError, PreconditionError, RedundantActionError
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.vocabulary import (
    APPLIANCE_BY_VERB,
    DIRT_STATES,
    EFFECT_BY_VERB,
    HAND_VERBS,
    HANDS,
    PROPERTY_FOR_STATE,
    STATES,
)

# Pseudo-predicates for disjunctive preconditions, which more than one fact can satisfy.
FREE_HAND = "a free hand"
OBJECT_IN_HAND = "something in hand"
SLICER_IN_HAND = "a slicer in hand"
IN_WATER = "in water"
IN_PAN = "in a pan"
IN_APPLIANCE = "in an appliance"
CLEANING_PRECONDITIONS = {"dusty": "means against dust", "stained": "means against stains"}

_CLEANING_HINTS = {
    "dusty": "hold a cleaning tool, or put it in a running sink or dishwasher",
    "stained": "hold a soaked cleaning tool or a detergent, or put it in a running sink",
}


def apply_action(state: State, action: Action) -> State:
    """Return the successor of `state` under `action`.

    Raises PreconditionError if `action` is not applicable, or its subclass RedundantActionError if the effect
    already holds.
    """
    verb, args = action
    if verb in HAND_VERBS:
        hand, move = HAND_VERBS[verb]
        return _HAND_RULES[move](state, hand, *args)
    return _clean_object(state, *args) if verb == "CLEAN" else _set_object_state(state, verb, *args)


def get_closed_containers(state: State, name: str) -> list[str]:
    """Return the closed containers that enclose the object `name` in `state`, outermost first."""
    ancestors = [parent for relation, parent in state.iter_ancestors(name) if relation == "inside"]
    return [container for container in reversed(ancestors) if is_closed(state, container)]


def is_closed(state: State, name: str) -> bool:
    """Return whether the object `name` is openable and not known to be open in `state`."""
    return state.objects.has_property(name, "openable") and not state.is_known("open", name)


def can_remove_dirt(state: State, dirt: str, name: str) -> bool:
    """Return whether a held tool or an enclosing running appliance can remove `dirt` (`dusty` or `stained`)
    from the object `name` in `state`.
    """
    has_property = state.objects.has_property
    washers = ("sink", "dishwasher") if dirt == "dusty" else ("sink",)
    for _, parent in state.iter_ancestors(name):
        if state.is_known("toggled_on", parent) and any(has_property(parent, washer) for washer in washers):
            return True
    if dirt == "dusty":
        return any(has_property(tool, "cleaning_tool") for tool in state.get_held_objects())
    return any(
        has_property(tool, "detergent")
        or (has_property(tool, "cleaning_tool") and state.is_known("soaked", tool))
        for tool in state.get_held_objects()
    )


def split_into_halves(state: State, *names: str) -> State:
    """Return `state` with the objects `names` split.

    The halves inherit each object's flags, parent and links; objects in or on it keep it as their parent.
    """
    halves = {name: state.objects.by_name[name].halves or (name,) for name in names}
    whole_by_flag = {
        (s, half): name for name in names for s in STATES for half in halves[name] if half != name
    }
    inherited_flags = (flag for flag, name in whole_by_flag.items() if (flag[0], name) in state.flags)
    state = state.set_flags(False, *whole_by_flag).set_flags(True, *inherited_flags)
    links = {
        endpoints: relation
        for endpoints, relation in state.links.items()
        if halves.keys().isdisjoint(endpoints)
    }
    for endpoints, relation in state.links.items():
        if not halves.keys().isdisjoint(endpoints):
            sources, targets = (halves.get(end, (end,)) for end in endpoints)
            links |= dict.fromkeys(product(sources, targets), relation)
    parents = dict(state.parents)
    for name in filter(state.parents.__contains__, names):
        parents |= dict.fromkeys(halves[name], state.parents[name])
        del parents[name]
    return replace(state, links=links, parents=parents)


def _require_reachable(state: State, name: str) -> None:
    for container in get_closed_containers(state, name) if name in state.parents else ():
        raise PreconditionError(
            f"{name} is inside {container}, which is closed; open it first", Fact("open", (container,))
        )
    if halves := state.get_halves(name):
        raise PreconditionError(f"{name} is sliced; use its halves, {' and '.join(halves)}")


def _grasp_object(state: State, hand: str, name: str) -> State:
    if state.objects.has_property(name, "floor") or state.objects.has_property(name, "fixed"):
        raise AffordanceError(f"{name} is fixed in place")
    if name in state.hands:
        raise RedundantActionError(f"{name} is already in hand", Fact("holding", (name,), positive=False))
    if other := state.get_held_object(hand):
        cause = f"the {hand.lower()} hand holds {other}; put that down first"
        raise PreconditionError(cause, Fact(HANDS[hand], (other,), positive=False))
    _require_reachable(state, name)
    parents = dict(state.parents)
    parents.pop(name, None)
    links = {endpoints: relation for endpoints, relation in state.links.items() if name not in endpoints}
    return replace(state.set_held_object(hand, name), parents=parents, links=links)


def _release_object(state: State, hand: str, name: str) -> State:
    if state.get_held_object(hand) != name:
        is_linked = state.objects.has_property(name, "floor") or any(
            name in endpoints for endpoints in state.links
        )
        is_already_released = not state.get_held_object(hand) and not is_linked
        cause = f"the {hand.lower()} hand does not hold {name}; grasp it first"
        raise (RedundantActionError if is_already_released else PreconditionError)(
            cause, Fact(HANDS[hand], (name,))
        )
    _require_reachable(state, name)
    return state.set_held_object(hand, None)


def _require_held_object(state: State, hand: str, *targets: str) -> str:
    """Return the object in `hand`.

    Raises PreconditionError if the hand is empty or the object cannot be placed at each of `targets`.
    """
    held_object = state.get_held_object(hand)
    if held_object is None:
        cause = f"the {hand.lower()} hand is empty; grasp something first"
        raise PreconditionError(cause, Fact(OBJECT_IN_HAND, (hand, *targets)))
    for target in targets:
        if target == held_object:
            raise AffordanceError(f"{held_object} cannot be placed relative to itself")
        if any(parent == held_object for _, parent in state.iter_ancestors(target)):
            relation, parent = state.parents[target]
            cause = f"{target} is carried along with {held_object}; take it out first"
            raise PreconditionError(cause, Fact(relation, (target, parent), positive=False))
        _require_reachable(state, target)
    return held_object


def _require_open(state: State, name: str) -> None:
    if is_closed(state, name):
        raise PreconditionError(f"{name} is closed; open it first", Fact("open", (name,)))


def _set_parent(state: State, held_object: str, relation: str, parent: str) -> State:
    return replace(state, parents=state.parents | {held_object: (relation, parent)})


def _add_link(state: State, held_object: str, relation: str, target: str) -> State:
    reverse_link = {(target, held_object): relation} if relation == "nextto" else {}
    return replace(state, links=state.links | reverse_link | {(held_object, target): relation})


def _put_on_surface(state: State, held_object: str, surface: str) -> State:
    if state.objects.has_property(surface, "floor"):
        return _add_link(state, held_object, "onfloor", surface)
    return _set_parent(state, held_object, "ontop", surface)


def _place_ontop(state: State, hand: str, surface: str) -> State:
    return _put_on_surface(state, _require_held_object(state, hand, surface), surface).set_held_object(
        hand, None
    )


def _place_inside(state: State, hand: str, container: str) -> State:
    held_object = _require_held_object(state, hand, container)
    _require_open(state, container)
    if state.objects.has_property(container, "floor"):
        raise AffordanceError(f"{container} is a floor and has no inside; use {hand}_PLACE_ONTOP")
    return _set_parent(state, held_object, "inside", container).set_held_object(hand, None)


def _make_relative_placement_rule(relation: str) -> Callable[[State, str, str], State]:
    def place_object(state: State, hand: str, target: str) -> State:
        """Link the held object to `target` and give it the same parent or floor as `target`."""
        held_object = _require_held_object(state, hand, target)
        state = _add_link(state, held_object, relation, target).set_held_object(hand, None)
        if target in state.parents:
            return _set_parent(state, held_object, *state.parents[target])
        floor = target if state.objects.has_property(target, "floor") else state.get_floor(target)
        return _add_link(state, held_object, "onfloor", floor) if floor else state

    return place_object


def _place_nextto_ontop(state: State, hand: str, neighbour: str, surface: str) -> State:
    held_object = _require_held_object(state, hand, neighbour, surface)
    return _put_on_surface(
        _add_link(state, held_object, "nextto", neighbour), held_object, surface
    ).set_held_object(hand, None)


def _transfer_contents_inside(state: State, hand: str, container: str) -> State:
    """Succeed only if the held container is empty: the simulator aborts when there are contents to
    transfer.
    """
    held_object = _require_held_object(state, hand, container)
    _require_open(state, container)
    if state.get_children(held_object):
        raise AffordanceError(f"the simulator cannot pour; move the contents of {held_object} one at a time")
    return state


def _transfer_contents_ontop(state: State, hand: str, surface: str) -> State:
    raise AffordanceError(
        f"the simulator cannot pour; move the contents of {_require_held_object(state, hand)} one at a time"
    )


_HAND_RULES: dict[str, Callable[..., State]] = {
    "GRASP": _grasp_object,
    "RELEASE": _release_object,
    "PLACE_ONTOP": _place_ontop,
    "PLACE_INSIDE": _place_inside,
    "PLACE_NEXTTO": _make_relative_placement_rule("nextto"),
    "PLACE_UNDER": _make_relative_placement_rule("under"),
    "PLACE_NEXTTO_ONTOP": _place_nextto_ontop,
    "TRANSFER_CONTENTS_INSIDE": _transfer_contents_inside,
    "TRANSFER_CONTENTS_ONTOP": _transfer_contents_ontop,
}


def _set_object_state(state: State, verb: str, name: str) -> State:
    (predicate, value), has_property = EFFECT_BY_VERB[verb], state.objects.has_property
    if not has_property(name, required_property := PROPERTY_FOR_STATE[predicate]):
        raise AffordanceError(f"{name} is not {required_property}; if it is, list that among its properties")
    if verb == "SLICE" and not any(has_property(tool, "slicer") for tool in state.get_held_objects()):
        raise PreconditionError(
            "slicing needs a slicer, such as a knife, in hand", Fact(SLICER_IN_HAND, (name,))
        )
    if all(state.hands):
        raise PreconditionError("both hands are full; put something down first", Fact(FREE_HAND, (verb,)))
    if state.is_known(predicate, name, value):
        effect = Fact(predicate, (name,), value)
        raise RedundantActionError(f"{effect} holds already", effect.negate())
    if verb in APPLIANCE_BY_VERB and state.objects.get_with_property(APPLIANCE_BY_VERB[verb]):
        _require_appliance(state, name, APPLIANCE_BY_VERB[verb])
    else:
        _require_reachable(state, name)
        if verb in _PRECONDITION_CHECKS:
            _PRECONDITION_CHECKS[verb](state, name)
    successor = state.set_flags(value, (predicate, name))
    if (
        verb == "TOGGLE_ON"
        and has_property(name, "dishwasher")
        and (predicate, name) not in state.unknown_flags
    ):
        return successor.set_flags(
            False, *((dirt, dish) for dish in state.get_children(name) for dirt in DIRT_STATES)
        )
    return split_into_halves(successor, name) if verb == "SLICE" else successor


def _require_off(state: State, name: str) -> None:
    if not state.is_known("toggled_on", name, False):
        raise PreconditionError(
            f"{name} is running; toggle it off first", Fact("toggled_on", (name,), positive=False)
        )


def _require_closed(state: State, name: str) -> None:
    if not state.is_known("open", name, False):
        raise PreconditionError(f"{name} is open; close it first", Fact("open", (name,), positive=False))


def _require_water(state: State, name: str) -> None:
    has_property = state.objects.has_property
    containers = (
        p for _, p in state.iter_ancestors(name) if has_property(p, "sink") or has_property(p, "teapot")
    )
    if not any(
        state.is_known("toggled_on", container) or not has_property(container, "toggleable")
        for container in containers
    ):
        raise PreconditionError(f"{name} has to be in a running sink or in a teapot", Fact(IN_WATER, (name,)))


def _require_pan(state: State, name: str) -> None:
    if not any(state.objects.has_property(parent, "saucepan") for _, parent in state.iter_ancestors(name)):
        raise PreconditionError(f"{name} has to be in or on a saucepan", Fact(IN_PAN, (name,)))


def _require_appliance(state: State, name: str, role: str) -> None:
    """Require that `name` is in or on a running `cooker`, or inside a closed `freezer`, as `role` says."""
    for relation, parent in state.iter_ancestors(name):
        is_enclosing = role == "freezer" or state.objects.has_property(parent, "openable")
        if state.objects.has_property(parent, role) and (relation == "inside" or not is_enclosing):
            _require_closed(state, parent)
            if role == "cooker" and not state.is_known("toggled_on", parent):
                raise PreconditionError(f"{parent} is off; toggle it on first", Fact("toggled_on", (parent,)))
            return
    appliances = " or ".join(state.objects.get_with_property(role)[:5])
    raise PreconditionError(f"{name} has to be in or on {appliances}", Fact(IN_APPLIANCE, (name, role)))


_PRECONDITION_CHECKS = {
    "OPEN": _require_off,
    "TOGGLE_ON": _require_closed,
    "SOAK": _require_water,
    "COOK": _require_pan,
}


def _clean_object(state: State, name: str) -> State:
    """Apply CLEAN, which succeeds if it removes dust or stains, even if the other remains.

    It needs no free hand.
    """
    if not any(state.objects.has_property(name, PROPERTY_FOR_STATE[dirt]) for dirt in DIRT_STATES):
        raise AffordanceError(
            f"{name} is neither dustyable nor stainable; if it is, list that among its properties"
        )
    present = [dirt for dirt in DIRT_STATES if not state.is_known(dirt, name, False)]
    if not present:
        raise RedundantActionError(f"{name} is neither dusty nor stained")
    removed = [dirt for dirt in present if can_remove_dirt(state, dirt, name)]
    if removed != present and not any(state.is_known(dirt, name) for dirt in removed):
        dirt = [dirt for dirt in present if dirt not in removed][-1]
        raise PreconditionError(
            f"{name} is {dirt}; {_CLEANING_HINTS[dirt]}", Fact(CLEANING_PRECONDITIONS[dirt], (name,))
        )
    _require_reachable(state, name)
    return state.set_flags(False, *((dirt, name) for dirt in removed))
