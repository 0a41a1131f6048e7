"""Interprets instructions in any PDDL domain, from the names and the structure of the domain alone.

`interpreter.interpret_instruction` is the entry point. It runs the shared parser with these parts:

- `domain_model`: the operators as flat lists of literals. `locations`: which predicates place an object.
- `senses`: compares a verb or an adjective with the name of a predicate or an operator.
- `scene_index`: the objects, with their types, attributes and relations.
- `mapper`: maps each command to goals, by `placement` for movements and by `frames` for all other verbs.
- `binding`: binds an operator's parameters to the objects that a command names.
"""
