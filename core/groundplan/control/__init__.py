"""Low-level control: solvers turn cost programs into actions, and a replay in the simulator verifies them.

Only `simulators/`, `solvers/` and `motion/` import the packages of the `control` extra.
"""
