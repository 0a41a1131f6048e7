"""Inner Monologue: each action's success or failure and the current scene are fed back into the prompt."""

from dataclasses import dataclass

from groundplan.episodes.policies.history import PolicyState, join_lines, truncate_history
from groundplan.episodes.policies.model_client import PolicyModelClient
from groundplan.episodes.policy import Decision, PolicyInput
from groundplan.errors import ModelFailed
from groundplan.runtime.context import Context
from groundplan.vision.model_client import VisionModelClient
from groundplan.vision.questions import build_success_question

_DETECTOR_TIME_FRACTION = 0.4
_MAX_EXPECTED_FACTS = 32


class InnerMonologueState(PolicyState, frozen=True, tag="Monologue"):
    """The action and success history, and the predicted effects of the last action."""

    turns: tuple[str, ...] = ()
    expected: dict[str, bool] = {}  # noqa: RUF012
    """The expected truth value of each fact that the last action should change."""


@dataclass(frozen=True)
class InnerMonologue:
    """A model policy with success detection from frames or from observed facts."""

    model_client: PolicyModelClient
    vision_client: VisionModelClient | None

    async def select_action(self, policy_input: PolicyInput, context: Context) -> Decision:
        """Record whether the last action succeeded, then prompt the model for the next action."""
        state = InnerMonologueState.from_input(policy_input)
        turns = state.turns
        if action := policy_input.observation.last_action:
            has_succeeded = await self._detect_success(action, state, policy_input, context)
            entry = self.model_client.create_notation(policy_input).format_last_outcome(has_succeeded)
            turns = truncate_history([*turns, entry], self.model_client.settings.history_chars)
        decision = await self.model_client.choose_action(
            "inner_monologue", {"history": join_lines(turns)}, policy_input, context
        )
        return decision._replace(
            policy_state=InnerMonologueState(
                turns, _predict_fact_values(decision.action, policy_input)
            ).to_json()
        )

    async def _detect_success(
        self, action: str, state: InnerMonologueState, policy_input: PolicyInput, context: Context
    ) -> bool:
        if policy_input.observation.failed:
            return False
        if self.vision_client and policy_input.frames:
            question = build_success_question(policy_input.belief.goal_text, action)
            try:
                answer = await self.vision_client.answer_question(
                    question, policy_input.frames, None, context.allocate_time(_DETECTOR_TIME_FRACTION)
                )
                return answer.value is True
            except ModelFailed:
                if not self.model_client.settings.fallback:
                    raise
        true_facts = set(map(str, policy_input.belief.facts))
        effect_matches = [
            (fact in true_facts) == expected_value for fact, expected_value in state.expected.items()
        ]
        # Facts also change over time, so an action counts as failed only if none of its effects is observed.
        return any(effect_matches) or not effect_matches


def _predict_fact_values(action: str, policy_input: PolicyInput) -> dict[str, bool]:
    if (change := policy_input.belief.predict_effects(action)) is None:
        return {}
    added, removed = change.added[:_MAX_EXPECTED_FACTS], change.removed[:_MAX_EXPECTED_FACTS]
    return dict.fromkeys(map(str, removed), False) | dict.fromkeys(map(str, added), True)
