"""A candidate reward: named cost components, whose decrease in a step is the reward of that step."""

import re
from collections.abc import Sequence

import numpy as np

from groundplan.api.cost_programs import CostProgram, CostTerm, ProgramStage
from groundplan.control.expressions import Array, ExpressionError, Values
from groundplan.control.programs import compile_program

_MAX_COST = 1e12


def build_program(costs: Sequence[CostTerm], max_steps: int = 1) -> CostProgram:
    """Return the program of one stage that has `costs` and at most `max_steps` actions."""
    stage = ProgramStage(name="policy", costs=list(costs), gripper="free", max_steps=max_steps)
    return CostProgram(stages=[stage])


class CompiledReward:
    """`costs`, compiled for the variables of the state `example_values`.

    The constructor raises ExpressionError if a component is invalid.
    """

    def __init__(self, costs: Sequence[CostTerm], example_values: Values) -> None:
        if len({term.name for term in costs}) < len(costs):
            raise ExpressionError("two components have the same name")
        if any(re.search(r"\binitial\s*\(", term.expression) for term in costs):
            raise ExpressionError("initial() is not available, because one reward serves many scenes")
        self._terms = compile_program(build_program(costs), example_values)[0].costs
        self.compute_components(example_values)

    def compute_components(self, values: Values) -> dict[str, Array]:
        """Return the weighted value of each component for `values`, by name, with the batch shape.

        Raises ExpressionError if a value is not finite, or so large that its variance could overflow.
        """
        components = {}
        for term in self._terms:
            cost = term.expression.evaluate(values)
            if np.abs(cost).max() > _MAX_COST:
                raise ExpressionError(f"the magnitude of {term.name!r} exceeds {_MAX_COST:g}")
            components[term.name] = np.broadcast_to(term.weight * cost, np.shape(values["gripper_opening"]))
        return components
