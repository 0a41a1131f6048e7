"""Runs the official VirtualHome simulator from the `eai-eval` wheel, as the reference for the rules and
plans.
"""

import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from groundplan.eai.wheel import Wheel
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.goal import Goal

_ALREADY_SATISFIED = 4  # the simulator's error code for a redundant step, which the benchmark skips


class Simulator:
    """The official simulator from `wheel`, initialized with the scene graph `graph`.

    `state` is its current state.
    """

    def __init__(self, wheel: Wheel, graph: dict[str, Any]) -> None:
        if str(wheel.path) not in sys.path:
            sys.path.append(str(wheel.path))
        self._official = import_module("virtualhome_eval.simulation.evolving_graph.execution")
        self._graph = self._official.EnvironmentGraph(graph)
        self.state = self._official.EnvironmentState(self._graph, {}, instance_selection=True)
        self.was_redundant = False

    def step(self, action: Action) -> bool:
        """Execute `action` and return whether it succeeded.

        Sets `was_redundant` if it failed because its effect already held.
        """
        official = self._official
        script = self._build_script([action])
        info = official.ExecutionInfo(eval_mode=True)
        successor = next(official.ScriptExecutor.call_action_method(script, self.state, info, 0), None)
        self.state = successor or self.state
        self.was_redundant = successor is None and info.error_type == _ALREADY_SATISFIED
        return successor is not None

    def execute_plan(self, plan: Iterable[Action]) -> bool:
        """Return whether `plan` executes from the initial graph through the simulator's own entry point.

        `state` is unchanged.
        """
        return bool(self._official.ScriptExecutor(self._graph, {}).execute(self._build_script(plan))[0])

    def holds(self, fact: Fact) -> bool:
        """Return whether `fact` is true in the current state."""
        nodes = [self.state.get_node(_parse_object_id(name)) for name in fact.args]
        if len(nodes) == 1:
            return (self._official.State[fact.predicate] in nodes[0].states) == fact.positive
        names = ("HOLDS_RH", "HOLDS_LH") if fact.predicate == "HOLDS" else (fact.predicate,)
        edges = (self.state.has_edge(nodes[0], self._official.Relation[name], nodes[1]) for name in names)
        return any(edges) == fact.positive

    def validate_plan(self, plan: Iterable[Action], goal: Goal, *, lenient: bool = False) -> bool:
        """Execute `plan` from the current state and return whether every step succeeds and `goal` is
        satisfied.

        With `lenient`, redundant steps are skipped, as in the benchmark.
        """
        required_actions = list(goal.must_do)
        for action in plan:
            if self.step(action):
                required_actions = (
                    required_actions[1:]
                    if required_actions and required_actions[0].is_satisfied_by(action)
                    else required_actions
                )
            elif not (lenient and self.was_redundant):
                return False
            if any(map(self.holds, goal.avoid_facts)):
                return False
        return not required_actions and all(map(self.holds, goal.facts))

    def _build_script(self, plan: Iterable[Action]) -> Any:
        official, lines = self._official, []
        for verb, args in plan:
            objects = [official.ScriptObject(name, _parse_object_id(name)) for name in args]
            lines.append(official.ScriptLine(official.Action[verb], objects, 0))
        return official.Script(lines)


def _parse_object_id(name: str) -> int:
    return int(name.rpartition(".")[2])
