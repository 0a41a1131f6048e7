"""A fallback chain of models. Each model is called only if the previous one returns nothing usable."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar, runtime_checkable

from groundplan.errors import ModelFailed
from groundplan.models.wire import Completion, Message, Query, Reply
from groundplan.runtime.concurrency import gather_outcomes, yield_to_event_loop
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.offloading import record_input_size
from groundplan.runtime.trace import Entry

T = TypeVar("T")


class Model(Protocol):
    """A remote endpoint or an in-process model."""

    name: str

    async def create_completion(self, query: Query, deadline: Deadline) -> Completion:
        """Return the chat completion for `query` before `deadline`."""


@runtime_checkable
class Scorer(Protocol):
    """A model that can score given continuations."""

    async def score_continuations(
        self, messages: list[Message], continuations: Sequence[str], deadline: Deadline, entry: Entry
    ) -> list[float]:
        """Return the log-probability of each of `continuations` after `messages`, and add the token usage to
        `entry`.
        """


class ModelChain:
    """Calls `endpoints` in order until one succeeds, dividing the remaining time among them."""

    def __init__(self, endpoints: Sequence[Model]) -> None:
        self._endpoints = endpoints

    async def generate_replies(self, query: Query, module: str, context: Context) -> list[Reply]:
        """Return 1 to `query.count` replies that are neither empty nor truncated, tracing the calls under
        `module`. Raise ModelFailed if all models fail.
        """
        return await self._call_with_fallback(
            lambda endpoint, call_context: _request_replies(endpoint, query, module, call_context), context
        )

    async def score_continuations(
        self, messages: list[Message], continuations: Sequence[str], module: str, context: Context
    ) -> list[float]:
        """Return the log-probability of each of `continuations` as the complete answer to `messages`.

        All scores come from one model.
        """

        async def score_with_model(endpoint: Model, call_context: Context) -> list[float]:
            with call_context.record_stage(module, "model") as entry:
                entry.model = endpoint.name
                if not isinstance(endpoint, Scorer):
                    raise ModelFailed(
                        f"the model {endpoint.name!r} cannot give likelihoods", reason="refused"
                    )
                return await endpoint.score_continuations(
                    messages, continuations, call_context.deadline, entry
                )

        return await self._call_with_fallback(score_with_model, context)

    async def _call_with_fallback(
        self, call: Callable[[Model, Context], Awaitable[T]], context: Context
    ) -> T:
        for index, endpoint in enumerate(self._endpoints[:-1]):
            try:
                return await call(endpoint, context.allocate_time(1 / (len(self._endpoints) - index)))
            except ModelFailed:
                continue
        return await call(self._endpoints[-1], context)


async def _request_replies(endpoint: Model, query: Query, module: str, context: Context) -> list[Reply]:
    await yield_to_event_loop()
    with context.record_stage(module, "model") as entry:
        entry.model = endpoint.name
        completions = [await endpoint.create_completion(query, context.deadline)]
        # Some endpoints ignore `n`, so request the missing choices separately.
        if completions[0].choices and (missing_count := query.count - len(completions[0].choices)) > 0:
            singles, failures = await gather_outcomes(
                endpoint.create_completion(replace(query, count=1), context.deadline)
                for _ in range(missing_count)
            )
            completions += singles
            entry.outcome = failures[0].reason if failures else entry.outcome
        usages = [completion.usage for completion in completions if completion.usage]
        entry.prompt_tokens = sum(max(0, usage.prompt_tokens or 0) for usage in usages)
        entry.completion_tokens = sum(max(0, usage.completion_tokens or 0) for usage in usages)

        choices = [choice for completion in completions for choice in completion.choices][: query.count]
        complete_replies = [
            choice.message for choice in choices if choice.finish_reason not in ("length", "content_filter")
        ]
        usable = [reply for reply in complete_replies if reply.text or (reply.tool_calls and query.tools)]
        if len(usable) < len(choices) or not choices:
            entry.outcome = "cut_off" if len(complete_replies) < len(choices) else "empty"
        if not usable:
            description = (
                f"returned a truncated answer after {entry.completion_tokens} tokens, including thinking; "
                "raise max_tokens or the server's context length"
                if entry.outcome == "cut_off"
                else "returned an empty answer"
            )
            raise ModelFailed(f"the model {endpoint.name!r} {description}", reason=entry.outcome)
    record_input_size(sum(len(reply.text) for reply in usable))
    await yield_to_event_loop()
    return usable
