"""A mock model server that responds immediately from a table of prompts. It runs in its own process."""

import argparse
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec
import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from groundplan.runtime.loopback import LOOPBACK
from groundplan_benchmarks.harness.servers import ServerProcess, run_server_process

_DEFAULT_COMPLETION = '{"plan": ["STANDUP()"]}'  # The world model rejects it.


@contextmanager
def run_instant_model(answers: Mapping[str, str]) -> Iterator[ServerProcess]:
    """Start an OpenAI-compatible server that maps each prompt in `answers` to its completion, and
    yield it. The key `""`, if present, holds the completion for all other prompts.
    """
    with NamedTemporaryFile("w") as table:
        json.dump(answers, table)
        table.flush()
        with run_server_process([sys.executable, "-m", __name__, table.name], "/v1/models") as child:
            yield child


def _encode_completion(text: str, prompt_tokens: int = 2000) -> bytes:
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 50, "total_tokens": prompt_tokens + 50}
    common_fields = {"id": "chatcmpl-0", "object": "chat.completion", "created": 0, "model": "instant"}
    return msgspec.json.encode(common_fields | {"choices": [choice], "usage": usage})


def _create_app(answers: Mapping[str, str]) -> ASGIApp:
    replies, default_reply = (
        {prompt: _encode_completion(text) for prompt, text in answers.items() if prompt},
        _encode_completion(answers.get("", _DEFAULT_COMPLETION), 0),
    )

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        body, message = b"", {"more_body": True, "body": b""}
        while message.get("more_body"):
            message = dict(await receive())
            body += message.get("body", b"")  # type: ignore[operator]
        prompt = msgspec.json.decode(body)["messages"][0]["content"] if body else ""
        reply = replies.get(prompt, default_reply) if isinstance(prompt, str) else default_reply
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    return handle_request


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("answers", type=Path)
    parser.add_argument("--port", type=int)
    arguments = parser.parse_args()
    table = json.loads(arguments.answers.read_text())
    uvicorn.run(
        _create_app(table),
        host=LOOPBACK,
        port=arguments.port,
        lifespan="off",
        log_level="error",
        timeout_keep_alive=600,
    )
