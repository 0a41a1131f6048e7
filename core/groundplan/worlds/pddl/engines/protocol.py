"""The interface of an engine."""

from collections.abc import Callable, Iterator
from typing import Literal

from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.engines.compilation import CompiledTask
from groundplan.worlds.pddl.notation import ScheduledStep

EngineResult = list[ScheduledStep] | Literal["unsolvable", "optimal", "out_of_memory"]
"""A plan, which is not yet validated, a proof, or the reason for which the engine stopped."""
Engine = Callable[[CompiledTask, Deadline], Iterator[EngineResult]]
"""Searches a task until a deadline. It yields nothing if it does not support the task."""
