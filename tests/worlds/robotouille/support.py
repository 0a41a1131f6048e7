"""Small hand-written Robotouille kitchens, and an episode loop that needs no server."""

from groundplan.logic.observation import Observation
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.robotouille.simulator import KitchenSimulator
from groundplan.worlds.robotouille.state import build_state, infer_types
from worlds.support import create_belief, round_trip_belief

CUTTABLE = ("lettuce", "tomato", "onion", "potato")
ABILITIES = dict.fromkeys(CUTTABLE, ("iscuttable",)) | dict.fromkeys(("patty", "chicken"), ("iscookable",))
ABILITIES["potato"] += ("isfryableifcut",)


def get_object_type(name):
    return name.rstrip("0123456789")


def build_robotouille_kitchen(goal, held=None, unable=(), **stacks):
    """Return a simulator for `goal`.

    `table1="bread1 cheese1"` is a stack, bottom first. The robot starts at the first station.
    """
    atoms = [("loc", "robot1", next(iter(stacks))), ("isrobot", "robot1")]
    for station, stack in stacks.items():
        atoms.append((f"is{get_object_type(station)}", station))
        for lower, name in zip([station, *stack.split()], stack.split(), strict=False):
            on = "container_at" if get_object_type(name) in ("pot", "bowl") else "item_on"
            atoms.append((on if lower == station else "atop", name, lower))
    if held:
        atoms.append(
            ("has_container" if get_object_type(held) in ("pot", "bowl") else "has_item", "robot1", held)
        )
    for name in " ".join([*stacks.values(), held or ""]).split():
        abilities = () if name in unable else ABILITIES.get(get_object_type(name), ())
        atoms += [(predicate, name) for predicate in (f"is{get_object_type(name)}", *abilities)]
    types = infer_types(atoms, dict.fromkeys(stacks, "station"))
    return KitchenSimulator("test", build_state(types, atoms), goal, 100)


def build_facts_goal(*facts):
    return {"template": [fact.split() for fact in facts]}


def observe_kitchen(simulator, belief=None, last=None, failed=False):
    belief = belief or create_belief("robotouille", simulator.goal)
    belief = round_trip_belief(belief)
    return belief.update_state(
        Observation(simulator.observation, simulator.valid_actions, last, failed), Deadline.from_timeout(60)
    )


def run_kitchen_episode(simulator, fails=lambda step: False, is_reported=True, takes_time=True, limit=None):
    """Return the actions taken until the goal is achieved or the step limit is reached."""
    belief, actions, failed = None, [], False
    while not simulator.is_won and len(actions) < (limit or simulator.step_limit):
        belief = observe_kitchen(simulator, belief, actions[-1] if actions else None, failed and is_reported)
        action, belief = belief.plan_next_action(simulator.valid_actions, Deadline.from_timeout(60))
        if not (failed := fails(len(actions))):
            simulator.step(action)
        elif takes_time:
            simulator.fail()
        actions.append(action)
    return actions
