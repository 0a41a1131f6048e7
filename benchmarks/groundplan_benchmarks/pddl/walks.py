"""Generates traces in a known domain: plans, and random walks that start from their intermediate states."""

import math
from collections import defaultdict
from contextlib import redirect_stdout
from io import StringIO
from random import Random
from typing import Any

from groundplan.logic.world import PreconditionError
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.notation import Atom, Step, parse_step
from groundplan.worlds.pddl.numeric import is_numeric
from groundplan.worlds.pddl.problem import get_scene, parse_pddl_problem
from groundplan.worlds.pddl.scene import State
from groundplan.worlds.pddl.schemas import convert_literal

_WALK_LENGTH = 40


class TraceGenerator:
    """Generates traces in `domain` and `problem` with `rng`.

    Before each step, it tries an action that may fail with probability `failure_rate`.
    """

    def __init__(self, domain: str, problem: str, rng: Random, failure_rate: float) -> None:
        self.scene = get_scene(parse_pddl_problem(domain, problem, Deadline(math.inf)))
        self._rng, self._failure_rate = rng, failure_rate
        self._ground_actions = _ground_operators(domain, problem)

    def generate_trace(self, plan: list[str], *, is_walk: bool) -> list[dict[str, Any]]:
        """Return the trace of `plan`, or with `is_walk`, of a random walk from a random state along
        `plan`.
        """
        state, steps = State(), [parse_step(step) for step in plan]
        for step in steps[: self._rng.randint(0, len(steps))] if is_walk else ():
            state = self.scene.apply_action(state, step)
        added_facts, deleted_facts = self.scene.diff_states(State(), state)
        start = sorted(
            str(Atom(*fact)) for fact in self.scene.initial_facts.difference(deleted_facts).union(added_facts)
        )
        trace: list[dict[str, Any]] = []
        for planned in [None] * _WALK_LENGTH if is_walk else steps:
            if not (chosen := planned or self._sample_applicable_action(state)):
                break
            if self._rng.random() < self._failure_rate and not self._try_apply_action(
                state, failed_action := self._perturb_action(chosen)
            ):
                trace.append({"action": str(failed_action), "failed": True})
            before, state = state, self.scene.apply_action(state, chosen)
            added, removed = (list(map(str, facts)) for facts in self.scene.diff_states(before, state))
            trace.append({"action": str(chosen), "added": added, "removed": removed})
        return [trace[0] | {"state": start}, *trace[1:]] if trace else []

    def _try_apply_action(self, state: State, step: Step) -> list[State]:
        try:
            return [self.scene.apply_action(state, step)]
        except PreconditionError:
            return []

    def _sample_applicable_action(self, state: State) -> Step | None:
        """Return an action that is applicable in `state`, or None.

        Operators are equally likely, whatever their number of groundings.
        """
        for verb in self._rng.sample(sorted(self._ground_actions), len(self._ground_actions)):
            for step in self._rng.sample(self._ground_actions[verb], len(self._ground_actions[verb])):
                if self._try_apply_action(state, step):
                    return step
        return None

    def _perturb_action(self, step: Step) -> Step:
        """Return `step` with one argument replaced by an object of the same type, or else a random ground
        action.
        """
        if not step.args or self._rng.random() < 0.5:
            return self._rng.choice(self._ground_actions[self._rng.choice(sorted(self._ground_actions))])
        index, objects = self._rng.randrange(len(step.args)), self.scene.objects
        other = self._rng.choice([name for name in objects if objects[name] == objects[step.args[index]]])
        return Step(step.verb, (*step.args[:index], other, *step.args[index + 1 :]))


def _ground_operators(domain: str, problem: str) -> dict[str, list[Step]]:
    from fast_downward.translate import instantiate, normalize

    from groundplan.worlds.pddl.parser import Domain

    # Not the cached domain, because grounding modifies its actions.
    task, steps = Domain(domain, Deadline(math.inf)).parse_problem(problem).task, defaultdict(list)
    for action in task.actions:
        action.effects = [
            effect for effect in action.effects if not is_numeric(convert_literal(effect.literal))
        ]
    with redirect_stdout(StringIO()):
        normalize.normalize(task)
        names = {action.name for action in instantiate.explore(task)[2]}
    for step in map(parse_step, sorted(names)):
        steps[step.verb].append(step)
    return steps
