"""Client for one model at an OpenAI-compatible endpoint, with timeouts, retries and a circuit breaker."""

import asyncio
import logging
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import msgspec

from groundplan.config.schema import HostedEndpoint, RemoteModel
from groundplan.errors import ModelFailed
from groundplan.models.circuit_breaker import CircuitBreaker
from groundplan.models.defaults import REASONING_MAX_TOKENS
from groundplan.models.failure_log import FailureLog
from groundplan.models.likelihoods import ContinuationScorer, ScoreResponse
from groundplan.models.prompt_truncation import is_context_boundary, is_count_too_low, pad_messages
from groundplan.models.wire import MAX_RESPONSE_BYTES, Completion, Message, Query, RawResponse
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.trace import Entry

T = TypeVar("T")

_MAX_RETRY_DELAY_S = 10.0
# A shorter timeout reflects the caller's deadline, so it does not count as an endpoint failure.
_MIN_FAILURE_TIMEOUT_S = 1.0
# Endpoints accept different fields. These are not essential, so a rejected one is omitted.
_OPTIONAL_FIELDS = ("response_format", "structured_outputs", "n", "temperature", "top_p", "max_tokens")
_TOKEN_LIMIT_FIELD = re.compile(r"max_(completion_)?tokens")
_CONTEXT_ERROR = re.compile(r"exceed_context_size_error|context_length_exceeded")  # llama.cpp, OpenAI
_PROBE_MAX_TOKENS = 16
_PROBE_TIMEOUT_S = 2
_SERVER_DOWN_STATUSES = (500, 502, 503, 504)
_log = logging.getLogger(__name__)


class _TokenLimitError(ModelFailed):
    """The endpoint rejected a request because its token limit is missing or invalid."""


class _HostedHealth(msgspec.Struct):
    replicas: dict[str, int]


class Endpoint:
    """Calls the model that `remote` configures. `name` identifies it in errors, logs and traces."""

    def __init__(self, name: str, remote: RemoteModel) -> None:
        # Imported lazily: aiohttp is slow to load.
        from groundplan.models.connections import EndpointConnectionPool

        self.name = name
        self._remote = remote
        self._connections = EndpointConnectionPool(remote)
        self._breaker = CircuitBreaker()
        self._rejected_fields: frozenset[str] = frozenset()
        self._needs_explicit_limit = False
        self._failure_log = FailureLog()

    async def create_completion(self, query: Query, deadline: Deadline) -> Completion:
        """Return the chat completion for `query` before `deadline`.

        Raises:
            ModelFailed: The call failed. Clients see this error, so addresses and response bodies go only to
                the log.
        """
        is_hosted = isinstance(self._remote, HostedEndpoint)
        request = self._request_completion if is_hosted else self._request_remote_completion
        completion = await self._call_with_breaker(
            lambda call_deadline: self._call_with_retries(lambda: request(query), call_deadline), deadline
        )
        prompt_tokens = completion.prompt_tokens
        if not is_hosted and await self._is_prompt_truncated(query, prompt_tokens, deadline):
            raise self._create_error(
                "prompt_truncated",
                f"read a truncated prompt (usage.prompt_tokens={prompt_tokens}); "
                "raise the server's context length (Ollama: OLLAMA_CONTEXT_LENGTH)",
            )
        return completion

    async def is_available(self) -> bool:
        """Return whether the model's server responds and calls are not suspended. No tokens are generated.

        A hosted model must also have a running replica.
        """
        deployment = self._remote.deployment if isinstance(self._remote, HostedEndpoint) else None
        try:
            async with asyncio.timeout(_PROBE_TIMEOUT_S):
                response = await self._connections.get("../health" if deployment else "models")
        except (ConnectionError, TimeoutError):
            return False
        is_running = response.status not in _SERVER_DOWN_STATUSES
        if deployment:
            try:
                replica_counts = msgspec.json.decode(response.content, type=_HostedHealth).replicas
                is_running = replica_counts.get(deployment, 0) > 0
            except (msgspec.DecodeError, UnicodeDecodeError):
                # Ray Serve has no routes while the application is not deployed.
                is_running = is_running and response.status != 404
        return is_running and not self._breaker.is_open

    async def score_continuations(
        self,
        messages: list[Message],
        continuations: Sequence[str],
        deadline: Deadline,
        entry: Entry | None = None,
    ) -> list[float]:
        """Return the log-probability of each of `continuations`, including its end token, as the answer to
        `messages`. Token usage is added to `entry`.
        """

        def score_with_retries(call_deadline: Deadline) -> Awaitable[list[float]]:
            scorer = ContinuationScorer(
                self.name,
                lambda body: self._call_with_retries(
                    lambda: self._request_scores(body, entry), call_deadline
                ),
            )
            return scorer.score_continuations(messages, continuations)

        return await self._call_with_breaker(score_with_retries, deadline) if continuations else []

    async def aclose(self) -> None:
        """Close the endpoint's connections."""
        await self._connections.aclose()

    async def _is_prompt_truncated(self, query: Query, prompt_tokens: int, deadline: Deadline) -> bool:
        if is_count_too_low(query.messages, prompt_tokens):
            return True
        if not is_context_boundary(prompt_tokens):
            return False
        # A complete prompt can have this length too. A second, short call tells the two apart.
        probe = replace(query, messages=pad_messages(query.messages), max_tokens=_PROBE_MAX_TOKENS, count=1)
        try:
            async with asyncio.timeout(deadline.remaining_s):
                completion = await self._request_completion(probe, frozenset({"temperature"}))
        except (ModelFailed, TimeoutError):
            return False
        return completion.prompt_tokens <= prompt_tokens

    async def _call_with_breaker(self, call: Callable[[Deadline], Awaitable[T]], deadline: Deadline) -> T:
        if not self._breaker.try_admit_call():
            raise self._create_error("circuit_open", "is suspended after repeated failures or a Retry-After")
        timeout_s = min(deadline.remaining_s, self._remote.call_timeout_s)
        try:
            async with asyncio.timeout(timeout_s):
                result = await call(Deadline.from_timeout(timeout_s))
        except TimeoutError:
            if timeout_s >= min(_MIN_FAILURE_TIMEOUT_S, self._remote.timeout_s):
                self._breaker.record_failure()
            raise self._create_error(
                "timed_out", f"did not answer within {max(timeout_s, 0):.1f} s"
            ) from None
        except ModelFailed as failure:
            if failure.reason != "refused":
                self._breaker.record_failure()
            raise
        self._breaker.record_success()
        return result

    async def _call_with_retries(self, call: Callable[[], Awaitable[T]], deadline: Deadline) -> T:
        attempt = 0
        while True:
            try:
                return await call()
            except ModelFailed as failure:
                retry_after_s = failure.extra.get("retry_after", 0)
                self._breaker.suspend_calls(retry_after_s)
                delay_s = retry_after_s or 0.1 * 2**attempt * random.uniform(0.5, 1.5)
                is_final = failure.reason == "refused" or attempt == self._remote.retries
                if is_final or delay_s > min(deadline.remaining_s / 2, _MAX_RETRY_DELAY_S):
                    raise
            await asyncio.sleep(delay_s)
            attempt += 1

    async def _request_remote_completion(self, query: Query) -> Completion:
        """Leave the unset fields of `query` to the server, unless it requires a limit or its own is low.

        A large limit is not sent at first: servers reject one above the model's context or rate limit.
        """
        if "max_tokens" not in query.unset_fields:
            return await self._request_completion(query, query.unset_fields)
        if self._needs_explicit_limit:
            with suppress(_TokenLimitError):
                return await self._request_with_explicit_limit(query)
        try:
            completion = await self._request_completion(query, query.unset_fields)
        except _TokenLimitError:
            completion = await self._request_with_explicit_limit(query)
            self._needs_explicit_limit = True
        if _has_reached_server_limit(completion) and not self._needs_explicit_limit:
            with suppress(ModelFailed):
                completion = await self._request_with_explicit_limit(query)
                self._needs_explicit_limit = True
        return completion

    async def _request_with_explicit_limit(self, query: Query) -> Completion:
        limited_query = replace(query, max_tokens=REASONING_MAX_TOKENS)
        return await self._request_completion(limited_query, query.unset_fields - {"max_tokens"})

    async def _request_completion(
        self, query: Query, unset_fields: frozenset[str] = frozenset()
    ) -> Completion:
        omitted_fields = confirmed_fields = self._rejected_fields
        while True:
            body = {"model": self._remote.model} | query.to_request_body(self._remote.grammar)
            if "max_tokens" in omitted_fields and "max_tokens" not in unset_fields:
                body["max_completion_tokens"] = query.max_tokens
            for name in unset_fields | omitted_fields:
                body.pop(name, None)
            response = await self._post_json(body | self._remote.options)
            if response.status not in (400, 422):
                break
            sent = [name for name in _OPTIONAL_FIELDS if name in body]
            error_text = response.content.decode(errors="replace")
            named_fields = [name for name in sent if re.search(rf"(?<![\w\\]){name}\b", error_text)]
            if not named_fields and _TOKEN_LIMIT_FIELD.search(error_text):
                break
            if not (dropped := named_fields or [name for name in sent if name in _OPTIONAL_FIELDS[:3]]):
                break
            omitted_fields, confirmed_fields = (
                omitted_fields.union(dropped),
                confirmed_fields.union(named_fields),
            )
        completion = self._decode_response(response, Completion)
        # A 400 can have other causes, so remember only fields that the error named, and only after a success.
        if confirmed_fields != self._rejected_fields:
            _log.warning(
                "%s rejects %s; later requests omit them", self.name, ", ".join(sorted(confirmed_fields))
            )
            self._rejected_fields = confirmed_fields
        return completion

    async def _request_scores(self, body: dict[str, Any], entry: Entry | None) -> ScoreResponse:
        response = await self._post_json(self._remote.options | {"model": self._remote.model} | body)
        scores = self._decode_response(response, ScoreResponse, "answered a request for likelihoods")
        if entry and scores.usage:
            entry.prompt_tokens += max(0, scores.usage.prompt_tokens or 0)
        return scores

    def _decode_response(
        self, response: RawResponse, response_type: type[T], message_prefix: str = "answered"
    ) -> T:
        status, headers, content = response
        if status != 200:
            response_text = self._connections.redact_api_key(content.decode(errors="replace"))
            self._failure_log.log_warning(status, f"{self.name} answered {status}: {response_text[:300]!r}")
            reason = (
                "rate_limited" if status == 429 else "down" if status >= 500 or status == 408 else "refused"
            )
            is_limit_error = status in (400, 422) and _TOKEN_LIMIT_FIELD.search(response_text)
            cause = (
                ": the request exceeds its context length (llama.cpp: --ctx-size)"
                if _CONTEXT_ERROR.search(response_text)
                else ""
            )
            raise (_TokenLimitError if is_limit_error else ModelFailed)(
                f"the model {self.name!r} {message_prefix} with status {status}{cause}",
                reason=reason,
                upstream_status=status,
                retry_after=_parse_retry_after(headers),
            )
        try:
            return msgspec.json.decode(content, type=response_type, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise self._create_error("down", "answered with something other than a chat completion") from None

    async def _post_json(self, body: dict[str, Any]) -> RawResponse:
        try:
            response = await self._connections.post(msgspec.json.encode(body))
        except ConnectionError as error:
            self._failure_log.log_warning("unreachable", f"{self.name} cannot be reached: {error}")
            raise self._create_error("down", "cannot be reached") from None
        if len(response.content) > MAX_RESPONSE_BYTES:
            raise self._create_error("refused", f"answered with more than {MAX_RESPONSE_BYTES} bytes")
        return response

    def _create_error(self, reason: str, description: str, **extra: Any) -> ModelFailed:
        return ModelFailed(f"the model {self.name!r} {description}", reason=reason, **extra)


def _has_reached_server_limit(completion: Completion) -> bool:
    """Return whether `completion` ended at a round, low token count: a server's default, not its context."""
    if not (completion.is_truncated and completion.usage):
        return False
    count = (completion.usage.completion_tokens or 0) // len(completion.choices)
    return 0 < count < REASONING_MAX_TOKENS and (count % 256 == 0 or count % 1000 == 0)


def _parse_retry_after(headers: Mapping[str, str]) -> float:
    """Return the delay in seconds from the `Retry-After` value in `headers`, a number or a date; 0 if it is
    absent or invalid.
    """
    value = headers.get("retry-after", "")
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
        return float(value)
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return 0.0
