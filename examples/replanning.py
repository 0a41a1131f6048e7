"""Drives the benchmark's own VirtualHome simulator, and plans again when a step fails.

Someone shuts the fridge just as the robot is about to put the apple in. The scene is uploaded once, and
from then on the robot reports only what it has seen change.
"""

import sys

from groundplan import Client
from groundplan.eai.virtualhome.simulator import Simulator
from groundplan.eai.wheel import open_wheel
from groundplan.logic.atoms import Action, parse_action, parse_fact
from groundplan.worlds.virtualhome.demo import demo_scene

client = Client(*sys.argv[1:])
simulator = Simulator(open_wheel(), demo_scene())


def observe_facts() -> set[str]:
    """Return the facts that currently hold in the simulator."""
    graph = simulator.state.to_dict()
    name = {node["id"]: f"{node['class_name']}.{node['id']}" for node in graph["nodes"]}
    states = {f"{state}({name[node['id']]})" for node in graph["nodes"] for state in node["states"]}
    return states | {
        f"{e['relation_type']}({name[e['from_id']]}, {name[e['to_id']]})" for e in graph["edges"]
    }


scene, reported = client.upload(demo_scene()), observe_facts()
goals = client.goals(scene, "Put the apple in the fridge, then turn on the TV in the bedroom").goals
steps, is_disturbed = client.actions(scene, goals).plan, False

while steps:
    action = parse_action(steps.pop(0))
    if action.verb == "PUTIN" and not is_disturbed:
        is_disturbed = simulator.step(Action("CLOSE", action.args[1:]))
        print(f"(someone shuts {action.args[1]})")
    if simulator.step(action):
        print("ok    ", action)
        continue
    facts = observe_facts()
    scene, reported = scene.changed(added=sorted(facts - reported), removed=sorted(reported - facts)), facts
    print("FAILED", action, "because", client.verify(scene, plan=[str(action)]).verdict.reason)
    steps = client.actions(scene, goals).plan

if not all(simulator.holds(parse_fact(goal)) for goal in goals):
    sys.exit("The simulator finds a goal unmet.")
print("The simulator finds every goal met:", *goals)
