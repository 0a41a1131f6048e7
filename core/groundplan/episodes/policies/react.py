"""ReAct, the baseline: the model reasons and then acts, with the previous turns in its prompt."""

from dataclasses import dataclass

from groundplan.episodes.policies.history import PolicyState, join_lines, truncate_history
from groundplan.episodes.policies.model_client import PolicyModelClient
from groundplan.episodes.policy import Decision, PolicyInput
from groundplan.runtime.context import Context


class ReActState(PolicyState, frozen=True, tag="Transcript"):
    """The most recent turns: observation, thought and action."""

    turns: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReAct:
    """A model policy that prompts with up to `history_chars` of the transcript."""

    model_client: PolicyModelClient

    async def select_action(self, policy_input: PolicyInput, context: Context) -> Decision:
        """Prompt the model for a thought and an action, and append the turn to the transcript."""
        turns = ReActState.from_input(policy_input).turns
        notation = self.model_client.create_notation(policy_input)
        observation_section = notation.format_failure() + notation.format_observation()
        fields = {"history": join_lines(turns), "observation": observation_section}
        decision = await self.model_client.choose_action("react", fields, policy_input, context)
        thought = decision.reason if decision.source == "model" else None
        current_turn = notation.format_turn(thought, decision.action)
        recent_turns = truncate_history([*turns, current_turn], self.model_client.settings.history_chars)
        return decision._replace(policy_state=ReActState(recent_turns).to_json())
