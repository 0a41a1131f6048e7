"""Parses `ordered_goals` for a world whose own goal has no stages."""

from typing import Any

import msgspec

from groundplan.api import MAX_STAGES
from groundplan.errors import InvalidRequest, TooLarge, create_field_error
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.protocol import G, S, World


class _StagedGoal(msgspec.Struct, forbid_unknown_fields=True):
    ordered_goals: list[Any]
    goals: Any = None


def parse_stage_goals(world: World[S, G], goal: Any, deadline: Deadline) -> list[tuple[G, S | None]]:
    """Return `world.parse_goal` of each of the `ordered_goals` of `goal`, then of its `goals`.

    Each is in any goal format of `world`. Raises InvalidRequest, TooLarge or Unsure.
    """
    try:
        staged = msgspec.convert(goal, _StagedGoal)
    except msgspec.ValidationError as error:
        raise create_field_error("goal", str(error)) from None
    if (count := len(staged.ordered_goals)) > MAX_STAGES:
        raise TooLarge(
            f"goal.ordered_goals: {count} stages; the limit is {MAX_STAGES}", field="goal.ordered_goals"
        )
    entries = {f"goal.ordered_goals[{index}]": stage for index, stage in enumerate(staged.ordered_goals)}
    if staged.goals or not entries:
        entries["goal.goals"] = staged.goals
    results = []
    for field, entry in entries.items():
        if not entry:
            raise create_field_error(field, "must not be empty")
        try:
            results.append(world.parse_goal(entry, deadline))
        except InvalidRequest as error:
            raise create_field_error(field, error.detail.removeprefix("goal: ")) from None
    return results
