"""Validates and schedules plans with durative actions and timed initial literals."""
