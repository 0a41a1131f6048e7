"""Graph-in-Graph: prompts with the current scene, one-step lookahead, loop warnings and memory."""

from contextlib import suppress
from dataclasses import dataclass, replace

from groundplan.episodes.belief import Belief
from groundplan.episodes.graphs.formatting import (
    format_scene_lines,
    format_state_diff,
    intersect_state_diffs,
    truncate_line,
)
from groundplan.episodes.graphs.lookahead import predict_state_diffs, select_candidate_actions
from groundplan.episodes.graphs.transitions import Transition, TransitionGraph
from groundplan.episodes.policies.history import PolicyState, join_lines
from groundplan.episodes.policies.model_client import PolicyModelClient
from groundplan.episodes.policies.notation import TerseNotation, format_past_action, prefix_words
from groundplan.episodes.policy import Decision, PolicyInput
from groundplan.errors import Overloaded, TimedOut
from groundplan.logic.observation import StateDiff
from groundplan.logic.world import PreconditionError
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.protocol import TransitionModel, require_capability

_HISTORY_STEP_COUNT = 3
_MAX_LOOP_STEPS = 6
_MAX_TERSE_EFFECTS = 2
_MAX_OBSERVATION_CHARS = 5000
_LOOKAHEAD_TIME_FRACTION = 0.2


class GraphPolicyState(PolicyState, frozen=True, tag="Explored"):
    """The episode's state-transition graph."""

    graph: TransitionGraph = TransitionGraph()


@dataclass(frozen=True)
class GraphInGraph:
    """A model policy whose prompt size is independent of the episode length."""

    model_client: PolicyModelClient

    async def select_action(self, policy_input: PolicyInput, context: Context) -> Decision:
        """Record the last transition, then prompt the model for the next action."""
        belief, notation = policy_input.belief, self.model_client.create_notation(policy_input)
        # Use the raw observation if the world parses no facts from it.
        raw_text = "" if belief.facts else notation.format_observation()
        graph = GraphPolicyState.from_input(policy_input).graph.add_transition(
            belief.facts or raw_text, notation.last_action, policy_input.observation.failed
        )
        history = graph.path[-_HISTORY_STEP_COUNT:]
        if isinstance(notation, TerseNotation):
            fields = {
                "history": " ".join(
                    format_past_action(step.action, has_failed=step.failed) for step in history
                ),
                "valid_actions": self._format_terse_options(graph, notation, belief, context.deadline),
            }
        else:
            fields = {
                "scene": raw_text[:_MAX_OBSERVATION_CHARS]
                or "\n".join(format_scene_lines(belief.facts, belief.goal_text)),
                "history": join_lines(list(map(_format_transition, history))),
                "valid_actions": "\n".join(await self._format_action_options(graph, policy_input, context)),
            }
        fields["warning"] = self._format_loop_warning(graph, policy_input)
        decision = await self.model_client.choose_action("graph_in_graph", fields, policy_input, context)
        return decision._replace(policy_state=GraphPolicyState(graph).to_json())

    def _format_terse_options(
        self, graph: TransitionGraph, notation: TerseNotation, belief: Belief, deadline: Deadline
    ) -> str:
        """Return the actions that the scene does not list, each with its effects, and those tried before."""
        options = []
        for name in notation.unlisted_actions:
            options.append(name)
            if self.model_client.settings.lookahead:
                options.append(_predict_terse_effects(belief, notation.actions[name], deadline))
        if tried := sorted(graph.tried_actions)[:_MAX_LOOP_STEPS]:
            options += ["tried", *map(format_past_action, tried)]
        return " ".join(options)

    def _format_loop_warning(self, graph: TransitionGraph, policy_input: PolicyInput) -> str:
        if not (loop := graph.loop):
            return ""
        format_action = format_past_action if self.model_client.settings.prompt == "terse" else truncate_line
        fields = {
            "returns": "once" if loop.return_count == 1 else f"{loop.return_count} times",
            "actions": "\n".join(map(format_action, loop.actions[:_MAX_LOOP_STEPS])),
        }
        return self.model_client.render_template("graph_in_graph_loop", fields, policy_input) + "\n"

    async def _format_action_options(
        self, graph: TransitionGraph, policy_input: PolicyInput, context: Context
    ) -> list[str]:
        valid_actions, tried = policy_input.observation.valid_actions, graph.tried_actions
        candidates = select_candidate_actions(valid_actions, policy_input.belief.goal_text, tried)
        changes: list[StateDiff | None] = [None] * len(candidates)
        if self.model_client.settings.lookahead:
            with suppress(TimedOut, Overloaded):
                deadline = context.deadline.allocate_time(_LOOKAHEAD_TIME_FRACTION)
                changes = await context.worker_pool.run_job(
                    predict_state_diffs, policy_input.belief, candidates, deadline=deadline
                )
        common_diff = intersect_state_diffs(changes)
        options = []
        for action, change in zip(candidates, changes, strict=True):
            annotations = [
                format_state_diff(change, common_diff) if change else "",
                "(tried here)" * (action in tried),
            ]
            options.append(truncate_line(action))
            if any(annotations):  # Use a separate line; small models otherwise copy it into the action.
                options.append(f"  {' '.join(annotations).strip()}")
        if any(common_diff):
            options.append(f"(Whichever you choose: {format_state_diff(common_diff, StateDiff((), ()))})")
        if len(candidates) < len(valid_actions):
            options.append(f"({len(valid_actions) - len(candidates)} more are valid.)")
        return options


def _predict_terse_effects(belief: Belief, action: str, deadline: Deadline) -> str:
    """Return the first terms that `action` adds to the scene, prefixed with `>`. Empty if it is unknown."""
    model = require_capability(belief.world, TransitionModel)
    try:
        state = model.apply_action(belief.state, model.parse_action(belief.state, action), deadline)
    except (PreconditionError, ValueError):
        return ""
    terms = replace(belief, state=state).terse_scene.terms
    added = [term for term in terms if term not in belief.terse_scene.terms]
    return prefix_words(">", " ".join(added[:_MAX_TERSE_EFFECTS]))


def _format_transition(step: Transition) -> str:
    outcome = " (it failed)" if step.failed else " (no change seen)" if step.before == step.after else ""
    return f"Done: {truncate_line(step.action)}{outcome}"
