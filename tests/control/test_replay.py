"""The verdict's rules, on a point mass whose solver is a fixed list of actions."""

import numpy as np
import pytest

from groundplan.api.cost_programs import CostProgram
from groundplan.api.trajectories import EXAMPLE_REQUEST, TrajectoryRequest
from groundplan.control import solving
from groundplan.control.programs import Violation
from groundplan.control.simulators import Proposal, Simulation
from groundplan.control.solvers import Solution
from groundplan.errors import InvalidRequest, NoTrajectory, TimedOut
from support import create_test_deadline

RIGHT, UP, DOWN = [1, 0, 0], [0, 0, 1], [0, 0, -1]


class PointSimulation(Simulation):
    """An action is a displacement of `hand`. The goal is x >= 2, and x falls by `drift` in each idle step."""

    step_duration_s, max_steps, default_solver = 0.1, 6, "mpc"
    has_goal, drift, templates = True, 0, ()

    def __init__(self, request):
        self.position = np.zeros(3)

    def get_values(self):
        return {"hand": self.position, "height": self.position[2]}

    def apply_action(self, action):
        self.position = self.position + action

    def get_idle_action(self, last_action):
        return np.array([-self.drift, 0, 0])

    def save_state(self):
        return self.position

    def restore_state(self, state):
        self.position = state

    def find_goal_violation(self):
        return Violation("goal", 2 - self.position[0]) if self.position[0] < 2 else None

    def find_safety_violation(self):
        return Violation("floor", -self.position[2]) if self.position[2] < 0 else None

    def render_frame(self, width, height):
        raise NotImplementedError

    def propose_programs(self):
        return (Proposal(CostProgram(stages=[stage]), "mpc") for stage in self.templates)


def build_stage(name="move", until=None, keep=None, **fields):
    constraints = {"subgoal_constraints": until, "path_constraints": keep}
    return {"name": name, **fields} | {
        key: [{"name": text, "expression": text}] for key, text in constraints.items() if text
    }


@pytest.fixture
def solve(monkeypatch):
    """A function that returns the response when the solver's result is `actions` and `stage_indices`."""
    monkeypatch.setattr(solving, "create_simulation", PointSimulation)

    def find_trajectory(actions, stages=None, stage_indices=None, **fields):
        def solve_program(problem, deadline):
            if problem.stages[0].definition.name == "slow":
                raise deadline.create_timeout_error()
            problem.simulation.position = np.full(3, 9.0)  # The verdict must not use the solver's state.
            return Solution(np.array(actions, float), stage_indices or [0] * len(actions))

        monkeypatch.setattr(solving, "get_solver", lambda name: solve_program)
        fields |= {"cost_program": stages and {"stages": stages}}
        request = TrajectoryRequest.from_fields(EXAMPLE_REQUEST | fields)
        return solving.find_trajectory(request, create_test_deadline())

    return find_trajectory


def test_verified_response_has_costs_of_each_step(solve):
    costs = [{"name": "distance", "expression": "2 - hand.x", "weight": 3}]
    stages = [build_stage("rise", "height >= 1"), build_stage(costs=costs)]
    response = solve([UP, RIGHT, RIGHT], stages, [0, 1, 1], include_steps=True)
    steps = response.trajectory.steps
    assert (response.verdict.status, response.source) == ("verified", "request")
    assert [step.costs for step in steps] == [{}, {}, {"distance": 3}, {"distance": 0}]
    assert [step.subgoal_violation for step in steps] == [1, 0, 0, 0]
    assert (steps[-1].keypoints, steps[-1].joints) == ({"hand": [2, 0, 1]}, {"height": 1})
    assert response.model_dump(exclude_unset=True)["cost_program"]["version"] == 1


@pytest.mark.parametrize(
    ("actions", "stage", "constraint", "amount", "step"),
    [
        ([RIGHT], build_stage(), "goal", 1, 0),
        ([UP, DOWN, RIGHT, RIGHT], build_stage(keep="height <= 0.25"), "height <= 0.25", 0.75, 0),
        ([RIGHT, DOWN, UP, RIGHT], build_stage(), "floor", 1, 1),
        ([RIGHT] * 7, build_stage(), "at most 6 actions", 1, None),
        ([], build_stage(), "at least 1 action", 1, None),
        ([[np.nan, 0, 0]], build_stage(), "finite actions", 1, None),
    ],
)
def test_error_names_stage_constraint_and_violation(solve, actions, stage, constraint, amount, step):
    with pytest.raises(NoTrajectory) as error:
        solve(actions, [stage])
    assert error.value.extra == {"stage": "move", "constraint": constraint, "violation": amount, "step": step}


def test_goal_must_hold_after_idle_steps(solve, monkeypatch):
    monkeypatch.setattr(PointSimulation, "drift", 0.051)
    with pytest.raises(NoTrajectory, match="after 20 idle steps"):
        solve([RIGHT] * 3, [build_stage()])
    monkeypatch.setattr(PointSimulation, "drift", 0.049)
    assert solve([RIGHT] * 3, [build_stage()]).verdict.status == "verified"


def test_request_path_constraints_apply_to_idle_steps(solve, monkeypatch):
    monkeypatch.setattr(PointSimulation, "drift", -0.1)
    with pytest.raises(NoTrajectory, match="'near, after 20 idle steps'"):
        solve([RIGHT] * 2, [build_stage()], path_constraints=[{"name": "near", "expression": "hand.x <= 3"}])


@pytest.mark.parametrize("stage_indices", [[0, 1], [1, 1]])
def test_subgoal_is_required_unless_stage_may_continue(solve, stage_indices):
    with pytest.raises(NoTrajectory, match="stage 'rise'"):
        solve([RIGHT] * 2, [build_stage("rise", "height >= 1"), build_stage()], stage_indices)
    stages = [build_stage("rise", "height >= 1", on_step_limit="continue"), build_stage()]
    assert solve([RIGHT] * 2, stages, stage_indices).verdict.status == "verified"


def test_request_constraints_apply(solve):
    constraints = [{"name": "high", "expression": "height >= 1"}]
    assert solve([UP], [build_stage()], goal_constraints=constraints).verdict.status == "verified"
    with pytest.raises(NoTrajectory, match="'high'"):
        solve([RIGHT] * 2, [build_stage()], path_constraints=constraints)


def test_scene_without_goal_requires_every_subgoal(solve, monkeypatch):
    monkeypatch.setattr(PointSimulation, "has_goal", False)
    stages = [
        build_stage("out", "hand.x >= 1"),
        build_stage("up", "height >= 1"),
        build_stage(until="height <= 0"),
    ]
    assert solve([RIGHT, UP, DOWN], stages, [0, 1, 2]).verdict.status == "verified"
    with pytest.raises(NoTrajectory, match="stage 'up'"):
        solve([RIGHT], stages)
    with pytest.raises(InvalidRequest, match="no goal to verify"):
        solve([RIGHT], [build_stage()])


def test_templates_are_tried_in_order(solve, monkeypatch):
    failing, slow = build_stage("first", keep="hand.x <= 1"), build_stage("slow")
    monkeypatch.setattr(PointSimulation, "templates", [failing, build_stage("second"), slow])
    response = solve([RIGHT] * 2)
    assert (response.source, response.cost_program.stages[0].name) == ("template", "second")
    monkeypatch.setattr(PointSimulation, "templates", [failing, slow])
    with pytest.raises(NoTrajectory, match=r"stage 'first'.*deadline passed"):
        solve([RIGHT] * 2)
    monkeypatch.setattr(PointSimulation, "templates", [slow])
    with pytest.raises(TimedOut):
        solve([RIGHT] * 2)
