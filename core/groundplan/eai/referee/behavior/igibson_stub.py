"""A symbolic stub of the parts of iGibson that `behavior_eval` imports. That package dictates most names
here.

The official scorers evaluate a plan on a symbolic graph, and need iGibson only for a task's objects and their
initial states. Here those come from the task's BDDL problem. docs/results.md describes the differences.
"""

import functools
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from bddl import activity
from bddl.logic_base import BinaryAtomicFormula, UnaryAtomicFormula
from bddl.object_taxonomy import ObjectTaxonomy

Facts = set[tuple[str, ...]]

RELATIONS = ("Inside", "NextTo", "OnFloor", "OnTop", "Touching", "Under")
STATE_OF_ABILITY = {
    "cleaningTool": "CleaningTool",
    "cookable": "Cooked",
    "dustyable": "Dusty",
    "freezable": "Frozen",
    "openable": "Open",
    "sliceable": "Sliced",
    "slicer": "Slicer",
    "soakable": "Soaked",
    "stainable": "Stained",
    "toggleable": "ToggledOn",
}
TAXONOMY = ObjectTaxonomy()


@dataclass(frozen=True)
class Problem:
    """One task. `names` maps BDDL instances (`jar.n.01_1`) to scene objects (`jar_0`)."""

    activity: str
    bddl: str
    names: dict[str, str]

    def parse_conditions(self) -> Any:
        """Return the `bddl` library's parsed conditions for this problem."""
        return activity.Conditions(self.activity, 0, "igibson", predefined_problem=self.bddl)


@functools.cache
def get_state_names(name: str) -> tuple[str, ...]:
    """Return the unary states of the scene object `name`, such as `Open` for `jar_0`."""
    if name.startswith("room_floor_"):
        return ("Dusty", "Stained")
    synset = TAXONOMY.get_class_name_from_igibson_category(name.rsplit("_", 1)[0])
    return tuple(STATE_OF_ABILITY[a] for a in TAXONOMY.get_abilities(synset) if a in STATE_OF_ABILITY)


class State:
    """One state or relation of the object `owner`. It holds if it is in `facts`, the task's initial facts."""

    def __init__(self, owner: str, facts: Facts) -> None:
        self.owner, self.facts = owner, facts

    def get_value(self, *others: "SceneObject") -> bool:
        """Return whether the state holds initially; for a relation, with respect to `others`."""
        return (type(self).__name__.lower(), self.owner, *(o.name for o in others)) in self.facts


STATES = {name: type(name, (State,), {}) for name in (*RELATIONS, *STATE_OF_ABILITY.values())}


class SceneObject:
    """An object called `name` with all relations and the unary `states`, whose values come from `facts`."""

    bounding_box = (0.1, 0.1, 0.1)  # one small size for all, so every size check passes

    def __init__(self, name: str, states: tuple[str, ...], facts: Facts) -> None:
        self.name = name
        self.states = {STATES[s]: STATES[s](name, facts) for s in (*RELATIONS, *states)}

    def __hash__(self) -> int:  # fixes the order in which the scorer iterates over sets of objects
        return hash(self.name)


class URDFObject(SceneObject):
    """Stub of iGibson's class for ordinary objects."""


class RoomFloor(SceneObject):
    """Stub of iGibson's class for the floor of a room."""


class BaseRobot:
    """Stub of iGibson's class for the agent."""


@dataclass
class ObjectGrouper:
    """Stub of iGibson's group of `objects`: the halves of a sliceable object."""

    objects: list[URDFObject]


class ObjectMultiplexer:
    """A sliceable object: the whole and its two halves."""

    def __init__(self, whole: URDFObject) -> None:
        self.name = f"{whole.name}_multiplexer"
        halves = [URDFObject(f"{whole.name}_part_{i}", get_state_names(whole.name), set()) for i in (0, 1)]
        self._multiplexed_objects = [whole, ObjectGrouper(halves)]


def create_scene_object(name: str | None, facts: Facts) -> object:
    """Return the stub for the scene object `name` with the initial `facts`, or the agent if `name`
    is None.
    """
    if name is None:
        return BaseRobot()
    if name.startswith("room_floor_"):
        return RoomFloor(name, get_state_names(name), facts)
    whole = URDFObject(name, get_state_names(name), facts)
    return ObjectMultiplexer(whole) if "Sliced" in get_state_names(name) else whole


def get_initial_facts(conditions: Any, names: dict[str, str]) -> Facts:
    """Return the initial facts of the BDDL `conditions`, with instances mapped to scene objects by
    `names`.
    """
    initial_conditions = conditions.parsed_initial_conditions
    facts = {
        (c[0].replace("_", ""), *(names.get(x, x) for x in c[1:]))
        for c in initial_conditions
        if c[0] != "not"
    }
    rooms = {c[1]: c[2] for c in initial_conditions if c[0] == "inroom"}
    floors = {room: names[i] for i, room in rooms.items() if i.startswith("floor.")}
    for instance, name in names.items():
        if instance.startswith("table.") and rooms.get(instance) in floors:
            facts.add(("onfloor", name, floors[rooms[instance]]))
        # The human plans fill cartons without opening them.
        if name.startswith("carton_") and ["not", ["open", instance]] not in initial_conditions:
            facts.add(("open", name))
        # The official goal check can crash on a graph without edges, which never occurs in a real scene.
        if name.startswith("room_floor_"):
            facts.add(("onfloor", name, name))
    return facts


class Backend:
    """Provides the `bddl` library with predicates that it can ground.

    Only the official graph evaluates them.
    """

    @staticmethod
    @functools.cache
    def get_predicate_class(name: str) -> type:
        """Return a unary or binary formula class for the predicate `name`."""
        base = BinaryAtomicFormula if name in map(str.lower, RELATIONS) else UnaryAtomicFormula
        return type(name, (base,), {"STATE_NAME": name, "_evaluate": None, "_sample": None})


class BehaviorTask:
    """Stub of iGibson's task: the objects, initial conditions and goal conditions of `problem`."""

    def __init__(self, problem: Problem) -> None:
        conditions = problem.parse_conditions()
        facts = get_initial_facts(conditions, problem.names)
        scope = {
            i: create_scene_object(problem.names.get(i), facts) for i in activity.get_object_scope(conditions)
        }
        self.behavior_activity = problem.activity
        self.object_scope = scope
        self.initial_conditions = activity.get_initial_conditions(conditions, Backend, scope)
        self.goal_conditions = activity.get_goal_conditions(conditions, Backend, scope)


class EvalEnv:
    """Replaces the physics replay that computes the partial-goal metrics with a replay of the task
    `demo_name` on the symbolic graph.
    """

    def __init__(self, demo_name: str, **_: object) -> None:
        from behavior_eval.evolving_graph.eval_evolving_graph_env import EvalGraphEnv

        self.graph = EvalGraphEnv(demo_name=demo_name)
        self.env, self.task, self.config = self.graph.env, self.graph.task, self.graph.config
        self.apply_action = self.graph.apply_action
        self.task.check_success = self.check_success

    def check_success(self) -> tuple[bool, dict[str, list[int]]]:
        """Return whether all goals hold, and the indices of the satisfied and the unsatisfied goals."""
        met = self.graph.action_env.cur_state.check_success(self.task)["subgoal_success"]
        return all(met), {
            "satisfied": [i for i, ok in enumerate(met) if ok],
            "unsatisfied": [i for i, ok in enumerate(met) if not ok],
        }

    def final_step(self) -> None:
        """Do nothing: there is no physics simulation to step."""


PROBLEMS: dict[str, Problem] = {}


def create_environment(config_file: dict[str, Any], **_: object) -> SimpleNamespace:
    """Stub of the `iGibsonEnv` constructor. Return an environment with the task `config_file["scene_id"]`."""
    return SimpleNamespace(task=BehaviorTask(PROBLEMS[config_file["scene_id"]]), close=lambda: None)


MODULES: dict[str, dict[str, Any]] = {
    "igibson": {"configs_path": ""},
    "igibson.envs.igibson_env": {"iGibsonEnv": create_environment},
    "igibson.object_states": STATES,
    "igibson.object_states.on_floor": {"RoomFloor": RoomFloor},
    "igibson.objects.articulated_object": {"URDFObject": URDFObject},
    "igibson.objects.multi_object_wrappers": {
        "ObjectGrouper": ObjectGrouper,
        "ObjectMultiplexer": ObjectMultiplexer,
    },
    "igibson.robots": {"BaseRobot": BaseRobot},
    "igibson.tasks.behavior_task": {"BehaviorTask": BehaviorTask},
    "igibson.utils.ig_logging": {"IGLogReader": None},
    "igibson.utils.utils": {"parse_config": lambda _: {"robot": {}}},
    "behavior_eval.transition_model.eval_env": {"EvalEnv": EvalEnv},
}


def install_stub(problems: dict[str, Problem]) -> None:
    """Make `behavior_eval` importable, with `problems` as its tasks.

    Writes `demo_stats.json` to the working directory.
    """
    for name, members in MODULES.items():
        vars(sys.modules.setdefault(name, ModuleType(name))).update(members)
    vars(sys.modules["igibson"])["object_states"] = sys.modules["igibson.object_states"]
    import behavior_eval

    PROBLEMS.clear()
    PROBLEMS.update(problems)
    stats_path = Path("demo_stats.json").absolute()
    demos = {i: {"task": p.activity, "task_id": 0, "scene_id": i} for i, p in problems.items()}
    stats_path.write_text(json.dumps(demos))
    behavior_eval.demo_stats_path = str(stats_path)
