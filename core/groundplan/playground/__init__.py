"""Data that the playground needs to display a plan step by step."""
