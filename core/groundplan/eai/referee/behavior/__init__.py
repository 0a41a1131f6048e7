"""Runs the benchmark's BEHAVIOR simulator and scorers, with a symbolic stub in place of iGibson."""
