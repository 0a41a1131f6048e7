"""Policies that select an episode's next action."""
