"""BEHAVIOR's vocabulary and its mapping from parsed instructions to goals."""

from groundplan.worlds.behavior.language.interpreter import BehaviorInterpreter

__all__ = ["BehaviorInterpreter"]
