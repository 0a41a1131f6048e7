# No model: every route is answered by the planner, the interpreter or the library.
version: 1
