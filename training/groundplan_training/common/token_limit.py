"""Raises a teacher's default `max_tokens` when its thinking exhausts it."""

from dataclasses import replace

from groundplan.errors import ModelFailed
from groundplan.models.defaults import REASONING_MAX_TOKENS
from groundplan.models.wire import Completion, Query
from groundplan.runtime.deadline import Deadline
from groundplan_training.common.call_cache import CachedModel


class GrowingLimitModel:
    """Calls `model` with an explicit `max_tokens`, because the budget reserves each call's maximum cost.

    If `may_grow`, a truncated completion is requested again with `REASONING_MAX_TOKENS`. After that has
    succeeded once, uncached queries start with the larger limit.
    """

    def __init__(self, model: CachedModel, *, may_grow: bool) -> None:
        self.name = model.name
        self._model, self._may_grow = model, may_grow
        self._has_grown = False

    @property
    def spent_dollars(self) -> float:
        """The cost of all calls so far, including those of earlier runs."""
        return self._model.spent_dollars

    async def create_completion(self, query: Query, deadline: Deadline) -> Completion:
        """Return the completion of `query` before `deadline`."""
        query = replace(query, unset_fields=query.unset_fields - {"max_tokens"})
        if not self._may_grow:
            return await self._model.create_completion(query, deadline)
        larger_query = replace(query, max_tokens=REASONING_MAX_TOKENS)
        if self._model.is_cached(larger_query) or (self._has_grown and not self._model.is_cached(query)):
            return await self._model.create_completion(larger_query, deadline)
        completion = await self._model.create_completion(query, deadline)
        if completion.is_truncated:
            try:
                completion = await self._model.create_completion(larger_query, deadline)
            except ModelFailed as failure:
                if failure.reason != "refused":  # A refusal means that the model's own limit is lower.
                    raise
            self._has_grown |= not completion.is_truncated
        return completion
