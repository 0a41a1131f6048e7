"""Tests the parts of a symbolic task that concern the whole motion: the order of its facts, and `avoid`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from groundplan.control.programs import Violation
from groundplan.control.simulators.mujoco.goals import MAX_CLOSED_OPENING, compute_fact_violation
from groundplan.control.simulators.mujoco.plans import FactSequence, GoalFact
from groundplan.control.simulators.mujoco.scene import BoundScene

Progress = tuple[int, ...]
"""For each sequence, the number of its stages that have held so far."""


@dataclass(frozen=True)
class TaskMonitor:
    """The stages of each of `sequences` must hold in turn in `scene`, and `avoided_facts` never."""

    scene: BoundScene
    sequences: Sequence[FactSequence]
    avoided_facts: Sequence[GoalFact]

    def advance_progress(self, progress: Progress, data: Any) -> Progress:
        """Return `progress` after the stages that hold in `data`."""
        counts = []
        for stages, count in zip(self.sequences, progress, strict=True):
            while count < len(stages) and all(self._is_true(fact, data) for fact in stages[count]):
                count += 1
            counts.append(count)
        return tuple(counts)

    def find_pending_stage(self, progress: Progress) -> Violation | None:
        """Return the first stage that `progress` has not reached, or None."""
        for stages, count in zip(self.sequences, progress, strict=True):
            if count < len(stages):
                position = f"after {_format_stage(stages[count - 1])}" if count else "at some step"
                return Violation(f"{_format_stage(stages[count])} {position}", 1)
        return None

    def find_avoided_fact(self, data: Any) -> Violation | None:
        """Return an avoided fact that holds in `data`, or None.

        To avoid `OPEN` or `CLOSED`, the joint must not even move partway in that direction.
        """
        scene = self.scene
        for fact in self.avoided_facts:
            if self._is_true(fact, data):
                return Violation(f"avoid {fact}", 1)
            if fact.predicate in ("OPEN", "CLOSED"):
                initial, current = (
                    compute_fact_violation(scene, d, fact) for d in (scene.settled_data, data)
                )
                if (amount := initial - current - MAX_CLOSED_OPENING) > 0:
                    return Violation(f"avoid {fact}", amount)
        return None

    def _is_true(self, fact: GoalFact, data: Any) -> bool:
        return compute_fact_violation(self.scene, data, fact, require_rest=False) <= 0


def _format_stage(facts: Sequence[GoalFact]) -> str:
    return " and ".join(map(str, facts))
