"""The planner's answer in one state, in the reply format of each policy."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

from groundplan.episodes.belief import Belief
from groundplan.logic.atoms import Action
from groundplan.worlds.robotouille.goal import Goal
from groundplan.worlds.robotouille.rules import apply_action, format_action
from groundplan.worlds.robotouille.terse import split_goal_stacks

PROGRAM_LENGTH = 3
"""The number of steps in a program for Code as Policies."""


def order_layers(goal: Goal) -> Goal:
    """Return `goal` with the layers of each stack fixed in the order that the terse goal lists.

    The planner would otherwise order fillings by object numbers, which the student does not see.
    """
    stacks, _ = split_goal_stacks(goal)
    supports = [("atop", upper, lower) for stack in stacks for lower, upper in pairwise(stack.layers)]
    return Goal(goal.text, tuple(dict.fromkeys((*goal.conditions, *supports))), goal.variables)


class Label(NamedTuple):
    """The terse names of the plan's next `actions`, and a `thought`: the object that it carries next."""

    thought: str
    actions: list[str]

    @classmethod
    def from_plan(cls, belief: Belief, plan: Sequence[Action]) -> Self:
        """Return the label for the non-empty `plan` from the state of `belief`."""
        thought, actions = "", list[str]()
        for action in plan:
            if not thought and belief.state.held_object:
                thought = belief.terse_scene.terms[0]
            if thought and len(actions) >= PROGRAM_LENGTH:
                break
            actions.append(belief.terse_scene.format_action(format_action(belief.state, action)))
            belief = replace(belief, state=apply_action(belief.state, action))
        return cls(thought or belief.terse_scene.terms[0], actions[:PROGRAM_LENGTH])

    def format_reply(self, policy_type: str) -> str:
        """Return the model's reply for the policy of kind `policy_type`."""
        if policy_type == "code_as_policies":  # The spaces make each name the same token as in the prompt.
            return " ".join(f'act(" {name} ");' for name in self.actions)
        if policy_type in ("graph_in_graph", "react"):
            return f"{self.thought}. Action: {self.actions[0]}"
        return self.actions[0]
