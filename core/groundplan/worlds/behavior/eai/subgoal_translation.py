"""The fixed action sequences into which BEHAVIOR's official scorer translates each subgoal."""

from collections.abc import Sequence

from groundplan.logic.atoms import Action, Fact
from groundplan.planning.subgoals import Subgoal
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.vocabulary import DIRT_STATES, EFFECT_BY_VERB, HANDS

_MOVE_BY_RELATION = {
    "inside": "PLACE_INSIDE",
    "ontop": "PLACE_ONTOP",
    "onfloor": "PLACE_ONTOP",
    "nextto": "PLACE_NEXTTO",
    "under": "PLACE_UNDER",
}
_VERB_BY_EFFECT = {effect: verb for verb, effect in EFFECT_BY_VERB.items() if verb != "DRY"} | {
    (dirt, False): "CLEAN" for dirt in DIRT_STATES
}
_HAND_BY_PREDICATE = {predicate: hand for hand, predicate in HANDS.items()}


def translate_subgoal(state: State, subgoals: Sequence[Subgoal]) -> tuple[int, list[list[Action]]]:
    """Return how many of `subgoals` the scorer consumes in `state`, and the one action sequence for them.

    It merges a placement on an object with an adjacent `nextto` of the same item.
    """
    if isinstance(subgoals[0], Action):
        return 1, []
    facts = {s.predicate: s.args for s in subgoals[:2] if isinstance(s, Fact) and s.positive}
    support, neighbors = facts.get("ontop") or facts.get("onfloor"), facts.get("nextto", ())
    if support and support[0] in neighbors:
        neighbor = neighbors[neighbors[0] == support[0]]
        return 2, [_place_object(state, support[0], "PLACE_NEXTTO_ONTOP", neighbor, support[1])]
    return 1, [_translate_fact(state, subgoals[0])]


def _translate_fact(state: State, fact: Fact) -> list[Action]:
    predicate, name = fact.predicate, fact.args[0]
    if hand := _HAND_BY_PREDICATE.get(predicate):
        if fact.positive:
            return [*_release_object(state, hand), Action(f"{hand}_GRASP", (name,))]
        return _release_object(state, hand) if state.get_held_object(hand) == name else []
    if verb := _VERB_BY_EFFECT.get((predicate, fact.positive)):
        return [*_free_one_hand(state)[1], Action(verb, (name,))]
    if fact.positive and predicate in _MOVE_BY_RELATION:
        return _place_object(state, name, _MOVE_BY_RELATION[predicate], fact.args[1])
    if predicate == "inside":
        return [*_grasp_unless_held(state, name)[1], Action("RIGHT_RELEASE", (name,))]
    return []


def _place_object(state: State, name: str, move: str, *targets: str) -> list[Action]:
    hand, steps = _grasp_unless_held(state, name)
    return [*steps, Action(f"{hand}_{move}", targets)]


def _grasp_unless_held(state: State, name: str) -> tuple[str, list[Action]]:
    for hand in HANDS:
        if state.get_held_object(hand) == name:
            return hand, []
    hand, steps = _free_one_hand(state)
    return hand, [*steps, Action(f"{hand}_GRASP", (name,))]


def _free_one_hand(state: State) -> tuple[str, list[Action]]:
    hand = next((hand for hand in HANDS if not state.get_held_object(hand)), "RIGHT")
    return hand, _release_object(state, hand)


def _release_object(state: State, hand: str) -> list[Action]:
    return [Action(f"{hand}_RELEASE", (name,))] if (name := state.get_held_object(hand)) else []
