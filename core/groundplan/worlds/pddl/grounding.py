"""Grounds a task with Fast Downward's translator, discarding the unsound invariants that it finds."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from types import ModuleType
from typing import Any

from fast_downward.translate import fact_groups, instantiate, normalize, options
from fast_downward.translate import main as translator

from groundplan.runtime.deadline import Deadline


def ground_task(task: Any, deadline: Deadline) -> Any:
    """Return the SAS+ translation of the Fast Downward `task`.

    Invariant synthesis gets a tenth of the time left before `deadline`.
    """
    # Expanding disjunctions can take exponential time, and invariant synthesis is unbounded by default.
    strategy = "--condition-normalization-strategy=axiomatize_disjunctions"
    timeout_option = f"--invariant-generation-max-time={math.ceil(deadline.remaining_s / 10)}"
    options.set_options(["domain", "problem", strategy, timeout_option])
    with redirect_stdout(StringIO()):
        normalize.normalize(task)
        _, _, actions, *_ = explored = instantiate.explore(task)
        instantiate_groups = fact_groups.instantiate_groups
        # The translator is a single function, so patching is the only way to intervene between its stages.
        with (
            _patch_attribute(instantiate, "explore", lambda _: explored),
            _patch_attribute(
                fact_groups,
                "instantiate_groups",
                lambda *args: _filter_sound_groups(instantiate_groups(*args), actions),
            ),
        ):
            return translator.pddl_to_sas(task)


def _filter_sound_groups(groups: list[list[Any]], actions: list[Any]) -> list[list[Any]]:
    """Return the mutex `groups` that no ground action in `actions` can violate.

    The translator's proof lets a delete effect balance an add effect even if the same action re-adds the
    deleted fact, which loses plans.
    """
    group_indices = defaultdict(list)
    for group_index, group in enumerate(groups):
        for fact in group:
            group_indices[fact].append(group_index)

    def find_repeated_groups(facts: set[Any]) -> set[int]:
        counts = Counter(group_index for fact in facts for group_index in group_indices.get(fact, ()))
        return {group_index for group_index, count in counts.items() if count > 1}

    unsound_indices = set[int]()
    for action in actions:
        added, preconditions = {fact for _, fact in action.add_effects}, set(action.precondition)
        if readded := added & preconditions.union(*(condition for condition, _ in action.add_effects)):
            candidate_indices = find_repeated_groups(added).intersection(
                group_index for fact in readded for group_index in group_indices.get(fact, ())
            )
            # An action that requires two facts of a group cannot be the first to violate it.
            unsound_indices |= candidate_indices - find_repeated_groups(preconditions)
    return [group for group_index, group in enumerate(groups) if group_index not in unsound_indices]


@contextmanager
def _patch_attribute(module: ModuleType, name: str, replacement: object) -> Iterator[None]:
    original = getattr(module, name)
    setattr(module, name, replacement)
    try:
        yield
    finally:
        setattr(module, name, original)
