"""Solves and verifies cost programs in the calling process."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from groundplan.api.cost_programs import (
    MAX_PROGRAM_STAGES,
    MAX_STAGE_STEPS,
    CostProgram,
    ProgramStage,
    SolverName,
)
from groundplan.api.trajectories import Trajectory, TrajectoryRequest, TrajectoryResponse
from groundplan.control.policies import ControlPolicy
from groundplan.control.programs import compile_constraints, compile_program
from groundplan.control.replay import describe_steps, replay_solution
from groundplan.control.simulators import Proposal, Simulation, create_simulation
from groundplan.control.solvers import ControlProblem, get_solver
from groundplan.errors import InvalidRequest, NoTrajectory, TimedOut, create_field_error
from groundplan.logic.verdict import Verdict
from groundplan.runtime.deadline import Deadline


class SceneSummary(NamedTuple):
    """What a prompt and the symbolic planner need from a simulation. `values` are rounded initial values."""

    values: dict[str, Any]
    descriptions: dict[str, str]
    plan_fields: dict[str, Any] | None
    default_solver: SolverName
    max_steps: int
    step_duration_s: float


def summarize_scene(request: TrajectoryRequest, deadline: Deadline) -> SceneSummary:
    """Return the summary of the scene of `request`. Raises InvalidRequest if `request` is invalid for it."""
    deadline.raise_if_expired()
    with closing(create_simulation(request)) as simulation:
        values = simulation.get_values()
        for field in ("goal_constraints", "path_constraints"):
            compile_constraints(getattr(request, field), values, field)
        has_task = simulation.has_goal or request.goal_constraints or request.instruction
        if not has_task:
            raise _create_missing_goal_error()
        return SceneSummary(
            {name: (np.round(value, 3) + 0.0).tolist() for name, value in values.items()},
            simulation.describe_variables(),
            simulation.build_plan_fields(),
            simulation.default_solver,
            simulation.max_steps,
            simulation.step_duration_s,
        )


def _create_missing_goal_error() -> InvalidRequest:
    return create_field_error(
        "scene",
        "it has no goal: send a cost_program, goal_constraints, or an instruction, goals or a plan "
        "that moves an object",
    )


def create_problem(
    request: TrajectoryRequest, simulation: Simulation, program: CostProgram
) -> ControlProblem:
    """Return `program` and the constraints of `request`, compiled for the current state of `simulation`.

    If neither `request` nor `simulation` has a goal, it is the subgoal of the last stage.
    """
    values = simulation.get_values()
    path_constraints = compile_constraints(request.path_constraints, values, "path_constraints")
    goal_constraints = compile_constraints(request.goal_constraints, values, "goal_constraints")
    stages = compile_program(program, values, path_constraints)
    if not (goal_constraints or simulation.has_goal):
        if request.instruction and request.plan is not None:  # A model must not invent a goal for it.
            raise _create_missing_goal_error()
        goal_constraints = list(stages[-1].subgoal_constraints)
        if not goal_constraints:
            raise create_field_error(
                "cost_program",
                "there is no goal to verify: send goal_constraints, or subgoal_constraints in the last stage",
            )
    return ControlProblem(request, simulation, stages, goal_constraints, path_constraints)


def find_trajectory(
    request: TrajectoryRequest, deadline: Deadline, policy: ControlPolicy | None = None
) -> TrajectoryResponse:
    """Return the first verified trajectory for `request.cost_program`, or else for the scene's templates.

    With `policy`, the only program is that of its reward.
    Raises the NoTrajectory error of the first program if none is verified before `deadline`.
    """
    errors = []
    with closing(create_simulation(request)) as simulation:
        initial_state = simulation.save_state()
        for proposal in _propose_programs(request, simulation, policy):
            try:
                return _solve_proposal(request, simulation, proposal, policy, deadline)
            except NoTrajectory as error:
                errors.append(error)
                simulation.restore_state(initial_state)
            except TimedOut:
                if not errors:
                    raise
                cause = f"{errors[0].detail}; the deadline passed before all templates were tried"
                raise NoTrajectory(cause, **errors[0].extra) from None
    if not errors:
        raise _create_missing_goal_error()
    raise errors[0]


def _propose_programs(
    request: TrajectoryRequest, simulation: Simulation, policy: ControlPolicy | None
) -> Iterator[Proposal]:
    if policy:
        return iter([Proposal(policy.metadata.cost_program, "policy")])
    if request.cost_program:
        return iter([Proposal(request.cost_program, simulation.default_solver)])
    if not request.goal_constraints:
        return simulation.propose_programs()
    stage = ProgramStage(
        name="goal_constraints",
        subgoal_constraints=request.goal_constraints,
        max_steps=min(simulation.max_steps, MAX_STAGE_STEPS),
    )
    if request.has_symbolic_task and simulation.has_goal:
        return (
            Proposal(CostProgram(stages=[*program.stages, stage][:MAX_PROGRAM_STAGES]), solver)
            for program, solver in simulation.propose_programs()
        )
    direct_motion = Proposal(CostProgram(stages=[stage]), simulation.default_solver)
    return chain([direct_motion], simulation.propose_programs())


def _solve_proposal(
    request: TrajectoryRequest,
    simulation: Simulation,
    proposal: Proposal,
    policy: ControlPolicy | None,
    deadline: Deadline,
) -> TrajectoryResponse:
    solver_name = request.solver or proposal.solver
    problem = replace(create_problem(request, simulation, proposal.program), policy=policy)
    solution = get_solver(solver_name)(problem, deadline)
    with closing(create_simulation(request)) as fresh_simulation:
        problem = create_problem(request, fresh_simulation, proposal.program)
        states = replay_solution(problem, solution, deadline)
    return TrajectoryResponse(
        verdict=Verdict(status="verified"),
        source="policy" if policy else "request" if request.cost_program else "template",
        trajectory=Trajectory(
            actions=solution.actions.tolist(),
            step_duration_s=simulation.step_duration_s,
            steps=describe_steps(problem, solution, states) if request.include_steps else None,
        ),
        # Responses omit unset fields, but a stored program needs its version and defaults.
        cost_program=CostProgram.model_validate(proposal.program.model_dump()),
        solver=solver_name,
        plan=request.plan,
    )
