"""Plays episodes through the served policies, and records their prompts with the planner's answers."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

from groundplan.config.policies import ModelPolicyConfig
from groundplan.config.schema import Config
from groundplan.episodes.belief import Belief
from groundplan.episodes.policies.factory import build_policies
from groundplan.episodes.policies.model_client import PolicyModelClient
from groundplan.episodes.policy import ActionRetriever, Policy, PolicyInput
from groundplan.episodes.simulator import Simulator
from groundplan.errors import ModelFailed, NoPlan
from groundplan.language.encoder import SentenceEncoder
from groundplan.logic.atoms import Action
from groundplan.logic.observation import Observation
from groundplan.models.chain import Model, ModelChain
from groundplan.models.wire import Choice, Completion, Query, Reply
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.trace import Trace
from groundplan.runtime.worker_pool import InlineWorkerPool
from groundplan.worlds.registry import WORLDS
from groundplan.worlds.robotouille.planner import find_plan
from groundplan.worlds.robotouille.rules import format_action
from groundplan_training.policy.labels import Label, order_layers
from groundplan_training.policy.recipe import PolicyRecipe

TENANT = "training"
_STEP_TIMEOUT_S = 600
_PROGRAM_POLICY = "code_as_policies"
PROMPT_TYPES = ("graph_in_graph", "react", "inner_monologue", "zero_shot", _PROGRAM_POLICY)
"""The policies whose prompts are recorded. SayCan has the prompt and the answer of `zero_shot`."""


class Rollout(NamedTuple):
    """The (prompt, reply) `examples` of an episode, and its counts of steps and deviations from the plan."""

    examples: list[tuple[str, str]]
    step_count: int
    deviation_count: int


def create_context() -> Context:
    """Return a context for one step that runs all jobs in this thread."""
    return Context(Deadline.from_timeout(_STEP_TIMEOUT_S), InlineWorkerPool(), Trace())


class _Episode:
    """A copy of `task`, and the belief that the service would hold about it."""

    def __init__(self, task: Simulator) -> None:
        self.simulator = deepcopy(task)
        self.belief = Belief.from_goal(
            WORLDS[task.world].create_world(), task.goal, create_context().deadline
        )
        self.actions: list[str] = []

    @property
    def is_over(self) -> bool:
        return len(self.actions) >= self.simulator.step_limit or self.simulator.is_won

    def observe_state(self) -> PolicyInput:
        last_action = self.actions[-1] if self.actions else None
        observation = Observation(self.simulator.observation, self.simulator.valid_actions, last_action)
        self.belief = self.belief.update_state(observation, create_context().deadline)
        return PolicyInput(self.simulator.world, TENANT, len(self.actions), observation, self.belief)

    def execute_action(self, action: str) -> None:
        self.simulator.step(action)
        self.actions.append(action)


class _PromptRecorder:
    """A model that stores its last `prompt`. It answers with `reply`, or forwards the query to `student`."""

    name = "recorder"
    prompt = reply = ""
    student: Model | None = None

    async def create_completion(self, query: Query, deadline: Deadline) -> Completion:
        self.prompt = query.messages[-1]["content"]
        if self.student:
            return await self.student.create_completion(query, deadline)
        return Completion([Choice(Reply(self.reply))])


@dataclass(frozen=True)
class Student:
    """The `model` that drives a DAgger episode, and the `encoder` that maps its unparsable replies."""

    model: Model
    encoder: SentenceEncoder | None


class EpisodeRecorder:
    """Records the prompts of one episode for `policy_type`, one of `PROMPT_TYPES`, with its options in
    `config`.

    `student` selects the actions, except in programs. Without it the planner does, with noise.
    """

    def __init__(
        self,
        policy_type: str,
        config: Config,
        templates: Templates,
        memory: ActionRetriever,
        student: Student | None,
    ) -> None:
        settings = next(iter(config.episodes.policies.values()))
        self._policy_type, self._model = policy_type, _PromptRecorder()
        self._student = student.model if student and policy_type != _PROGRAM_POLICY else None
        self._policies = build_policies(
            config, {settings.model[0]: self._model}, student.encoder if student else None, templates, memory
        )
        self._policy_state: Any = None
        self._program_client = PolicyModelClient(
            ModelPolicyConfig(kind="code_as_policies", model=settings.model, prompt=settings.prompt),
            ModelChain([self._model]),
            templates,
            None,
            memory if settings.memory else None,
        )

    async def record_episode(self, task: Simulator, recipe: PolicyRecipe) -> Rollout:
        """Play `task`, and return the planner's labels for the states reached.

        After `recipe.max_deviations` steps that differ from the planner's, the planner takes over.
        """
        episode, rng, deviation_count = _Episode(task), Random(task.name), 0
        examples, has_deviated = list[tuple[str, str]](), False
        goal, plan = order_layers(episode.belief.goal), tuple[Action, ...]()
        with suppress(NoPlan):  # The earlier labels remain valid.
            while not episode.is_over:
                policy_input = episode.observe_state()
                state, scene = episode.belief.state, episode.belief.terse_scene
                plan = plan or find_plan(goal, state, create_context().deadline)
                label, action = Label.from_plan(episode.belief, plan), format_action(state, plan[0])
                selected, may_deviate = action, deviation_count < recipe.max_deviations
                if may_deviate and not self._student and rng.random() < recipe.noise:
                    selected = rng.choice(policy_input.observation.valid_actions)
                reply = Label(label.thought, [scene.format_action(selected)]).format_reply(self._policy_type)
                self._model.reply, self._model.student = reply, self._student if may_deviate else None
                selected = await self._query_policy(policy_input) or selected
                # An equivalent action is replaced by the planner's, which keeps the plan valid.
                is_recovery, plan = has_deviated, plan[1:]
                if has_deviated := scene.format_action(selected) != label.actions[0]:
                    action, plan, deviation_count = selected, (), deviation_count + 1
                is_move = label.actions[0] in scene.terms
                if is_move or has_deviated or is_recovery or rng.random() < recipe.routine_share:
                    examples.append((self._model.prompt, label.format_reply(self._policy_type)))
                episode.execute_action(action)
        return Rollout(examples, len(episode.actions), deviation_count)

    async def _query_policy(self, policy_input: PolicyInput) -> str | None:
        """Store the prompt for `policy_input` in the recorder, and return the policy's action.

        Programs are not run, so they have no action.
        """
        if self._policy_type == _PROGRAM_POLICY:
            (message,) = await self._program_client.build_prompt(
                _PROGRAM_POLICY, {"feedback": ""}, policy_input, create_context()
            )
            self._model.prompt = message["content"]
            return None
        policy = self._policies[self._policy_type]
        policy_input = policy_input._replace(policy_state=self._policy_state)
        try:
            decision = await policy.select_action(policy_input, create_context())
        except ModelFailed:  # The student's reply is empty or truncated.
            self._model.student = None
            decision = await policy.select_action(policy_input, create_context())
        self._policy_state = decision.policy_state
        return decision.action


async def play_episode(task: Simulator, policy: Policy) -> bool:
    """Return whether `policy` solves `task` within its step limit. A model failure ends the episode."""
    episode, state = _Episode(task), None
    with suppress(ModelFailed):
        while not episode.is_over:
            policy_input = episode.observe_state()._replace(policy_state=state)
            decision = await policy.select_action(policy_input, create_context())
            state = decision.policy_state
            episode.execute_action(decision.action)
    return episode.simulator.is_won
