"""What the path solvers share: a kinematic model of a stage, its subgoal pose, and execution with
backtracking.
"""
