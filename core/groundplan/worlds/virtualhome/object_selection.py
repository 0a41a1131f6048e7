"""Heuristics that select objects where a goal leaves an action's arguments open."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache

from groundplan.worlds.virtualhome.affordances import has_affordance
from groundplan.worlds.virtualhome.effects import CLEANING_VERBS
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.state import State

_STRUCTURAL_CLASSES = ("ceiling", "character", "door", "doorjamb", "floor", "wall", "window")
_CLOTH_CLASSES = ("rag", "sponge", "towel", "napkin", "duster")


def rank_by_access_cost(
    state: State, predicate: Callable[[SceneObject], bool], reserved: Collection[str] = ()
) -> list[SceneObject]:
    """Return the objects that satisfy `predicate`, easiest to reach first.

    Those named in `reserved` come last.
    """
    robot_room, graph = state.get_room(state.robot), state.graph
    neighbor_ids = set(state.close.get_targets(state.robot.id))
    reserved_ids = {graph.objects_by_name[name].id for name in reserved if name in graph.objects_by_name}

    @cache  # Most objects share their parents with many others.
    def classify_parents(*parent_ids: int) -> tuple[bool, bool]:
        parents = state.get_objects(parent_ids)
        is_enclosed = any("CLOSED" in state.get_object_states(parent) for parent in parents)
        return is_enclosed, robot_room not in parents

    def get_access_cost(obj: SceneObject) -> tuple[bool, ...]:
        is_enclosed, is_elsewhere = classify_parents(*state.inside.get_targets(obj.id))
        is_structural = obj.is_room or obj.class_name in _STRUCTURAL_CLASSES
        return obj.id in reserved_ids, is_structural, is_enclosed, obj.id not in neighbor_ids, is_elsewhere

    return sorted(filter(predicate, state.graph.objects.values()), key=get_access_cost)


def rank_surfaces(state: State, reserved: Collection[str]) -> list[SceneObject]:
    """Return the surfaces to put an object on, best first.

    Seats, which an object would block, and grabbable surfaces come last. Within each group, those named in
    `reserved` come last.
    """
    candidates = rank_by_access_cost(state, lambda obj: "SURFACES" in obj.properties, reserved)
    return sorted(candidates, key=lambda obj: not obj.properties.isdisjoint(("SITTABLE", "GRABBABLE")))


def rank_grabbable_objects(state: State, reserved: Collection[str]) -> list[SceneObject]:
    """Return objects to grab only to occupy a hand.

    Those that support nothing, can be put back exactly and are not named in `reserved` come first.
    """

    def is_unsuitable(obj: SceneObject) -> bool:
        supports = state.on.get_targets(obj.id) + [container.id for container in state.get_containers(obj)]
        loaded = state.on.get_sources(obj.id) or state.inside.get_sources(obj.id)
        return str(obj) in reserved or len(supports) != 1 or bool(loaded) or state.robot.id in supports

    candidates = rank_by_access_cost(
        state, lambda obj: has_affordance("GRAB", obj) and not state.is_held(obj), reserved
    )
    return sorted(candidates, key=is_unsuitable)


def rank_cloths(state: State, reserved: Collection[str]) -> list[SceneObject]:
    """Return grabbable objects to wipe with, cloths first.

    Within each group, those named in `reserved` rank low.
    """
    return sorted(
        rank_grabbable_objects(state, reserved), key=lambda obj: not obj.class_name.endswith(_CLOTH_CLASSES)
    )


def rank_washing_locations(state: State) -> list[SceneObject]:
    """Return the objects that the robot can walk to in `state`, sinks and faucets first."""
    candidates = rank_by_access_cost(
        state, lambda t: not (t.is_room or t is state.robot or "BODY_PART" in t.properties)
    )
    return sorted(candidates, key=lambda obj: obj.class_name not in ("sink", "faucet"))


def is_plausible_argument(state: State, verb: str, obj: SceneObject, position: int) -> bool:
    """Return whether `obj` is both permitted and plausible as the argument of `verb` at index `position`."""
    if obj is state.robot or not has_affordance(verb, obj, position):
        return False
    match verb, position:
        case (("PUTBACK" | "PUTIN" | "POUR" | "DROP" | "RELEASE" | "PUTOBJBACK" | "DRINK" | "READ"), 0):
            return has_affordance("GRAB", obj) or state.is_held(obj)
        case "PUTBACK", 1:
            return "SURFACES" in obj.properties
        case "PUTIN", 1:
            return "CONTAINERS" in obj.properties
        case (("EAT" | "CUT"), 0):
            return "EATABLE" in obj.properties
    return verb in ("WALK", "RUN") or not obj.is_room


def iter_argument_candidates(
    state: State, verb: str, position: int, goal_objects: Iterable[SceneObject]
) -> Iterator[SceneObject]:
    """Yield objects for the argument of `verb` at index `position`, for a `must_do` entry without arguments.

    Plausible objects in `goal_objects` come first.
    """
    preferred = [obj for obj in goal_objects if is_plausible_argument(state, verb, obj, position)]
    yield from preferred
    others = rank_by_access_cost(
        state, lambda obj: is_plausible_argument(state, verb, obj, position) and obj not in preferred
    )
    yield from sorted(others, key=lambda obj: not _is_preferred_argument(state, verb, obj))


def _is_preferred_argument(state: State, verb: str, obj: SceneObject) -> bool:
    if verb in CLEANING_VERBS:
        is_dirty = "DIRTY" in state.get_object_states(obj) and obj.class_name not in _STRUCTURAL_CLASSES
        return is_dirty or state.is_held(obj) or obj.class_name == "hands_both"
    if verb == "TYPE":
        return obj.class_name in ("keyboard", "computer", "laptop")
    if verb == "DRINK":
        return "POURABLE" in obj.properties
    return state.is_held(obj)
