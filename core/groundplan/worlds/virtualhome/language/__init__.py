"""VirtualHome's vocabulary and its mapping from parsed instructions to goals."""

from groundplan.worlds.virtualhome.language.interpreter import HouseInterpreter

__all__ = ["HouseInterpreter"]
