"""Scores answers with the benchmark's official scorer: VirtualHome's here, and BEHAVIOR's in `behavior`.

The official scorer always runs as shipped. The overall score is then computed from its per-task results, so
that omitted, malformed or padded answers never raise the score.

This package is copied into the scorer's environment, so it must not import the rest of groundplan.
"""
