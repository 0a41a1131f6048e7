"""The default policy: follows a plan, and replans when observations invalidate it."""

from groundplan.episodes.policy import Decision, PolicyInput
from groundplan.runtime.context import Context


class PlannerPolicy:
    """Selects actions with the world's planner, without a model."""

    async def select_action(self, policy_input: PolicyInput, context: Context) -> Decision:
        """Return the plan's next action and the belief that stores the rest. Raises `NoPlan`."""
        action, belief = await policy_input.belief.select_next_action(
            policy_input.observation.valid_actions, context
        )
        return Decision(action, "planner", belief=belief)
