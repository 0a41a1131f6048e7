"""Zero-shot planner: the model generates the next step as free text, mapped to the nearest valid action."""

from dataclasses import dataclass

from groundplan.episodes.policies.history import CompletedSteps
from groundplan.episodes.policies.matching import parse_first_step
from groundplan.episodes.policies.model_client import PolicyModelClient
from groundplan.episodes.policy import Decision, PolicyInput
from groundplan.runtime.context import Context

_MIN_SIMILARITY = 0.2  # MiniLM scores unrelated sentences below this value.


@dataclass(frozen=True)
class ZeroShot:
    """A model policy that continues a numbered plan."""

    model_client: PolicyModelClient

    async def select_action(self, policy_input: PolicyInput, context: Context) -> Decision:
        """Prompt the model for the next step, and return the most similar valid action."""
        completed = CompletedSteps.from_input(policy_input).append_last_action(
            policy_input, self.model_client
        )

        async def query_model(context: Context) -> Decision:
            prompt = await self.model_client.build_prompt(
                "zero_shot", completed.prompt_fields, policy_input, context
            )
            step = parse_first_step(await self.model_client.generate_reply(prompt, context))
            return await self.model_client.resolve_action(
                step._replace(thought=step.action), policy_input, context, _MIN_SIMILARITY
            )

        return (await self.model_client.run_with_fallback(query_model, policy_input, context))._replace(
            policy_state=completed.to_json()
        )
