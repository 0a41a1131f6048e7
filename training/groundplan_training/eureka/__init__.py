"""Eureka: searches for a reward function, and trains a Meta-World policy on it."""
