"""Closed-loop episodes: each step receives an observation and returns the next action."""
