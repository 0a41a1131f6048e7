"""A robot arm in a user's own MuJoCo model, and the templates that execute symbolic plans with it."""

from dataclasses import replace

from groundplan.api.mujoco_scenes import MujocoScene
from groundplan.api.trajectories import TrajectoryRequest
from groundplan.control.simulators.mujoco.goals import compute_fact_violation
from groundplan.control.simulators.mujoco.monitor import TaskMonitor
from groundplan.control.simulators.mujoco.plans import (
    Step,
    list_goal_facts,
    parse_avoid_entries,
    parse_facts,
    parse_plan,
)
from groundplan.control.simulators.mujoco.scene import load_scene
from groundplan.control.simulators.mujoco.simulation import ArmSimulation


def create_simulation(request: TrajectoryRequest) -> ArmSimulation:
    """Return the simulation of `request.scene`, with the plan, goals and `avoid` of `request` as its task."""
    assert isinstance(request.scene, MujocoScene)
    scene = load_scene(request.scene)
    avoided_objects, avoided_facts = parse_avoid_entries(request.avoid, scene.objects)
    if avoided_objects:
        scene = replace(scene, obstacles=[*scene.obstacles, *avoided_objects])
    steps = parse_plan(request.plan or [], scene.objects)
    facts = list_goal_facts(steps, request.goals, scene.objects)
    # A half-open drawer is `CLOSED` in the symbolic scene, so the planner does not close it.
    steps[:0] = [
        Step("CLOSE", fact.item)
        for fact in facts
        if fact.predicate == "CLOSED"
        and all(step.item != fact.item for step in steps)
        and compute_fact_violation(scene, scene.settled_data, fact) > 0
    ]
    ordered_goals = [
        parse_facts(stage, scene.objects, f"ordered_goals[{index}]")
        for index, stage in enumerate(request.ordered_goals)
    ]
    monitor = TaskMonitor(scene, [[[step.effect] for step in steps], ordered_goals], avoided_facts)
    return ArmSimulation(scene, steps, facts, monitor)
