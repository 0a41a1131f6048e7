"""Runs a Robotouille episode, one step at a time. Every fifth step fails, and the planner recovers."""

import sys

from groundplan import Client
from groundplan.worlds.robotouille.generating import generated_kitchens

(kitchen,) = generated_kitchens(1, seed=0)
print(kitchen.description)

with Client(*sys.argv[1:]) as client, client.episode("robotouille", kitchen.goal) as episode:
    failed = False
    while not kitchen.is_won:
        action = episode.step(kitchen.observation, kitchen.valid_actions, failed=failed)
        if action is None:  # Only once the goal holds.
            break
        if failed := episode.steps % 5 == 0:
            kitchen.fail()
        else:
            kitchen.step(action)
        print("FAILED" if failed else "ok    ", action)
    summary = episode.end(success=kitchen.is_won)

print(f"{summary.status} after {summary.next_step} steps")
