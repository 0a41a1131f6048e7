"""What commands request of a BEHAVIOR scene, and how those requests become goals."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from groundplan.language.commands import InstructionError
from groundplan.language.interpreter import GroundStep
from groundplan.language.timeline import GoalTimeline
from groundplan.logic.atoms import Fact
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.behavior.language.object_index import SUPPORT_RELATIONS
from groundplan.worlds.behavior.vocabulary import HANDS

STATED = "stated"
"""The basis of a goal that the instruction states."""
DEPARTURE = "departure"
"""The basis of an object's leaving its support, which goes without saying once it has another."""
EXCLUSION = "exclusion"
"""The basis of an object's staying out of the other containers that it is removed from, until it is
placed.
"""
ALREADY_CLEAN = "already clean"
"""The basis of cleaning what has no dirt. It is a goal only if there is no other."""
FORBIDDEN = "forbidden"
"""The basis of a fact that must never hold. A fact with no predicate forbids touching its object."""


class Claim(NamedTuple):
    """A `fact` and why it may be a goal. Any other `basis` than those above is only a hint."""

    fact: Fact
    basis: str = STATED


def fold_claims(steps: Sequence[GroundStep[Claim]], *, is_lenient: bool = False) -> Interpretation:
    """Return the goals of `steps`. Conflicting claims raise `InstructionError`, unless `is_lenient`."""
    timeline = GoalTimeline()
    placed = {
        fact.args[0] for step in steps for fact, basis in step.effects if basis == STATED and _is_move(fact)
    }
    idle: list[str] = []
    links: dict[str, list[Fact]] = {}
    for step in steps:
        timeline.start_step(starts_stage=step.starts_stage)
        earlier_links = {name: list(facts) for name, facts in links.items()}
        for fact, basis in step.effects:
            try:
                if basis == FORBIDDEN:
                    timeline.avoid.append(str(fact) if fact.predicate else fact.args[0])
                elif basis == ALREADY_CLEAN:
                    idle.append(str(fact))
                elif basis in (STATED, DEPARTURE) or (basis == EXCLUSION and fact.args[0] not in placed):
                    _add_goal(
                        timeline,
                        Claim(fact, basis),
                        [] if is_lenient else earlier_links.pop(fact.args[0], []) * _is_move(fact),
                    )
                    if fact.positive and fact.args[1:] and fact.predicate not in SUPPORT_RELATIONS:
                        links.setdefault(fact.args[0], []).append(fact)
            except InstructionError:
                if not is_lenient:
                    raise
    interpretation = timeline.build_interpretation()
    held_count = sum(goal.startswith("holding(") for goal in interpretation.goals)
    if held_count > len(HANDS) and not is_lenient:
        raise InstructionError(f"the robot cannot hold {held_count} objects; say where to put them")
    if touched := next(
        (name for name in timeline.avoid if any(f"({name}" in g for g in interpretation.goals)), None
    ):
        raise InstructionError(f"cannot leave {touched} alone and do all the rest")
    return interpretation if interpretation.goals else Interpretation(tuple(idle), avoid=interpretation.avoid)


def _is_move(fact: Fact) -> bool:
    return fact.positive and (len(fact.args) > 1 or fact.predicate == "holding")


def _add_goal(timeline: GoalTimeline, claim: Claim, broken_links: list[Fact]) -> None:
    """Add `claim`. Moving its object ends `broken_links`, such as being next to something."""
    fact = claim.fact
    atom = fact._replace(positive=True)
    support: Hashable = fact.args[0]
    is_incidental = claim.basis == DEPARTURE or fact.predicate == "holding"
    for link in broken_links:
        if link != fact:
            timeline.set_goal(link, ())
    if is_incidental or (fact.positive and fact.predicate in SUPPORT_RELATIONS):
        if timeline.get_facts(atom) == (str(atom.negate()),):
            timeline.set_goal(atom, ())
        timeline.set_goal(support, [fact], is_incidental=is_incidental)
        return
    current = timeline.get_facts(support)
    is_superseded = bool(current) and current[0].startswith(("holding(", "not ")) and _is_move(fact)
    if is_superseded or (not fact.positive and current == (str(atom),)):
        timeline.set_goal(support, ())
    timeline.set_goal(atom, [fact])
