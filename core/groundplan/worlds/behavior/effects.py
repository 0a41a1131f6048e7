"""Intended effects of actions, state differences, and side effects of plans."""

from collections.abc import Collection

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.world import SideEffect
from groundplan.worlds.behavior.rules import can_remove_dirt
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.vocabulary import (
    APPLIANCE_BY_VERB,
    DIRT_STATES,
    EFFECT_BY_VERB,
    HAND_VERBS,
    HANDS,
)

_REVERSIBLE_PREDICATES = ("toggled_on", "open")


def get_intended_effects(before: State, action: Action) -> list[Fact]:
    """Return the literals that `action` is meant to achieve when applied in the state `before`."""
    verb, args = action
    if verb in EFFECT_BY_VERB:
        return [Fact(EFFECT_BY_VERB[verb][0], args, EFFECT_BY_VERB[verb][1])]
    if verb == "CLEAN":
        removed = (
            d
            for d in DIRT_STATES
            if not before.is_known(d, args[0], False) and can_remove_dirt(before, d, args[0])
        )
        return [Fact(next(removed, "dusty"), args, positive=False)]
    hand, move = HAND_VERBS[verb]
    if move in ("GRASP", "RELEASE"):
        return [Fact(HANDS[hand], args, move == "GRASP")]
    if not (held_object := before.get_held_object(hand)) or not move.startswith("PLACE_"):
        return []
    return [
        Fact(
            "onfloor" if relation == "ontop" and before.objects.has_property(name, "floor") else relation,
            (held_object, name),
        )
        for relation, name in zip(move.lower().split("_")[1:], args, strict=True)
    ]


def diff_states(before: State, after: State) -> tuple[list[Fact], list[Fact]]:
    """Return the facts added and the facts removed between the states `before` and `after`."""
    old, new = dict.fromkeys(before.get_facts()), dict.fromkeys(after.get_facts())
    return [fact for fact in new if fact not in old], [fact for fact in old if fact not in new]


def find_side_effects(initial: State, state: State, goal_facts: Collection[Fact]) -> list[SideEffect]:
    """Return the differences between `initial` and `state` that `goal_facts` do not request, in the order in
    which to undo them: moved objects, held objects, then unary states from the innermost object outwards.
    """
    added, removed = diff_states(initial, state)
    halves = (
        f._replace(args=(half, *f.args[1:])) for f in goal_facts for half in state.get_halves(f.args[0])
    )
    goal_facts = {*goal_facts, *halves}
    # If a goal moves an object, all of its spatial relations are attributed to that goal.
    relocated_names = {
        fact.args[0] for fact in goal_facts if len(fact.args) == 2 and not initial.is_satisfied(fact)
    }
    relocated_names |= {
        fact.args[1] for fact in goal_facts if fact.predicate == "nextto" and not initial.is_satisfied(fact)
    }
    # An object that the goal cooks or freezes stays in its appliance.
    relocated_names |= {
        fact.args[0]
        for verb, role in APPLIANCE_BY_VERB.items()
        if initial.objects.get_with_property(role)
        for fact in goal_facts
        if (fact.predicate, fact.positive) == EFFECT_BY_VERB[verb] and not initial.is_satisfied(fact)
    }
    kept_in_hand = {
        fact.args[0] for fact in goal_facts if fact.positive and fact.predicate.startswith("hold")
    }
    new_halves = {
        half
        for name in initial.objects.get_with_property("sliceable")
        if not initial.get_halves(name)
        for half in state.get_halves(name)
    }
    move_effects, hold_effects, state_effects = [], [], []
    for fact in (*added, *(fact.negate() for fact in removed)):
        name = fact.args[0]
        if (
            fact in goal_facts
            or name in new_halves
            or not state.is_satisfied(fact)
            or (fact.positive and initial.is_satisfied(fact))
        ):
            continue
        if len(fact.args) == 2:
            if name not in relocated_names and name not in kept_in_hand:
                is_undoable = not fact.positive and not state.get_halves(name)
                move_effects.append(SideEffect(fact, fact.negate() if is_undoable else None))
        elif fact.predicate not in HANDS.values():
            state_effects.append(
                SideEffect(fact, fact.negate() if fact.predicate in _REVERSIBLE_PREDICATES else None)
            )
        elif fact.positive and name not in kept_in_hand:
            hold_effects.append(SideEffect(fact, fact.negate()))
    state_effects.sort(key=lambda effect: -len(list(state.iter_ancestors(effect.fact.args[0]))))
    return move_effects + hold_effects + state_effects
