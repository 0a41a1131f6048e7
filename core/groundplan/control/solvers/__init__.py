"""The solver protocol. Each module or subpackage is named after a value of `solver`, and has a function
`solve_program`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple

from groundplan.api.cost_programs import SolverName
from groundplan.api.trajectories import TrajectoryRequest
from groundplan.control.expressions import Array
from groundplan.control.policies import ControlPolicy
from groundplan.control.programs import CompiledStage, CompiledTerm, Violation, find_violation
from groundplan.control.simulators import Simulation
from groundplan.runtime.deadline import Deadline

IDLE_STEP_COUNT = 20
"""The goal must still hold this many idle steps after the last action."""


@dataclass(frozen=True)
class ControlProblem:
    """The `stages` to execute in `simulation`, which starts in its initial state.

    `goal_constraints` add to a symbolic task, and replace any other goal of the simulation.
    `path_constraints` are the request's, which each stage also has. Only the solver `policy` has a `policy`.
    """

    request: TrajectoryRequest
    simulation: Simulation
    stages: Sequence[CompiledStage]
    goal_constraints: Sequence[CompiledTerm] = ()
    path_constraints: Sequence[CompiledTerm] = ()
    policy: ControlPolicy | None = None

    def find_goal_violation(self) -> Violation | None:
        """Return an unmet part of the goal in the simulation's current state, or None."""
        if self.goal_constraints:
            violation = find_violation(self.goal_constraints, self.simulation.get_values())
            if violation or not self.request.has_symbolic_task:
                return violation
        return self.simulation.find_goal_violation()


class Solution(NamedTuple):
    """`actions` of shape (step count, action size), and the index of the stage that each belongs to.

    The indices decrease where a solver backtracks.
    """

    actions: Array
    stage_indices: Sequence[int]


Solver = Callable[[ControlProblem, Deadline], Solution]
"""Steps the problem's simulation and returns the actions. It raises NoTrajectory or TimedOut if it fails."""


def get_solver(name: SolverName) -> Solver:
    """Return the `solve_program` function of the solver `name`."""
    solver: Solver = import_module(f"{__name__}.{name}").solve_program
    return solver
