"""PaLM-E-style policy: a vision-language model selects the next skill from the frames and the goal."""

from dataclasses import dataclass

from groundplan.episodes.policies.matching import ParsedReply
from groundplan.episodes.policies.model_client import PolicyModelClient
from groundplan.episodes.policy import Decision, PolicyInput
from groundplan.errors import create_field_error
from groundplan.runtime.context import Context
from groundplan.vision.model_client import VisionModelClient
from groundplan.vision.questions import build_next_step_question


@dataclass(frozen=True)
class PalmE:
    """Selects a valid action with the vision model."""

    model_client: PolicyModelClient
    vision_client: VisionModelClient

    async def select_action(self, policy_input: PolicyInput, context: Context) -> Decision:
        """Ask the vision model for the next action. Raises `InvalidRequest` if the step has no frames."""
        if not policy_input.frames:
            raise create_field_error("frames", "the palm_e policy requires at least one frame at every step")

        async def query_model(context: Context) -> Decision:
            memory_section = await self.model_client.build_memory_section(policy_input, context)
            task = f"{policy_input.belief.goal_text}\n{memory_section}".strip()
            question = build_next_step_question(task, policy_input.observation.valid_actions)
            # Same prompt, but any text is accepted and then matched.
            if not self.model_client.settings.fallback:
                question = question._replace(type="text")
            answer = await self.vision_client.answer_question(question, policy_input.frames, None, context)
            return await self.model_client.resolve_action(
                ParsedReply(str(answer.value), answer.reason), policy_input, context
            )

        return await self.model_client.run_with_fallback(query_model, policy_input, context)
