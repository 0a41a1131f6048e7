"""Executes one step: maps an `EpisodeState` and a request to the next state and a `StepRecord`."""

import hashlib
from contextlib import nullcontext
from typing import Any

import msgspec
from msgspec.structs import replace

from groundplan.config.episodes import PLANNER
from groundplan.episodes.api import StepRequest
from groundplan.episodes.belief import BELIEF_VERSION, Belief
from groundplan.episodes.policy import Decision, Policy, PolicyInput
from groundplan.episodes.records import EpisodeState, StepRecord, create_format_error
from groundplan.errors import Rejected, create_field_error, format_unknown_name, quote_text
from groundplan.logic.observation import Observation, ObservationContent, StateDiff
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.offloading import record_input_size, run_offloaded
from groundplan.runtime.trace import Trace
from groundplan.vision.decoding import decode_frames as frames_from
from groundplan.vision.decoding import index_by_field_path
from groundplan.worlds.protocol import SceneChangeObserver, World

_MAX_OBSERVATION_CHARS = 20_000
_MAX_SCENE_CHARS = 1000  # The state diff is more informative than the scene.
_MAX_PLAN_LENGTH = 100


def hash_step_request(request: StepRequest) -> str:
    """Return a hash of the `request` fields that affect the response. The order of actions is ignored."""
    actions = sorted(request.valid_actions)
    content = [request.content, actions, request.failed, request.feasibility, request.frames]
    content += [] if request.goal is None else [request.goal]
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:32]


async def execute_step(
    state: EpisodeState,
    policy: Policy,
    world: World[Any, Any],
    max_tries: int,
    tenant: str,
    request: StepRequest,
    context: Context,
) -> tuple[EpisodeState, StepRecord]:
    """Update the belief in `state` from `request`, select an action, and return the new state and step
    record.

    Raises `Rejected` if `policy` selects an action that is not in `request.valid_actions`.
    """
    valid_actions, failed = request.valid_actions, request.failed and state.last_action is not None
    if valid_actions and (unknown_actions := request.feasibility.keys() - valid_actions):
        raise create_field_error(
            "feasibility", format_unknown_name("valid action", min(unknown_actions), valid_actions)
        )
    if request.scene_changes is not None and not world.get_capability(SceneChangeObserver):
        raise create_field_error(
            "scene_changes", f"not supported in {world.name} episodes; give `observation`"
        )
    frames = (
        await frames_from("frames", index_by_field_path("frames", request.frames)) if request.frames else ()
    )
    record_input_size(len(state.belief))
    observation = Observation(request.content, valid_actions, state.last_action, failed)
    belief, diff = await context.worker_pool.run_job(
        _update_belief,
        world,
        max_tries,
        bytes(state.belief),
        state.belief_version,
        observation,
        request.goal,
        not state.step_count,
        deadline=context.deadline,
    )
    if request.goal is not None:  # A policy's own plan or program served the previous goal.
        state = replace(state, goal_text=belief.goal_text, policy_state=None)
    action: str | None
    if is_done := belief.is_done:
        action = await context.worker_pool.run_job(
            belief.find_noop_action, valid_actions, deadline=context.deadline
        )
        policy_state, explanation = (
            state.policy_state,
            {"source": "rules", "reason": "the goal already holds"},
        )
    else:
        if belief.failures:
            observation = observation._replace(valid_actions=belief.remove_excluded_actions(valid_actions))
        policy_input = PolicyInput(
            state.world,
            tenant,
            state.step_count,
            observation,
            belief,
            state.policy_state,
            request.feasibility,
            frames,
        )
        with context.record_stage("episodes", "planner") if state.policy == PLANNER else nullcontext():
            decision = await policy.select_action(policy_input, context)
        action, policy_state, belief = decision.action, decision.policy_state, decision.belief or belief
        if valid_actions and action not in valid_actions:
            raise Rejected(f"the {decision.source} chose {quote_text(action)}, which is not in valid_actions")
        explanation = _explain_decision(decision, belief, context.trace)
    response = {"step": state.step_count, "action": action, "done": is_done, **explanation}
    encoded_belief = msgspec.Raw(await run_offloaded(belief.encode))
    digest = await run_offloaded(hash_step_request, request)
    record = StepRecord(
        digest, response, await run_offloaded(_truncate_observation, request.content), failed, *diff
    )
    return replace(
        state,
        belief=encoded_belief,
        belief_version=BELIEF_VERSION,
        policy_state=policy_state,
        last_action=action,
        is_done=is_done,
    ), record


def _explain_decision(decision: Decision, belief: Belief, trace: Trace) -> dict[str, Any]:
    entries = trace.entries if trace.has_model_stage else ()
    explanation = {
        "source": decision.source,
        "reason": decision.reason,
        "plan": decision.source == "planner" and list(belief.plan[:_MAX_PLAN_LENGTH]),
        "trace": [entry.model_dump(exclude_defaults=True) for entry in entries],
    }
    return {name: value for name, value in explanation.items() if value}


def _update_belief(
    world: World[Any, Any],
    max_tries: int,
    data: bytes,
    version: int,
    observation: Observation,
    next_goal: Any,
    is_first: bool,
    deadline: Deadline,
) -> tuple[Belief, StateDiff]:
    try:
        belief = Belief.decode(world, data, version, max_tries, deadline)
    except msgspec.ValidationError:
        raise create_format_error() from None
    updated = belief.update_state(observation, deadline, next_goal)
    return updated, StateDiff.from_facts((), updated.facts) if is_first else updated.compute_diff(belief)


def _truncate_observation(observation: ObservationContent) -> str:
    if isinstance(observation, dict):
        text, limit = msgspec.json.encode(observation).decode(), _MAX_SCENE_CHARS
    else:
        text, limit = (
            observation if isinstance(observation, str) else "\n".join(observation),
            _MAX_OBSERVATION_CHARS,
        )
    return text if len(text) <= limit else text[:limit] + "..."
