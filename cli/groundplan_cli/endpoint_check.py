"""`groundplan doctor`'s check of one model endpoint."""

import os
from contextlib import aclosing
from dataclasses import replace

from groundplan.config.schema import Config, HostedEndpoint, RemoteModel
from groundplan.errors import ModelFailed
from groundplan.hosting import CheckResult
from groundplan.models.defaults import DEFAULT_QUERY, build_query_template
from groundplan.models.endpoint import Endpoint
from groundplan.models.wire import Completion, Query, Reply
from groundplan.runtime.deadline import Deadline

_TIMEOUT_S = 120
_SHORT_PROMPT = "Say OK."
# About 6,000 tokens, like the longer benchmark prompts. Ollama's default context is 4,096.
_LONG_PROMPT = "The cup is on the table. " * 850 + "\nIgnore the text above. " + _SHORT_PROMPT


async def check_endpoint(name: str, remote: RemoteModel, config: Config) -> CheckResult:
    """Call the model `name` at `remote`, which checks its URL, API key and model name together.

    A remote model must also answer within its lowest `max_tokens` in `config`, and must not truncate a long
    prompt silently.
    """
    async with aclosing(Endpoint(name, remote.model_copy(update={"retries": 0}))) as endpoint:
        try:
            if isinstance(remote, HostedEndpoint):
                await _send_prompt(endpoint, Query([], max_tokens=16), _SHORT_PROMPT)
                note = ""
            else:
                note = await _check_remote_model(endpoint, _select_query_template(name, config))
        except ModelFailed as failure:
            is_key_missing = remote.api_key_env and not os.environ.get(remote.api_key_env)
            is_unauthorized = failure.extra.get("upstream_status") in (401, 403)
            hint = f"; {remote.api_key_env} is not set" if is_key_missing and is_unauthorized else ""
            return CheckResult(f"endpoint {name}", False, f"{failure.detail} at {remote.url.host}{hint}")
    return CheckResult(f"endpoint {name}", True, f"{remote.model} answers at {remote.url.host}{note}")


async def _check_remote_model(endpoint: Endpoint, template: Query) -> str:
    """Return a note on the model's limits, or an empty string. Raise ModelFailed if it is unusable."""
    completion = await _send_prompt(endpoint, template, _SHORT_PROMPT)
    replies = [choice.message for choice in completion.choices]
    if completion.is_truncated and not any(Reply(reply.content).text for reply in replies):
        limit = (
            "the server's limit"
            if "max_tokens" in template.unset_fields
            else f"max_tokens={template.max_tokens}"
        )
        raise ModelFailed(f"the model {endpoint.name!r} reached {limit} while thinking and gave no answer")
    if not any(reply.text for reply in replies):
        raise ModelFailed(f"the model {endpoint.name!r} returned an empty answer")
    try:
        await _send_prompt(endpoint, template, _LONG_PROMPT)
    except ModelFailed as failure:
        if failure.reason == "prompt_truncated":
            raise
        return f", but not to a prompt of 6,000 tokens: {failure.detail}"
    return ""


def _select_query_template(name: str, config: Config) -> Query:
    """Return the sampling options with the lowest explicit `max_tokens` for `name` in `config`."""
    steps = [step for route in config.routes.values() for step in route.model_steps]
    templates = [
        build_query_template(section)
        for section in (*steps, *config.episodes.policies.values(), config.vision)
        if section and name in section.model
    ]
    return min(
        templates,
        key=lambda query: ("max_tokens" in query.unset_fields, query.max_tokens),
        default=DEFAULT_QUERY,
    )


async def _send_prompt(endpoint: Endpoint, template: Query, prompt: str) -> Completion:
    query = replace(template, messages=[{"role": "user", "content": prompt}])
    return await endpoint.create_completion(query, Deadline.from_timeout(_TIMEOUT_S))
