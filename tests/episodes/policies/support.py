"""A corridor world with a cup at its far end, and an agent that steps through it as the episode API does."""

import asyncio
import json
from contextlib import AsyncExitStack, aclosing

import msgspec

from groundplan.config.schema import Config
from groundplan.episodes.policies.factory import build_policies
from groundplan.episodes.policy import PolicyInput
from groundplan.errors import NoPlan
from groundplan.logic.atoms import Fact
from groundplan.logic.observation import Observation, StateDiff
from groundplan.models.endpoint import Endpoint
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.trace import Trace
from groundplan.runtime.worker_pool import WorkerPool

FORWARD, BACK, GRAB = ACTIONS = ("walk forward", "walk back", "pick up the cup")


class CorridorBelief(msgspec.Struct, frozen=True):
    goal: str = "fetch the cup"
    position: int = 0
    is_done = False

    async def select_next_action(self, valid_actions, context):
        return (GRAB if self.position == 2 else FORWARD), self

    def predict_effects(self, action):
        if action == GRAB:
            return StateDiff([Fact("HOLDING", ("cup",))], []) if self.position == 2 else None
        return StateDiff(self.apply_action(action).facts, self.facts)

    def apply_action(self, action):
        return CorridorBelief(self.goal, self.position + {FORWARD: 1, BACK: -1}.get(action, 0))

    @property
    def goal_text(self):
        return self.goal

    @property
    def facts(self):
        return [Fact("AT", ("robot", f"door{self.position}"))]


class RulelessBelief(CorridorBelief, frozen=True):
    """A world without rules."""

    facts = ()

    async def select_next_action(self, valid_actions, context):
        raise NoPlan("there are no rules")

    def predict_effects(self, action):
        return None


class PolicyAgent:
    """Builds a new policy for each step, so that only the policy state persists."""

    def __init__(self, mock, kind, *, encoder=None, recalls=None, config=None, **settings):
        models = {name: {"url": mock.url, "model": name, "retries": 0} for name in mock.scripts}
        policy = {"kind": kind, "model": [] if kind == "palm_e" else "mock", **settings}
        self.config = Config.model_validate(
            {"version": 1, "models": models, "episodes": {"policies": {"it": policy}}, **(config or {})}
        )
        self.encoder, self.recalls = encoder, recalls
        self.belief, self.policy_state, self.actions = CorridorBelief(), None, []

    async def retrieve_actions(self, turn, context):
        return self.recalls

    def run_step(self, *, failed=False, stuck=False, seconds=30, valid=ACTIONS, **extra_fields):
        """Apply the previous action, unless it `failed` or was `stuck` (an unreported failure), and return
        the next decision.
        """
        last = self.actions[-1] if self.actions else None
        if last and not (failed or stuck):
            self.belief = self.belief.apply_action(last)
        observation = Observation(f"You are at door {self.belief.position}.", valid, last, failed)
        turn = PolicyInput(
            "corridor",
            "tenant",
            len(self.actions),
            observation,
            self.belief,
            self.policy_state,
            **extra_fields,
        )
        self.trace = Trace()
        decision = asyncio.run(self._select_action(turn, seconds))
        assert decision.action in valid
        self.policy_state = json.loads(json.dumps(decision.policy_state))
        self.actions.append(decision.action)
        return decision

    def get_stage_outcomes(self, stage):
        return [entry.outcome for entry in self.trace.entries if entry.stage == stage]

    async def _select_action(self, turn, seconds):
        async with AsyncExitStack() as stack:
            endpoints = {
                name: await stack.enter_async_context(aclosing(Endpoint(name, remote)))
                for name, remote in self.config.models.items()
            }
            templates = Templates(self.config.templates)
            memory = None if self.recalls is None else self
            policy = build_policies(self.config, endpoints, self.encoder, templates, memory)["it"]
            return await policy.select_action(
                turn, Context(Deadline.from_timeout(seconds), WorkerPool(), self.trace)
            )
