"""One-step lookahead: the effects of each valid action according to the world model."""

from collections.abc import Collection, Sequence

from groundplan.episodes.belief import Belief
from groundplan.episodes.graphs.names import parse_action_pattern, parse_object_name
from groundplan.episodes.graphs.scene import GOAL_PHRASE, get_role_phrases
from groundplan.logic.observation import StateDiff
from groundplan.runtime.deadline import Deadline

MAX_LOOKAHEAD_ACTIONS = 40


def select_candidate_actions(actions: Sequence[str], goal_text: str, tried: Collection[str]) -> Sequence[str]:
    """Return at most `MAX_LOOKAHEAD_ACTIONS` of `actions`, in their original order.

    Actions on objects named in `goal_text` have priority, and ties alternate between action templates.
    Actions in `tried` rank last, so that a policy that revisits a state sees alternatives.
    """
    if len(actions) <= MAX_LOOKAHEAD_ACTIONS:
        return actions
    group_counts: dict[object, int] = {}

    def get_sort_key(action: str) -> tuple[bool, int, int]:
        template, names = parse_action_pattern(action)
        goal_object_count = sum(
            GOAL_PHRASE in get_role_phrases(parse_object_name(name).class_name, goal_text) for name in names
        )
        group_counts[template, goal_object_count] = group_counts.get((template, goal_object_count), 0) + 1
        return action in tried, -goal_object_count, group_counts[template, goal_object_count]

    selected = set(sorted(actions, key=get_sort_key)[:MAX_LOOKAHEAD_ACTIONS])
    return [action for action in dict.fromkeys(actions) if action in selected]


def predict_state_diffs(belief: Belief, actions: Sequence[str], deadline: Deadline) -> list[StateDiff | None]:
    """Return the predicted diff of each of `actions` in `belief`, or None where it is inapplicable or
    unknown.
    """
    changes = []
    for action in actions:
        deadline.raise_if_expired()
        changes.append(belief.predict_effects(action))
    return changes
