"""Evaluates a model by itself, with no planner, library or repair behind it."""
