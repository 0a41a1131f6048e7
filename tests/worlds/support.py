"""A fast fake of the ALFWorld engine, and an episode loop that needs no server."""

from random import Random

from groundplan.episodes.belief import BELIEF_VERSION, Belief
from groundplan.logic.observation import Observation
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.registry import WORLDS

_APPLIANCES = {"sinkbasin": "clean", "microwave": "heat", "fridge": "cool"}


class FakeAlfworldSimulator:
    """`locations` lists groups of receptacles that are reachable together, each with its objects."""

    world, name, step_limit, is_won = "alfworld", "stand-in", 50, False

    def __init__(self, goal, locations, doors=("cabinet", "drawer", "fridge", "microwave"), is_new=False):
        self.goal, self.locations, self.is_new = goal, locations, is_new
        self.contents = {
            receptacle: list(object_names)
            for location in locations
            for receptacle, object_names in location.items()
        }
        self.doors = {receptacle for receptacle in self.contents if receptacle.startswith(tuple(doors))}
        self.closed, self.location, self.held, self.treated = set(self.doors), {}, None, set()
        self.observation = (
            "-= Welcome to TextWorld, ALFRED! =-\n\nYou are in the middle of a room. "
            f"Looking quickly around you, you see {_format_object_list(self.contents)}.\n\n"
            f"Your task is to: {goal}"
        )

    @property
    def valid_actions(self):
        commands = ["look", "inventory", *(f"go to {p}" for p in self.contents if p not in self.location)]
        for receptacle in self.location:
            commands.append(f"examine {receptacle}")
            commands += [f"{'open' if receptacle in self.closed else 'close'} {receptacle}"] * (
                receptacle in self.doors
            )
            commands += [
                f"use {object_name}" for object_name in self.contents[receptacle] if "lamp" in object_name
            ]
            if self.held and (verb := _APPLIANCES.get(receptacle.split()[0])):
                commands.append(f"{verb} {self.held} with {receptacle}")
            if receptacle in self.closed:
                continue
            if self.held:
                commands.append(
                    ("move {} to {}" if self.is_new else "put {} in/on {}").format(self.held, receptacle)
                )
            else:
                commands += [
                    f"take {t} from {receptacle}" for t in self.contents[receptacle] if "lamp" not in t
                ]
        return sorted(commands)

    def step(self, action):
        assert action in self.valid_actions
        verb, *words = action.split()
        object_name, receptacle = " ".join(words[:2]), " ".join(words[-2:])
        if verb == "go":
            self.location = next(location for location in self.locations if receptacle in location)
            location_name = receptacle if self.is_new else "loc 3"
            self.observation = f"You arrive at {location_name}. {self._describe_receptacle(receptacle)}"
        elif verb == "open":
            self.closed.remove(receptacle)
            self.observation = f"You open the {receptacle}. {self._describe_receptacle(receptacle)}"
        elif verb == "examine":
            self.observation = self._describe_receptacle(receptacle)
        elif verb == "take":
            self.contents[receptacle].remove(object_name)
            self.held, self.observation = object_name, f"You pick up the {object_name} from the {receptacle}."
        elif verb in ("put", "move"):
            self.contents[receptacle].append(object_name)
            self.held, self.observation = None, f"You {verb} the {object_name} {words[2]} the {receptacle}."
        else:
            self.treated.add(f"{verb} {object_name}")
            self.observation = (
                f"You turn on the {object_name}."
                if verb == "use"
                else f"You {verb} the {object_name} using the {receptacle}."
            )

    def fail(self):
        self.observation = "Nothing happens."

    def _describe_receptacle(self, receptacle):
        if receptacle in self.closed:
            return f"The {receptacle} is closed."
        opening = f"The {receptacle} is open. In it" if receptacle in self.doors else f"On the {receptacle}"
        return f"{opening}, you see {_format_object_list(self.contents[receptacle])}."


def _format_object_list(names):
    *others, last = [f"a {name}" for name in names] or ["nothing"]
    return ", ".join([*others, f"and {last}"]) if others else last


def create_belief(world, goal):
    return Belief.from_goal(WORLDS[world].create_world(), goal, Deadline.from_timeout(60))


def round_trip_belief(belief):
    deadline = Deadline.from_timeout(60)
    return Belief.decode(belief.world, belief.encode(), BELIEF_VERSION, belief.max_tries, deadline)


def apply_observation(belief, observation, valid_actions=(), last_action=None, failed=False):
    return round_trip_belief(belief).update_state(
        Observation(observation, valid_actions, last_action, failed), Deadline.from_timeout(60)
    )


def select_next_action(belief, valid_actions=()):
    return belief.plan_next_action(valid_actions, Deadline.from_timeout(60))


def run_household_episode(world, simulator, *, failures=0.0, reported=True, limit=200, seed=0):
    """Return the actions taken until the belief reports that the goal is achieved."""
    belief, actions, failed, rng = create_belief(world, simulator.goal), [], False, Random(seed)
    while True:
        last = actions[-1] if actions else None
        belief = apply_observation(
            belief, simulator.observation, simulator.valid_actions, last, failed and reported
        )
        if belief.is_done:
            return actions
        assert len(actions) < limit, actions
        action, belief = select_next_action(belief, simulator.valid_actions)
        actions.append(action)
        if failed := rng.random() < failures:
            simulator.fail()
        else:
            simulator.step(action)
