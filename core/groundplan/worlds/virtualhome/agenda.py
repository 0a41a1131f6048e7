"""Goal agenda: orders subgoals so that later ones rarely undo earlier ones."""

from collections.abc import Mapping
from enum import IntEnum, auto
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate

from groundplan.logic.atoms import Fact
from groundplan.logic.goal import Goal, RequiredAction
from groundplan.worlds.virtualhome.graph import SceneGraph
from groundplan.worlds.virtualhome.vocabulary import POSTURES


class Stage(IntEnum):
    """The phases of a plan, in execution order. Each subgoal is assigned to one."""

    PREPARE = auto()
    CARRY = auto()
    OBJECT_GOALS = auto()
    REQUIRED_ACTIONS = auto()
    RIGHT_HAND = auto()
    LEFT_HAND = auto()
    MANIPULATE = auto()
    ENTER_ROOM = auto()
    APPROACH = auto()
    OCCUPY_SEAT = auto()
    POSTURE = auto()
    TURN = auto()
    FINAL_ACTIONS = auto()


_STAGE_BY_ROBOT_RELATION = {
    "HOLDS_RH": Stage.RIGHT_HAND,
    "HOLDS_LH": Stage.LEFT_HAND,
    "HOLDS": Stage.LEFT_HAND,
    "INSIDE": Stage.ENTER_ROOM,
    "CLOSE": Stage.APPROACH,
    "ON": Stage.OCCUPY_SEAT,
    "SITTING": Stage.OCCUPY_SEAT,
}
_STAGE_BY_VERB = {
    **dict.fromkeys(("POUR", "PUTBACK", "PUTIN"), Stage.CARRY),
    **dict.fromkeys(("TOUCH", "TYPE", "EAT", "GRAB"), Stage.MANIPULATE),
    **dict.fromkeys(("SIT", "LIE"), Stage.OCCUPY_SEAT),
    **dict.fromkeys(("WATCH", "LOOKAT", "POINTAT", "SLEEP", "WAKEUP"), Stage.FINAL_ACTIONS),
}


def build_agenda(graph: SceneGraph, goal: Goal) -> list[Fact | RequiredAction]:
    """Return the facts and required actions of `goal`, sorted by `Stage`.

    Required actions keep their order.
    """
    held_at_end = {
        fact.args[1] for fact in goal.facts if fact.positive and fact.predicate.startswith("HOLDS")
    }
    destinations = {fact.args[0]: fact.args[1] for fact in goal.facts if _is_placement_fact(graph, fact)}
    staged: list[tuple[Stage, Fact | RequiredAction]] = [
        # Grabbing a glass removes its contents, so a glass that ends up held is filled after the grab.
        (
            Stage.MANIPULATE
            if _is_placement_fact(graph, fact) and fact.args[1] in held_at_end
            else _get_fact_stage(graph, fact),
            fact,
        )
        for fact in _group_by_location(goal.facts, destinations)
    ]
    staged += zip(
        _get_required_action_stages(goal, bool(held_at_end), destinations), goal.must_do, strict=True
    )
    return [target for _, target in sorted(staged, key=lambda entry: entry[0])]


def _is_placement_fact(graph: SceneGraph, fact: Fact) -> bool:
    is_relation = fact.positive and len(fact.args) == 2
    return is_relation and fact.predicate in ("ON", "INSIDE") and fact.args[0] != str(graph.robot)


def _get_fact_stage(graph: SceneGraph, fact: Fact) -> Stage:
    if len(fact.args) == 1:
        return Stage.POSTURE if fact.predicate in POSTURES else Stage.OBJECT_GOALS
    source, target = (graph.objects_by_name[name] for name in fact.args)
    if source is graph.robot or (target is graph.robot and fact.predicate == "CLOSE"):
        return _STAGE_BY_ROBOT_RELATION.get(fact.predicate, Stage.TURN)
    return Stage.CARRY if target.is_room else Stage.OBJECT_GOALS


def _get_required_action_stages(
    goal: Goal, has_holding_goal: bool, destinations: Mapping[str, str]
) -> list[Stage]:
    # An object that stays held can be read after sitting down. One that is put back must be read earlier.
    stage_by_verb = _STAGE_BY_VERB | dict.fromkeys(
        ("READ", "DRINK"), Stage.FINAL_ACTIONS if has_holding_goal else Stage.REQUIRED_ACTIONS
    )
    stages = [
        max(stage_by_verb.get(option.verb, Stage.REQUIRED_ACTIONS) for option in required_action.options)
        for required_action in goal.must_do
    ]
    for index, required_action in enumerate(goal.must_do):
        # Act on an object before it is placed (cut bread, then store it). Earlier required actions move up
        # too.
        if any(name in destinations for option in required_action.options for name in option.args[:1]):
            stages[: index + 1] = [Stage.PREPARE] * (index + 1)
    return list(accumulate(stages, max))


def _group_by_location(facts: tuple[Fact, ...], destinations: Mapping[str, str]) -> list[Fact]:
    """Order `facts` so that each location is completed before the next: rinse the plate, load the dishwasher,
    close it, switch it on.
    """
    relations = [fact for fact in _sort_supports_first(facts) if len(fact.args) == 2]
    states = sorted(
        (fact for fact in facts if len(fact.args) == 1), key=lambda f: f.predicate in ("ON", "OFF")
    )
    location_ranks = {
        name: rank for rank, name in enumerate(dict.fromkeys(f.args[-1] for f in relations + states))
    }
    destination_names = set(destinations.values())

    def get_sort_key(fact: Fact) -> tuple[int, int]:
        name = fact.args[-1]
        is_preparation = len(fact.args) == 1 and name in destinations and name not in destination_names
        return (location_ranks[destinations[name]], 0) if is_preparation else (location_ranks[name], 1)

    return sorted(relations + states, key=get_sort_key)


def _sort_supports_first(facts: tuple[Fact, ...]) -> list[Fact]:
    """Sort `facts` so that a support is placed before anything is put on it, because grabbing it removes its
    load.
    """
    placements = {
        fact.args[0]: fact for fact in facts if fact.predicate in ("ON", "INSIDE") and fact.args[1:]
    }
    dependencies = {
        fact: [placements[name] for name in fact.args[1:] if name in placements] for fact in facts
    }
    try:
        return list(TopologicalSorter(dependencies).static_order())
    except CycleError:
        return list(facts)
