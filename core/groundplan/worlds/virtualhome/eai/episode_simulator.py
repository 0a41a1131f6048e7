"""Runs a generated task as an episode. The official simulator executes the steps and evaluates the goal."""

from math import ceil
from random import Random
from typing import Any

from groundplan.eai.virtualhome.simulator import Simulator
from groundplan.eai.wheel import Wheel
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import parse_planning_problem
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.virtualhome.eai.sampling import sample_scene
from groundplan.worlds.virtualhome.generator import generate_task
from groundplan.worlds.virtualhome.scene import parse_scene

_STEP_LIMIT_FACTOR = 1.5


class VirtualHomeEpisodeSimulator:
    """An episode simulator called `name`, for a scene and task sampled with `rng` from `wheel`.

    `step_limit` is `_STEP_LIMIT_FACTOR` times the length of the planner's plan.
    """

    world = "virtualhome"
    valid_actions = ()  # The simulator does not enumerate valid actions.

    def __init__(self, wheel: Wheel, name: str, rng: Random) -> None:
        graph = sample_scene(wheel, rng)
        scene = parse_scene(graph)
        task = generate_task(scene.graph, rng, rng.randint(3, 7))
        self._problem = parse_planning_problem(scene, task.goals, task.must_do)
        self._required_actions = list(self._problem.goal.must_do)
        self._simulator = Simulator(wheel, graph)
        self.name = name
        self.goal = {"goals": task.goals, "must_do": task.must_do}
        self.step_limit = ceil(_STEP_LIMIT_FACTOR * len(find_plan(self._problem, Deadline.from_timeout(60))))

    @property
    def observation(self) -> dict[str, Any]:
        """The simulator's current scene graph."""
        graph: dict[str, Any] = self._simulator.state.to_dict()
        return graph

    @property
    def is_won(self) -> bool:
        """Whether all required actions were executed and all goal facts hold."""
        return not self._required_actions and all(map(self._simulator.holds, self._problem.goal.facts))

    def step(self, action: str) -> None:
        """Parse and execute `action`. If the simulator rejects it, the state is unchanged."""
        step = self._problem.scene.parse_action(action)
        if (
            self._simulator.step(step)
            and self._required_actions
            and self._required_actions[0].is_satisfied_by(step)
        ):
            del self._required_actions[0]

    def fail(self) -> None:
        """Do nothing: a failed step does not change a VirtualHome scene."""
