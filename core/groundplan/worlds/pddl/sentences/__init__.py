"""The `sentences` prompt style: a model translates a description to PDDL one sentence at a time."""
