"""Compiles the expressions of a cost program for one simulation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from groundplan.api.cost_programs import Constraint, CostProgram, CostTerm, ProgramStage
from groundplan.control.expressions import (
    Array,
    Expression,
    ExpressionError,
    Values,
    compile_constraint,
    compile_expression,
)
from groundplan.errors import NoTrajectory, format_unknown_name


class Violation(NamedTuple):
    """An unmet constraint or goal. `amount` is positive, in the constraint's own unit."""

    constraint: str
    amount: float


class CompiledTerm(NamedTuple):
    """A cost term, or a constraint whose expression is its violation and whose weight is 1."""

    name: str
    expression: Expression
    weight: float


@dataclass(frozen=True)
class CompiledStage:
    """The stage `definition` with compiled expressions. `path_constraints` include those of the request."""

    definition: ProgramStage
    costs: Sequence[CompiledTerm]
    subgoal_constraints: Sequence[CompiledTerm]
    path_constraints: Sequence[CompiledTerm]

    def compute_cost(self, values: Values) -> Array:
        """Return the weighted sum of the costs for `values`, with the broadcast batch shape."""
        return _sum_arrays([term.weight * term.expression.evaluate(values) for term in self.costs])


def _sum_arrays(arrays: list[Array]) -> Array:
    total: Any = sum(arrays, np.float64(0))
    return total  # type: ignore[no-any-return]


def compute_penalty(constraints: Sequence[CompiledTerm], values: Values) -> Array:
    """Return the sum of the positive violations of `constraints` for `values`, with the batch shape."""
    return _sum_arrays([np.maximum(term.expression.evaluate(values), 0) for term in constraints])


def find_violation(constraints: Sequence[CompiledTerm], values: Values) -> Violation | None:
    """Return the first of `constraints` that the unbatched state `values` violates, or None."""
    for term in constraints:
        if (amount := float(term.expression.evaluate(values))) > 0:
            return Violation(term.name, amount)
    return None


def create_violation_error(stage_name: str, violation: Violation, step: int | None = None) -> NoTrajectory:
    """Return the error for `violation` in the stage `stage_name`, after the action with the index `step`."""
    position = "" if step is None else f" after action {step + 1}"
    return NoTrajectory(
        f"stage {stage_name!r}: the constraint {violation.constraint!r} is violated by "
        f"{violation.amount:.3g}{position}",
        stage=stage_name,
        constraint=violation.constraint,
        violation=violation.amount,
        step=step,
    )


def compile_constraints(
    constraints: Sequence[Constraint], initial_values: Values, field: str
) -> list[CompiledTerm]:
    """Return `constraints` compiled for `initial_values`. An ExpressionError names the entry of `field`."""
    return _compile_terms(constraints, compile_constraint, initial_values, field)


def compile_program(
    program: CostProgram, initial_values: Values, path_constraints: Sequence[CompiledTerm] = ()
) -> list[CompiledStage]:
    """Return the stages of `program` compiled for the state `initial_values`, or raise ExpressionError.

    `path_constraints` are added to every stage.
    """
    stages = []
    for index, stage in enumerate(program.stages):
        field = f"cost_program.stages[{index}]"
        if stage.grasp is not None and np.shape(initial_values.get(stage.grasp, 0)) != (3,):
            keypoints = [name for name, value in initial_values.items() if np.shape(value) == (3,)]
            cause = format_unknown_name("keypoint", stage.grasp, keypoints)
            raise ExpressionError(f"{field}.grasp: {cause}", field=f"{field}.grasp")
        costs = _compile_terms(stage.costs, compile_expression, initial_values, f"{field}.costs")
        subgoal, path = (
            compile_constraints(getattr(stage, name), initial_values, f"{field}.{name}")
            for name in ("subgoal_constraints", "path_constraints")
        )
        stages.append(CompiledStage(stage, costs, subgoal, [*path, *path_constraints]))
    return stages


def _compile_terms(
    terms: Sequence[CostTerm | Constraint],
    compile_text: Callable[[str, Values], Expression],
    initial_values: Values,
    field: str,
) -> list[CompiledTerm]:
    compiled_terms = []
    for index, term in enumerate(terms):
        try:
            expression = compile_text(term.expression, initial_values)
        except ExpressionError as error:
            raise ExpressionError(f"{field}[{index}]: {error.detail}", field=f"{field}[{index}]") from None
        compiled_terms.append(
            CompiledTerm(term.name, expression, term.weight if isinstance(term, CostTerm) else 1.0)
        )
    return compiled_terms
