"""Storage of uploaded scenes and of episodes."""
