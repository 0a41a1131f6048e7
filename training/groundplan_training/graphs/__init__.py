"""Trains the scene graph encoder of Graph-in-Graph."""
