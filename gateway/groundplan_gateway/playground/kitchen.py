"""Simulator for the playground's demo episode. It is stateless, so any replica can serve the next step."""

from typing import Any

from pydantic import BaseModel, Field

from groundplan import api
from groundplan.errors import create_field_error, quote_text
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.registry import WORLDS

_MAX_STEPS = 500


class KitchenRequest(api.Body):
    """The `seed` of a generated kitchen, and the `actions` taken in it so far."""

    seed: int = Field(ge=0, lt=10_000)
    actions: list[api.Entry | None] = Field([], max_length=_MAX_STEPS, description="Null: a failed action")


class KitchenState(BaseModel):
    """The goal, observation and status of a kitchen after a request's actions."""

    world: str
    goal: Any
    observation: Any
    valid_actions: list[str]
    is_won: bool
    is_out_of_steps: bool


def replay_actions(request: KitchenRequest, deadline: Deadline) -> KitchenState:
    """Generate the kitchen for `request.seed`, apply `request.actions` within `deadline`, and return its
    state.

    Raises:
        InvalidRequest: An action is not valid in the state that it is applied to.
    """
    factories = (entry.metadata.create_demo_simulator for entry in WORLDS.values())
    kitchen = next(filter(None, factories))(request.seed)
    for index, action in enumerate(request.actions):
        deadline.raise_if_expired()
        if action is None:
            kitchen.fail()
        elif action in kitchen.valid_actions:
            kitchen.step(action)
        else:
            raise create_field_error(
                f"actions[{index}]", f"{quote_text(action)} is not a valid action at this step"
            )
    return KitchenState(
        world=kitchen.world,
        goal=kitchen.goal,
        observation=kitchen.observation,
        valid_actions=list(kitchen.valid_actions),
        is_won=kitchen.is_won,
        # Twice the step limit allows for injected failures.
        is_out_of_steps=len(request.actions) >= min(2 * kitchen.step_limit, _MAX_STEPS),
    )
