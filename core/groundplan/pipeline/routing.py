"""Builds each route's strategy from its config."""

from collections.abc import Mapping
from dataclasses import replace

from groundplan.config.schema import Config, HostedEndpoint, ModelStep, Refine, RemoteModel, Route
from groundplan.errors import create_field_error
from groundplan.language.example_index import ExampleIndex
from groundplan.models.chain import Model, ModelChain
from groundplan.models.defaults import DEFAULT_QUERY, build_query_template
from groundplan.pipeline.prompting.few_shot import FewShotSelector
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.pipeline.proposers import Proposer
from groundplan.pipeline.proposers.conversations import (
    DirectConversation,
    StateToolConversation,
    TwoStepConversation,
)
from groundplan.pipeline.proposers.interpreter import MissingInterpreterProposer
from groundplan.pipeline.proposers.model import ModelProposer
from groundplan.pipeline.strategies.cleanup import CleanupStrategy
from groundplan.pipeline.strategies.conditional import ConditionalStrategy
from groundplan.pipeline.strategies.critics import ConfidenceFilter, Critic, ModelCritic, RuleCritic
from groundplan.pipeline.strategies.first_verified import FirstVerified
from groundplan.pipeline.strategies.known_prompts import KnownPromptFilter, read_prompt_texts
from groundplan.pipeline.strategies.per_action import PerActionStrategy
from groundplan.pipeline.strategies.permutation import replace_temperature
from groundplan.pipeline.strategies.refinement import RefinementStrategy
from groundplan.pipeline.strategies.repair import RepairStrategy
from groundplan.pipeline.strategies.voting import AnswerVote, GoalVote
from groundplan.pipeline.world_pipeline import WorldPipeline

# A goal with one fact has no other ordering, so a greedy retry would repeat the answer.
_RETRY_TEMPERATURE = 0.7


def resolve_remote_models(config: Config, hosted_url: str | None) -> dict[str, RemoteModel]:
    """Return the endpoint config of each model that `config` uses, by name.

    A hosted model resolves to `hosted_url`.
    """
    remotes = {}
    for name in sorted(config.used_model_names):
        if name in config.models:
            remotes[name] = config.models[name]
        elif hosted_url:
            deployment = config.hosted_by_name[name].name
            remotes[name] = HostedEndpoint.model_validate(
                {"url": hosted_url, "model": name, "grammar": "vllm", "deployment": deployment}
            )
        else:
            raise create_field_error("hosted_url", f"{name!r} is a hosted model, but hosted_url is not set")
    return remotes


def _get_builtin_proposer(pipeline: WorldPipeline, module: str) -> Proposer | None:
    if module == "goals":
        return pipeline.interpreter
    return pipeline.transition_proposer if module == "transitions" else pipeline.planner


class StrategyBuilder:
    """Builds strategies from `config`, the model `endpoints` and `example_index`."""

    def __init__(self, config: Config, endpoints: Mapping[str, Model], example_index: ExampleIndex) -> None:
        self.templates = Templates(config.templates)
        self._separator = config.separator
        self._endpoints = endpoints
        self._example_index = example_index

    def build_strategy(self, pipeline: WorldPipeline, module: str, route: Route) -> Proposer:
        """Return the proposer that implements `route` for `module` in the world of `pipeline`."""
        builtin_proposer = _get_builtin_proposer(pipeline, module)
        steps = [
            builtin_proposer
            if isinstance(s, str)
            else self._build_model_step(pipeline, module, s, route.rules)
            for s in route.steps
        ]
        return FirstVerified([step for step in steps if step] or [MissingInterpreterProposer()], route.rules)

    def _build_model_step(
        self, pipeline: WorldPipeline, module: str, step: ModelStep, use_rules: bool
    ) -> Proposer:
        world = pipeline.adapter.world
        for option in (name for name in pipeline.unsupported_options if getattr(step, name)):
            raise create_field_error(f"routes.{world}/{module}", f"the {world} world has no {option}")
        proposer = self.apply_strategies(
            model_proposer := self._build_model_proposer(pipeline, module, step),
            step,
            use_rules,
            has_per_goal_voting=module == "goals" and pipeline.has_per_goal_voting,
        )
        if step.known_prompts:
            proposer = KnownPromptFilter(proposer, model_proposer, read_prompt_texts(step.known_prompts))
        if step.repair:
            proposer = RepairStrategy(proposer, pipeline.planner)
        return ConditionalStrategy(CleanupStrategy(proposer) if step.cleanup else proposer, step)

    def apply_strategies(
        self,
        model_proposer: ModelProposer,
        step: ModelStep,
        use_rules: bool,
        has_per_goal_voting: bool = False,
    ) -> Proposer:
        """Return `model_proposer` wrapped in the voting, refinement and per-action strategies of `step`.

        With `use_rules`, verdicts select and criticize answers. `has_per_goal_voting` selects `GoalVote`.
        """
        proposer: Proposer = model_proposer
        if step.vote:
            proposer = (
                GoalVote(model_proposer, step.vote)
                if has_per_goal_voting
                else AnswerVote(model_proposer, step.vote, use_rules)
            )
        if step.refine:
            critics: list[Critic] = [RuleCritic()] if use_rules else []
            critics += self._build_critics(step.refine, model_proposer)
            resampler = (
                replace_temperature(model_proposer, step.temperature or _RETRY_TEMPERATURE)
                if step.refine.retry == "permutation"
                else None
            )
            proposer = RefinementStrategy(proposer, critics, step.refine.rounds, resampler)
        return PerActionStrategy(proposer) if step.per_action else proposer

    def _build_model_proposer(self, pipeline: WorldPipeline, module: str, step: ModelStep) -> ModelProposer:
        prompter = pipeline.prompter_class(pipeline.adapter, self.templates, step.prompt, self._separator)
        prompter.check_module(module)
        chain = self.build_chain(*step.model)
        conversation = prompter.create_conversation(chain, module)
        if step.two_step:
            conversation = TwoStepConversation(
                chain, *map(self.templates.render_template, ("describe", "restate"))
            )
        elif step.state_tool:
            conversation = StateToolConversation(chain)
        few_shot_selector = (
            FewShotSelector(prompter, self._example_index, step.examples) if step.examples else None
        )
        return ModelProposer(conversation, prompter, build_query_template(step), few_shot_selector)

    def _build_critics(self, refine: Refine, model_proposer: ModelProposer) -> list[Critic]:
        critics: list[Critic] = []
        if refine.evaluator:
            critics.append(ModelCritic("evaluator", self.build_chain(refine.evaluator), model_proposer))
        if refine.second_opinion:
            second = replace(
                model_proposer,
                conversation=DirectConversation(self.build_chain(refine.second_opinion)),
                query_template=DEFAULT_QUERY,
                few_shot_selector=None,
            )
            critics = [ConfidenceFilter(critics[0], second)]
        if refine.judge:
            critics.append(ModelCritic("judge", self.build_chain(refine.judge), model_proposer))
        return critics

    def build_chain(self, *names: str) -> ModelChain:
        """Return the chain that calls the models `names` in order."""
        return ModelChain([self._endpoints[name] for name in names])
