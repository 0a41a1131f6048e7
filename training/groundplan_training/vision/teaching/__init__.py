"""Data from an optional teacher: scene summaries, additional questions and reasons, each validated before
use.
"""
