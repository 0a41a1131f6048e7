"""Disk cache and budget enforcement for model calls, so that no call is made or billed twice."""

import asyncio
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import msgspec

from groundplan.errors import ModelFailed
from groundplan.io.disk_cache import compute_digest
from groundplan.models.chain import Model
from groundplan.models.wire import Completion, Query
from groundplan.runtime.deadline import Deadline
from groundplan_training.common.journal import Journal

_MAX_TOKENS_PER_IMAGE = 8192


class TokenPricing(NamedTuple):
    """Input and output prices in dollars per million tokens, and the total budget in dollars."""

    input_price: float = 0
    output_price: float = 0
    budget: float = 0

    def compute_cost(self, input_tokens: int, output_tokens: int) -> float:
        """Return the cost in dollars of `input_tokens` and `output_tokens`."""
        return (input_tokens * self.input_price + output_tokens * self.output_price) / 1e6


_FREE_OF_CHARGE = TokenPricing()


class BudgetExceededError(Exception):
    """The next call could exceed the budget.

    It is not a `GroundplanError`, which a strategy would treat as a model failure and fall back from.
    """


class CallRecord(msgspec.Struct):
    """Journal entry with the cost of a call and, if the call succeeded, its completion."""

    dollars: float
    completion: Completion | None = None


class CachedModel:
    """Wraps `model`, caches its completions in the journal at `path`, and enforces the budget of
    `pricing`.
    """

    def __init__(
        self, model: Model, identity: object, path: Path, pricing: TokenPricing = _FREE_OF_CHARGE
    ) -> None:
        """A cached completion is reused if both the query and `identity` match."""
        self.name = model.name
        self._model = model
        self._identity = identity
        self._pricing = pricing
        self._journal = Journal(path, CallRecord)
        self.spent_dollars = sum(call.dollars for call in self._journal.entries.values())
        self._in_flight_count = 0
        self._call_finished = asyncio.Condition()
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def create_completion(self, query: Query, deadline: Deadline) -> Completion:
        """Return the cached completion of `query`, or call the model within `deadline` and cache the result.

        Raises:
            BudgetExceededError: The maximum cost of the call exceeds the remaining budget.
        """
        key = self._compute_key(query)
        async with self._locks[key]:
            cached = self._journal.entries.get(key)
            return (
                cached.completion
                if cached and cached.completion
                else await self._call_model(key, query, deadline)
            )

    def is_cached(self, query: Query) -> bool:
        """Return whether the journal has a completion for `query`."""
        return self._compute_key(query) in self._journal.entries

    def _compute_key(self, query: Query) -> str:
        return compute_digest([self._identity, _select_key_fields(query)])

    async def _call_model(self, key: str, query: Query, deadline: Deadline) -> Completion:
        """Reserve the maximum cost before calling, so that the budget holds for concurrent calls and across a
        crash.
        """
        max_cost = self._pricing.compute_cost(
            _estimate_max_prompt_tokens(query), query.max_tokens * query.count
        )
        async with self._call_finished:
            await self._call_finished.wait_for(
                lambda: self._is_within_budget(max_cost) or not self._in_flight_count
            )
            if not self._is_within_budget(max_cost):
                raise BudgetExceededError
            self._in_flight_count += 1
            self._record_call(reservation_key := f"{key}/{len(self._journal.entries)}", CallRecord(max_cost))
        try:
            completion = await self._model.create_completion(query, deadline)
            usage = completion.usage
            is_metered = usage and usage.prompt_tokens is not None and usage.completion_tokens is not None
            tokens = (usage.prompt_tokens or 0, usage.completion_tokens or 0) if usage else (0, 0)
            self._record_call(
                key, CallRecord(self._pricing.compute_cost(*tokens) if is_metered else max_cost, completion)
            )
            self._record_call(reservation_key, CallRecord(0))
            return completion
        except ModelFailed as failure:
            if failure.reason not in ("timed_out", "prompt_truncated"):  # These may still be billed.
                self._record_call(reservation_key, CallRecord(0))
            raise
        finally:
            self._in_flight_count -= 1
            async with self._call_finished:
                self._call_finished.notify_all()

    def _is_within_budget(self, dollars: float) -> bool:
        return not dollars or self.spent_dollars + dollars <= self._pricing.budget

    def _record_call(self, key: str, call: CallRecord) -> None:
        previous = self._journal.entries.get(key, CallRecord(0))
        self.spent_dollars += call.dollars - previous.dollars
        if call != previous:
            self._journal.add(key, call)


def _select_key_fields(query: Query) -> dict[str, object]:
    """Return the fields of `query` that cache keys cover. Changing them would bill stored calls again."""
    return {name: value for name, value in vars(query).items() if name != "unset_fields"}


def _estimate_max_prompt_tokens(query: Query) -> int:
    """Return an upper bound: one token per byte of text, plus a constant per image, which is billed by pixels
    and not by file size.
    """
    parts = (
        part
        for message in query.messages
        if isinstance(message.get("content"), list)
        for part in message["content"]
    )
    urls = [part["image_url"]["url"] for part in parts if "image_url" in part]
    return len(msgspec.json.encode(_select_key_fields(query))) + sum(
        _MAX_TOKENS_PER_IMAGE - len(url) for url in urls
    )
