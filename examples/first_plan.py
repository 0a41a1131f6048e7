"""A first plan. With a URL as its argument it calls that server; without one it runs in process."""

import sys

from groundplan import Client, GroundplanError
from groundplan.worlds.virtualhome.demo import demo_scene

client = Client(*sys.argv[1:])
house = demo_scene()

answer = client.plan(house, "Put the apple in the fridge")
print(answer.goals, *answer.plan, sep="\n")

try:
    client.plan(house, "Turn on the TV")  # There are two.
except GroundplanError as error:
    print(f"{error.code}: {error.extra['readings']}")
