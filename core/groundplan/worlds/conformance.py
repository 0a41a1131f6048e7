"""`check_world`: the conformance test that every world, built-in or third-party, must pass."""

import asyncio
import pickle
from typing import Any

import msgspec

from groundplan.episodes.belief import BELIEF_VERSION, Belief
from groundplan.logic.observation import Observation
from groundplan.pipeline.world_pipeline import get_pipeline
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.trace import Trace
from groundplan.runtime.worker_pool import InlineWorkerPool
from groundplan.worlds.protocol import EpisodeExample, Planner, SceneParser, World
from groundplan.worlds.registry import API_VERSION

_MAX_STEPS = 200
_STEP_TIMEOUT_S = 60


class ConformanceError(AssertionError):
    """A world violates the `World` protocol."""


def check_world(world: World[Any, Any], example: EpisodeExample | None = None) -> list[str]:
    """Run `example`, by default the world's own, and return the actions of its planner.

    At each step, the state must be immutable, picklable, and encoded losslessly and deterministically. A
    world with a `Planner` must reach the goal within 200 steps; any other is checked on one observation.

    Raises:
        ConformanceError: `world` violates the protocol. The message names the method.
    """
    _check_condition(
        world.api_version == API_VERSION, f"api_version is {world.api_version}; expected {API_VERSION}"
    )
    _check_condition(
        world.name == world.name.strip().lower() != "", f"name={world.name!r} must be in lower case"
    )
    if world.get_capability(SceneParser):
        get_pipeline(world)
    return asyncio.run(_run_episode(world, example or world.create_example()))


async def _run_episode(world: World[Any, Any], example: EpisodeExample) -> list[str]:
    belief = Belief.from_goal(world, example.goal, Deadline.from_timeout(_STEP_TIMEOUT_S))
    goal_text, actions = belief.goal_text, list[str]()
    planner: Planner[Any, Any] | None = world.get_capability(Planner)
    while len(actions) < _MAX_STEPS:
        deadline, last_action = Deadline.from_timeout(_STEP_TIMEOUT_S), actions[-1] if actions else None
        content, valid_actions = example.execute_action(last_action)
        previous = Belief.decode(world, belief.encode(), BELIEF_VERSION, belief.max_tries, deadline)
        encoded = previous.encode()
        belief = previous.update_state(Observation(content, valid_actions, last_action), deadline)
        _check_condition(previous.encode() == encoded, "update_state or update_goal modifies its arguments")
        _check_condition(belief.goal_text == goal_text, "format_goal changes during the episode")
        _check_encoding(belief, deadline)
        if belief.is_done or planner is None:
            return actions
        encoded = world.encode_state(state := belief.state)
        text, belief = await belief.select_next_action(
            valid_actions, Context(deadline, InlineWorkerPool(), Trace())
        )
        action = belief.stored_plan[0]
        is_round_trip = planner.parse_action(state, planner.format_action(state, action)) == action
        _check_condition(is_round_trip, f"parse_action does not invert format_action for {text}")
        _check_condition(
            belief.predict_effects(text) is not None, f"predict_effects rejects the planned {text}"
        )
        planner.apply_action(state, action, deadline)
        _check_condition(world.encode_state(state) == encoded, "find_plan or apply_action modifies its state")
        actions.append(text)
    raise ConformanceError(f"the example's goal is not reached within {_MAX_STEPS} steps")


def _check_encoding(belief: Belief, deadline: Deadline) -> None:
    world, state, facts = belief.world, belief.state, list(belief.facts)
    encoded = world.encode_state(state)
    try:
        msgspec.json.decode(encoded)
    except msgspec.DecodeError as error:
        raise ConformanceError(f"encode_state does not return JSON: {error}") from None
    _check_condition(world.encode_state(state) == encoded, "encode_state is not deterministic")
    decoded = world.decode_state(encoded, deadline)
    goal = world.decode_goal(world.encode_goal(belief.goal))
    _check_condition(goal == belief.goal, "decode_goal does not invert encode_goal")
    _check_condition(
        list(world.get_facts(decoded, goal)) == facts, "decode_state does not invert encode_state"
    )
    try:
        copy = pickle.loads(pickle.dumps(belief))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise ConformanceError(f"the world, its state or its goal is not picklable: {error}") from None
    _check_condition(
        list(copy.world.get_facts(copy.state, copy.goal)) == facts, "pickling changes the state's facts"
    )
    parser: SceneParser[Any] | None = world.get_capability(SceneParser)
    if parser and isinstance(state, parser.state_type):
        content = parser.encode_scene(state)
        is_stable = parser.encode_scene(parser.decode_scene(content)) == content
        _check_condition(is_stable, "encode_scene changes after decode_scene, so scene ids are unstable")


def _check_condition(condition: bool, message: str) -> None:
    if not condition:
        raise ConformanceError(message)
