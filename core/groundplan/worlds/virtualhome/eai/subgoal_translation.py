"""The fixed action sequences into which VirtualHome's official scorer translates each subgoal."""

from collections.abc import Sequence

from groundplan.logic.atoms import Action, Fact
from groundplan.planning.subgoals import Subgoal
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import HANDS

_VERBS_BY_STATE = {
    "OPEN": ("OPEN",),
    "CLOSED": ("CLOSE",),
    "ON": ("SWITCHON",),
    "OFF": ("SWITCHOFF",),
    "PLUGGED_IN": ("PLUGIN",),
    "PLUGGED_OUT": ("PLUGOUT",),
    "CLEAN": ("WIPE", "WASH"),
}
_VERBS_BY_PLACEMENT = {"ON": ("PUTBACK",), "INSIDE": ("PUTIN", "POUR")}


def translate_subgoal(state: State, subgoals: Sequence[Subgoal]) -> tuple[int, list[list[Action]]]:
    """Return 1, and the alternative action sequences that the scorer tries in `state` for `subgoals[0]`."""
    subgoal = subgoals[0]
    if isinstance(subgoal, Fact):
        return 1, _translate_fact(state, subgoal) or [[]]
    if subgoal.verb in ("DRINK", "EAT", "READ") and (grab_steps := _grab_unless_held(state, subgoal.args[0])):
        return 1, [[*grab_steps, subgoal]]
    if subgoal.verb in ("LOOKAT", "WATCH"):
        return 1, [[*_find_and_perform(subgoal.args[0], "TURNTO"), subgoal]]
    return 1, [[*(Action("FIND", (name,)) for name in subgoal.args), subgoal]]


def _translate_fact(state: State, fact: Fact) -> list[list[Action]]:
    """Return the alternatives for `fact`, or none if the scorer ignores it."""
    predicate, source, target = fact.predicate, fact.args[0], fact.args[-1]
    if len(fact.args) == 1:
        return [_find_and_perform(source, verb) for verb in _VERBS_BY_STATE.get(predicate, ())]
    if predicate == "FACING" or predicate in HANDS:
        return [_find_and_perform(target, "TURNTO" if predicate == "FACING" else "GRAB")]
    if source == str(state.robot):
        return {
            "ON": [_find_and_perform(target, "SIT"), _find_and_perform(target, "LIE")],
            "INSIDE": [[Action("WALK", (target,))]],
            "CLOSE": [_find_and_perform(target)],
        }.get(predicate, [])
    if predicate == "ON" and target == str(state.robot):
        return [[Action("PUTON", (source,))]]
    preparation = [*_grab_unless_held(state, source), *_find_and_perform(target)]
    return [[*preparation, Action(verb, fact.args)] for verb in _VERBS_BY_PLACEMENT.get(predicate, ())]


def _find_and_perform(name: str, *verbs: str) -> list[Action]:
    return [Action(verb, (name,)) for verb in ("FIND", *verbs)]


def _grab_unless_held(state: State, name: str) -> list[Action]:
    return [] if state.is_held(state.graph.objects_by_name[name]) else _find_and_perform(name, "GRAB")
