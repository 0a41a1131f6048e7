"""Plans for temporal and numeric problems with existing engines. It runs in the planner process."""
