"""The primary effects of actions, the differences between states, and the side effects of plans."""

from collections.abc import Collection

from groundplan.logic.atoms import Fact
from groundplan.logic.world import SideEffect
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.physical_state import get_load
from groundplan.worlds.virtualhome.preconditions import make_fact
from groundplan.worlds.virtualhome.rules import STATE_BY_TOGGLE_VERB
from groundplan.worlds.virtualhome.state import DYNAMIC_RELATIONS, State
from groundplan.worlds.virtualhome.unity import DEFAULT_STATES, is_state_omitted
from groundplan.worlds.virtualhome.vocabulary import HANDS, OPPOSITE

CLEANING_VERBS = ("WASH", "RINSE", "SCRUB", "WIPE")
NAVIGATION_VERBS = ("WALK", "RUN", "FIND")
DROPPING_VERBS = ("DROP", "RELEASE")
# Predicates that only describe side effects: released onto no surface, and carried on or in another object.
DROPPED = "DROPPED"
MOVED = "MOVED"
_UNDO_ORDER = ("OPEN", "CLOSED", "PLUGGED_OUT", "ON", "OFF", "PLUGGED_IN", "CLEAN")


def get_primary_effect(before: State, verb: str, objects: list[SceneObject]) -> Fact | None:
    """Return the fact that `verb` on `objects` is meant to achieve from the state `before`, or None if it has
    none.
    """
    robot = before.robot
    if verb in STATE_BY_TOGGLE_VERB:
        return make_fact(STATE_BY_TOGGLE_VERB[verb], *objects)
    if verb in CLEANING_VERBS:
        return make_fact("CLEAN", *objects)
    if verb in NAVIGATION_VERBS:
        return make_fact("INSIDE" if objects[0].is_room else "CLOSE", robot, *objects)
    match verb:
        case "GRAB":
            return make_fact(
                "HOLDS_LH" if before.right_hand.get_targets(robot.id) else "HOLDS_RH", robot, *objects
            )
        case "PUTBACK":
            return make_fact("ON", *objects)
        case "PUTIN" | "POUR":
            return make_fact("INSIDE", *objects)
        case "PUTON" | "PUTOFF":
            return make_fact("ON", *objects, robot, positive=verb == "PUTON")
        case "SIT" | "LIE":
            return make_fact("ON", robot, *objects)
        case "STANDUP":
            return make_fact(before.get_posture() or "SITTING", robot, positive=False)
        case "TURNTO":
            return make_fact("FACING", robot, *objects)
    return None


def diff_states(before: State, after: State) -> tuple[list[Fact], list[Fact]]:
    """Return `(added, removed)`: the facts that differ between the states `before` and `after`."""
    added: list[Fact] = []
    removed: list[Fact] = []
    for obj in after.get_objects(after.changed_states):
        added += [
            make_fact(state, obj)
            for state in sorted(after.get_object_states(obj) - before.get_object_states(obj))
        ]
        removed += [
            make_fact(state, obj)
            for state in sorted(before.get_object_states(obj) - after.get_object_states(obj))
        ]
    for name in DYNAMIC_RELATIONS:
        gained, lost = before.get_relation(name).diff_edges(after.get_relation(name))
        added += [make_fact(name, *after.get_objects(pair)) for pair in gained]
        removed += [make_fact(name, *after.get_objects(pair)) for pair in lost]
    return added, removed


def find_side_effects(start: State, end: State, requested_facts: Collection[Fact]) -> list[SideEffect]:
    """Return the changes from `start` to `end` that `requested_facts` does not include, in undo order.

    The robot's own location and posture are never side effects.
    """
    return _find_placement_side_effects(start, end, requested_facts) + _find_state_side_effects(
        end, requested_facts
    )


def _find_state_side_effects(end: State, requested_facts: Collection[Fact]) -> list[SideEffect]:
    effects = []
    for obj in end.get_objects(end.changed_states):
        for state in (end.get_object_states(obj) - obj.states) & OPPOSITE.keys():
            if state in DEFAULT_STATES and is_state_omitted(obj, obj.states, state):
                continue
            effect, undo = make_fact(state, obj), make_fact(OPPOSITE[state], obj)
            if effect not in requested_facts and undo.negate() not in requested_facts:
                # In the simulator an unplugged device stays ON, but a real one would stop, so keep it plugged
                # in.
                needed = state == "CLEAN" or (state == "PLUGGED_IN" and "ON" in end.get_object_states(obj))
                # Closing a door again would take an extra trip, and the robot may need it to return.
                needed |= state == "OPEN" and obj.id in end.graph.room_ids_by_door
                is_urgent = state == "OPEN"
                content_ids = end.graph.get_reversed_edges("INSIDE").get(obj.id, ()) if is_urgent else ()
                contents = tuple(map(str, end.get_objects(content_ids)))
                effects.append(SideEffect(effect, None if needed else undo, is_urgent, contents))
    return sorted(effects, key=lambda effect: _UNDO_ORDER.index(effect.fact.predicate))


def _find_placement_side_effects(
    start: State, end: State, requested_facts: Collection[Fact]
) -> list[SideEffect]:
    robot = end.robot
    to_move = {name for goal in requested_facts for name in _get_moved_objects(goal, str(robot))}
    effects = []
    moved = {robot.id}
    filled_ids = {vessel_id for _, vessel_id in end.poured_edges}
    changed = {
        name: start.get_relation(name).diff_edges(end.get_relation(name)) for name in (*HANDS, "ON", "INSIDE")
    }
    for name, (gained, _) in changed.items():
        for pair in gained:
            source, target = end.get_objects(pair)
            obj = target if name in HANDS else source
            if obj is robot or target.is_room:
                continue
            moved.add(obj.id)
            effect = make_fact(name, source, target)
            if effect in requested_facts or (
                name in HANDS and make_fact("HOLDS", robot, obj) in requested_facts
            ):
                continue
            is_to_stay = str(obj) in to_move or obj.id in filled_ids
            initial_placement = None if is_to_stay else _get_initial_placement_fact(start, obj)
            put_down = make_fact("HOLDS", robot, obj, positive=False) if name in HANDS else None
            effects.append(SideEffect(effect, initial_placement or put_down))
    for obj in end.get_objects(sorted(end.dropped_ids)):
        moved.add(obj.id)
        if (effect := make_fact(DROPPED, obj)) not in requested_facts:
            initial_placement = None if str(obj) in to_move else _get_initial_placement_fact(start, obj)
            effects.append(SideEffect(effect, initial_placement))
    for carrier in end.get_objects(sorted(moved - {robot.id})) if end.has_diverged else ():
        for obj in get_load(end, carrier):
            if obj.id not in moved and str(obj) not in to_move:
                moved.add(obj.id)
                effects.append(SideEffect(make_fact(MOVED, obj), None))
    for name, (_, lost) in changed.items():
        for pair in lost:
            source, target = end.get_objects(pair)
            obj = target if name in HANDS else source
            if obj.id not in moved and str(obj) not in to_move and not target.is_room:
                effects.append(SideEffect(make_fact(name, source, target, positive=False), None))
    return effects


def _get_moved_objects(goal: Fact, robot: str) -> tuple[str, ...]:
    if len(goal.args) < 2 or goal.predicate == "FACING":
        return ()
    if goal.predicate.startswith("HOLDS"):
        return goal.args[1:]
    if goal.predicate == "CLOSE":
        return () if robot in goal.args else goal.args
    return goal.args[:1]


def _get_initial_placement_fact(start: State, obj: SceneObject) -> Fact | None:
    placement = start.get_placement(obj)
    if placement is None or placement.relation == "CLOSE":
        return None
    return make_fact(placement.relation, obj, start.graph.objects[placement.anchor])
