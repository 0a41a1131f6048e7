"""Load tests. Each starts its own servers on loopback, and ends after a stated time."""
