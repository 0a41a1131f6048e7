"""Logic shared by model policies: prompt fields, memory retrieval, reply parsing and planner fallback."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

import anyio.to_thread

from groundplan.config.policies import ModelPolicyConfig
from groundplan.episodes.policies.matching import (
    ParsedReply,
    find_nearest_action,
    match_action,
    parse_action_reply,
)
from groundplan.episodes.policies.notation import Notation, TerseNotation
from groundplan.episodes.policies.planner import PlannerPolicy
from groundplan.episodes.policy import ActionRetriever, Decision, PolicyInput
from groundplan.errors import (
    GroundplanError,
    ModelFailed,
    NoPlan,
    create_field_error,
    create_missing_download_error,
    quote_text,
)
from groundplan.language.encoder import MODEL, SentenceEncoder
from groundplan.models.chain import ModelChain
from groundplan.models.defaults import build_query_template
from groundplan.models.wire import Message
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.runtime.context import Context

TRACE_MODULE = "episodes"
"""The `module` label in traces and metrics."""

_MODEL_TIME_FRACTION = 0.8  # Reserves time for the planner if the model hangs.
_MAX_REPLY_CHARS = 2_000


@dataclass(frozen=True)
class PolicyModelClient:
    """Builds a policy's prompts, calls its models and resolves their replies to valid actions."""

    settings: ModelPolicyConfig
    chain: ModelChain
    templates: Templates
    encoder: SentenceEncoder | None
    memory: ActionRetriever | None
    """None if the policy disables memory."""

    def create_notation(self, policy_input: PolicyInput) -> Notation:
        """Return the notation of `policy_input` that the option `prompt` selects."""
        return (TerseNotation if self.settings.prompt == "terse" else Notation)(policy_input)

    async def choose_action(
        self, template: str, fields: Mapping[str, str], policy_input: PolicyInput, context: Context
    ) -> Decision:
        """Prompt the model with `template` and `fields`, and parse its `Action: ...` reply into a decision.

        The model's thought becomes the decision's `reason`.
        """

        async def query_model(context: Context) -> Decision:
            reply = await self.generate_reply(
                await self.build_prompt(template, fields, policy_input, context), context
            )
            return await self.resolve_action(
                parse_action_reply(reply, list(self.create_notation(policy_input).actions)),
                policy_input,
                context,
            )

        return await self.run_with_fallback(query_model, policy_input, context)

    async def run_with_fallback(
        self,
        query_model: Callable[[Context], Awaitable[Decision]],
        policy_input: PolicyInput,
        context: Context,
    ) -> Decision:
        """Return the result of `query_model`, or the planner's decision if it fails and `fallback` is
        enabled.

        Raises `InvalidRequest` if `policy_input` has no valid actions.
        """
        if not policy_input.observation.valid_actions:
            raise create_field_error(
                "valid_actions", "a model policy requires a non-empty list at every step"
            )
        if not self.settings.fallback:
            return await query_model(context)
        try:
            return await query_model(context.allocate_time(_MODEL_TIME_FRACTION))
        except GroundplanError as error:
            failure = error
        with context.record_stage(TRACE_MODULE, "fallback") as entry:
            entry.outcome, entry.detail = failure.reason, failure.detail
        try:
            return (await PlannerPolicy().select_action(policy_input, context))._replace(
                reason=failure.detail
            )
        except NoPlan as error:  # Report the model's error: a solution may still exist.
            detail = f"{failure.detail}, and the planner fallback failed: {error.detail}"
            raise type(failure)(detail, **failure.extra) from None

    async def build_prompt(
        self, template: str, fields: Mapping[str, str], policy_input: PolicyInput, context: Context
    ) -> list[Message]:
        """Return `template` rendered as one user message.

        Besides `fields`, every template may use $goal, $observation, $scene, $valid_actions and $memory.
        """
        notation = self.create_notation(policy_input)
        common_fields = {
            "goal": notation.format_goal(),
            "observation": notation.format_observation(),
            "scene": notation.format_scene(),
            "valid_actions": notation.format_valid_actions(),
            "memory": await self.build_memory_section(policy_input, context),
        }
        return [
            {
                "role": "user",
                "content": self.render_template(template, {**common_fields, **fields}, policy_input),
            }
        ]

    def render_template(self, template: str, fields: Mapping[str, str], policy_input: PolicyInput) -> str:
        """Render `template` with `fields`, preferring the world's own version to that in `policies/`.

        A terse prompt is one line, and uses `template`.terse if that exists.
        """
        is_terse = self.settings.prompt == "terse"
        if is_terse and f"policies/{template}.terse" in self.templates.texts:
            template += ".terse"
        name = self.templates.resolve_name(policy_input.world, template)
        text = self.templates.render_template(
            name if name in self.templates.texts else f"policies/{template}", fields
        )
        return " ".join(text.split()) if is_terse else text

    async def build_memory_section(self, policy_input: PolicyInput, context: Context) -> str:
        """Return the retrieved actions as newline-terminated prompt text, or an empty string if there are
        none.
        """
        if self.memory is None:
            return ""
        with context.record_stage(TRACE_MODULE, "library") as entry:
            actions = await self.memory.retrieve_actions(policy_input, context)
            entry.outcome = "recalled" if actions else "none_near"
        fields = {"actions": self.create_notation(policy_input).format_retrieved_actions(actions)}
        return self.render_template("memory", fields, policy_input) + "\n" if actions else ""

    async def generate_reply(self, messages: list[Message], context: Context) -> str:
        """Send `messages` to the model chain and return the reply text."""
        query = replace(build_query_template(self.settings), messages=messages)
        return (await self.chain.generate_replies(query, TRACE_MODULE, context))[0].text

    async def resolve_action(
        self,
        parsed_reply: ParsedReply,
        policy_input: PolicyInput,
        context: Context,
        min_similarity: float = 1,
    ) -> Decision:
        """Return the decision for the valid action that `parsed_reply` names.

        Without an exact match, the most similar action is used if `fallback` is disabled, or if
        `min_similarity` is below 1 and the cosine similarity reaches it. Otherwise raises `ModelFailed`.
        """
        actions_by_name = self.create_notation(policy_input).actions
        text, actions = parsed_reply.action[:_MAX_REPLY_CHARS], list(actions_by_name)
        with context.record_stage(TRACE_MODULE, "reading") as entry:
            if (action := match_action(text, actions)) is None:
                parse_error = ModelFailed(f"{quote_text(text)} is not in valid_actions", reason="unreadable")
                if self.settings.fallback and min_similarity == 1:
                    raise parse_error
                if self.encoder is None:
                    raise create_missing_download_error(
                        f"finding the nearest action needs {MODEL}, which is missing"
                    )
                action, cosine = await anyio.to_thread.run_sync(
                    find_nearest_action, self.encoder, text, actions, context.deadline
                )
                if self.settings.fallback and cosine < min_similarity:
                    raise parse_error
                entry.outcome, entry.detail = (
                    "mapped",
                    f"from {quote_text(text)}, cosine similarity {cosine:.2f}",
                )
        return Decision(
            actions_by_name[action], "model", reason=parsed_reply.thought[:_MAX_REPLY_CHARS] or None
        )
