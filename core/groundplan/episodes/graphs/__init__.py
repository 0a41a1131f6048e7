"""The two graphs of Graph-in-Graph: a scene graph per state, and an episode's state-transition graph."""
