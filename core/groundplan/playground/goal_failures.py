"""Explains why a quantified goal is false, by naming the objects that fail it."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from groundplan.logic.atoms import Fact
from groundplan.logic.formulas import (
    Condition,
    FactEvaluator,
    Formula,
    ForPairs,
    ForSome,
    find_witness,
    is_disjunctive,
    match_pairs,
)
from groundplan.logic.verdict import Verdict, create_rejected_verdict
from groundplan.planning.problem import Problem, SearchNode

_MAX_CAUSE_COUNT = 5


def explain_verdict(verdict: Verdict, problem: Problem[Any], node: SearchNode[Any]) -> Verdict:
    """Return `verdict` on the plan that ends at `node`, with a failed formula replaced by its causes."""
    formula = (
        problem.find_unsatisfied_goal(node) if verdict.status == "rejected" and verdict.step is None else None
    )
    if not isinstance(formula, Formula):
        return verdict
    evaluate_fact = partial(problem.scene.evaluate_fact, node.state)
    causes = list(islice(_iter_causes(formula.condition, evaluate_fact), _MAX_CAUSE_COUNT + 1))
    suffix = "; and more" if len(causes) > _MAX_CAUSE_COUNT else ""
    return (
        create_rejected_verdict(None, f"at the end, {'; '.join(causes[:_MAX_CAUSE_COUNT])}{suffix}")
        if causes
        else verdict
    )


def _iter_causes(condition: Condition, evaluate_fact: FactEvaluator) -> Iterator[str]:
    if isinstance(condition, Fact):
        yield f"{condition} does not hold"
        return
    if isinstance(condition, ForPairs):
        matching = match_pairs(condition, evaluate_fact)
        yield from (f"{row} has no partner" for row in condition.rows if row not in matching)
        return
    indexes = [
        index
        for index in range(len(condition))
        if find_witness(condition.get_case(index), evaluate_fact) is None
    ]
    if condition.count != len(condition):
        yield f"{len(condition) - len(indexes)} of the required {condition.count} alternatives hold"
    for index in indexes:
        if isinstance(condition, ForSome) and is_disjunctive(condition.body):
            yield f"the goal fails for {condition.objects[index]}"
        else:
            yield from _iter_causes(condition.get_case(index), evaluate_fact)
