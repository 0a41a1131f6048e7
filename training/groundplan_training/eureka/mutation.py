"""Proposes rewards without a model, by mutating weighted sums of task-independent terms."""

from collections.abc import Iterator, Sequence
from random import Random

from groundplan.api.cost_programs import MAX_TERMS, CostTerm
from groundplan.control.expressions import Values
from groundplan_training.eureka.reflection import Candidate, Trial

_MAX_WEIGHT = 1e6
_INITIAL_COSTS = (
    CostTerm(name="hand_to_object", expression="norm(hand - object)"),
    CostTerm(name="object_to_goal", expression="tanh(norm(object - goal) / 0.25)", weight=0.5),
)
_OPTIONAL_COSTS = (
    CostTerm(name="hand_to_goal", expression="norm(hand - goal)", weight=1.5),
    CostTerm(name="hand_above_object", expression="norm(hand.xy - object.xy)"),
    CostTerm(name="hand_behind_object", expression="norm(hand - object + 0.03 * normalize(goal - object))"),
    CostTerm(
        name="close_near_object",
        expression="abs(gripper_opening - clip(2 * norm(hand - object), 0.03, 0.1))",
        weight=0.5,
    ),
    CostTerm(name="object_height", expression="abs(object.z - goal.z)"),
    CostTerm(name="object_at_goal", expression="tanh(norm(object - goal) / 0.05)", weight=0.2),
)
_TOOL_COSTS = (
    CostTerm(name="object_to_second_object", expression="norm(object - second_object)"),
    CostTerm(name="second_object_to_goal", expression="tanh(norm(second_object - goal) / 0.25)", weight=0.5),
)


def mutate_reward(parent: Trial | None, values: Values, count: int, rng: Random) -> list[Candidate]:
    """Return `count` variations of the reward of `parent`, for a scene with the variables `values`.

    Without a `parent`, they are the initial reward and variations of it. `rng` orders the mutations.
    """
    costs = parent.costs if parent else list(_INITIAL_COSTS)
    library = (*_INITIAL_COSTS, *_OPTIONAL_COSTS, *(_TOOL_COSTS if "second_object" in values else ()))
    used_names = {term.name for term in costs}
    additions = [
        Candidate(origin=f"added {term.name}", costs=[*costs, term])
        for term in library
        if term.name not in used_names and len(costs) < MAX_TERMS
    ]
    corrections = (
        list(_apply_reflection(parent)) if parent else [Candidate(origin="initial reward", costs=costs)]
    )
    rng.shuffle(additions)
    rng.shuffle(corrections)
    # Corrections get at most half of a generation, rounded up, so that new terms are still explored.
    candidates = [*corrections[: (count + 1) // 2], *additions][:count]
    while len(candidates) < count:
        term, factor = rng.choice(costs), round(2 ** rng.uniform(-2, 2), 2)
        candidates.append(_scale_weight(costs, term.name, factor, "randomly chosen"))
    return candidates


def _apply_reflection(parent: Trial) -> Iterator[Candidate]:
    """Yield the changes that Eureka's prompt recommends for the component statistics of `parent`."""
    for name in parent.find_stagnant_components():
        yield _scale_weight(parent.costs, name, 2, "stagnant")
        if len(parent.costs) > 1 and all(term.name != name for term in _INITIAL_COSTS):
            remaining = [term for term in parent.costs if term.name != name]
            yield Candidate(origin=f"removed the stagnant {name}", costs=remaining)
    if dominant_name := parent.find_dominant_component():
        yield _scale_weight(parent.costs, dominant_name, 0.5, "dominant")


def _scale_weight(costs: Sequence[CostTerm], name: str, factor: float, reason: str) -> Candidate:
    scaled = [
        term.model_copy(update={"weight": max(-_MAX_WEIGHT, min(_MAX_WEIGHT, term.weight * factor))})
        if term.name == name
        else term
        for term in costs
    ]
    return Candidate(origin=f"multiplied the {reason} {name} by {factor:g}", costs=scaled)
