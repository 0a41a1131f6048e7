"""SayCan: scores each action by the model's likelihood of its text times its feasibility."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from groundplan.episodes.belief import Belief
from groundplan.episodes.policies.history import CompletedSteps
from groundplan.episodes.policies.model_client import TRACE_MODULE, PolicyModelClient
from groundplan.episodes.policy import Decision, PolicyInput
from groundplan.errors import create_field_error
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline


@dataclass(frozen=True)
class SayCan:
    """Selects the valid action with the highest product of likelihood and feasibility."""

    model_client: PolicyModelClient

    async def select_action(self, policy_input: PolicyInput, context: Context) -> Decision:
        """Return the best-scoring action. Raises `InvalidRequest` if every action has feasibility 0."""
        completed = CompletedSteps.from_input(policy_input).append_last_action(
            policy_input, self.model_client
        )
        scores = await context.worker_pool.run_job(
            _get_feasible_actions,
            policy_input.belief,
            policy_input.observation.valid_actions,
            policy_input.feasibility,
            deadline=context.deadline,
        )

        async def query_model(context: Context) -> Decision:
            prompt = await self.model_client.build_prompt(
                "saycan", completed.prompt_fields, policy_input, context
            )
            notation = self.model_client.create_notation(policy_input)
            names = list(dict.fromkeys(map(notation.format_action, scores)))
            likelihoods = await self.model_client.chain.score_continuations(
                prompt, names, TRACE_MODULE, context
            )
            likelihoods_by_name = dict(zip(names, likelihoods, strict=True))
            log_probs = {action: likelihoods_by_name[notation.format_action(action)] for action in scores}
            best = max(scores, key=lambda action: log_probs[action] + math.log(scores[action]))
            return Decision(
                best, "model", reason=f"log-likelihood {log_probs[best]:.2f}, feasibility {scores[best]:g}"
            )

        # The planner fallback must also exclude actions with feasibility 0.
        allowed_actions = [
            action
            for action in policy_input.observation.valid_actions
            if policy_input.feasibility.get(action, 1)
        ]
        policy_input = policy_input._replace(
            observation=policy_input.observation._replace(valid_actions=allowed_actions)
        )
        return (await self.model_client.run_with_fallback(query_model, policy_input, context))._replace(
            policy_state=completed.to_json()
        )


def _get_feasible_actions(
    belief: Belief, actions: Sequence[str], estimates: Mapping[str, float], deadline: Deadline
) -> dict[str, float]:
    """Return the feasibility of each action with a positive value. Other actions need no likelihood."""
    scores = {}
    for action in actions:
        deadline.raise_if_expired()
        scores[action] = (
            estimates[action] if action in estimates else float(belief.predict_effects(action) is not None)
        )
    if feasible := {action: probability for action, probability in scores.items() if probability > 0}:
        return feasible
    # The world model may not know these actions, which the caller lists as valid.
    unrated = [action for action in actions if action not in estimates]
    if actions and not unrated:
        raise create_field_error(
            "feasibility", "every valid action has feasibility 0; at least one must be positive"
        )
    return dict.fromkeys(unrated, 1.0)
