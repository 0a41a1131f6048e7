"""Distills a step policy from the planner's Robotouille episodes."""
