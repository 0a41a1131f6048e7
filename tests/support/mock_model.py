"""A scripted model behind a real OpenAI-protocol server on loopback."""

import asyncio
import json
import select
import threading
from collections import defaultdict
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from groundplan.config.settings import Settings
from groundplan.language.example_index import ExampleIndex
from groundplan.runtime.resources import Resources
from groundplan.service import Service

HANG = object()
TOKENS_PER_CHOICE = 7


@dataclass
class HttpReply:
    code: int
    text: str = "no"
    headers: dict = field(default_factory=dict)


def build_choice(content, finish_reason="stop", **message):
    return {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}


class MockModel(ThreadingHTTPServer):
    """Each model name has a script of replies, whose last entry repeats.

    An entry is a text, a `build_choice` result, a list of those, an `HttpReply`, HANG, or a function from the
    request to one of these.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.scripts, self.requests = {}, defaultdict(list)
        self.get_replies = {}  # An `HttpReply` by path.
        self.client_disconnected = threading.Event()

    def set_script(self, *entries, model="mock"):
        self.scripts[model], self.requests[model] = list(entries), []

    def get_prompts(self, model="mock"):
        return [request["messages"][-1]["content"] for request in self.requests[model]]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests[request["model"]].append(request | {"key": self.headers["Authorization"]})
        script = self.server.scripts[request["model"]]
        entry = script.pop(0) if len(script) > 1 else script[0]
        entry = entry(request) if callable(entry) else entry
        if entry is HANG:
            if select.select([self.connection], [], [], 60)[0]:
                self.server.client_disconnected.set()
            return
        if not isinstance(entry, HttpReply):
            entries = entry if isinstance(entry, list) else [entry]
            choices = [build_choice(one) if isinstance(one, str) else one for one in entries]
            usage = {"prompt_tokens": 100, "completion_tokens": TOKENS_PER_CHOICE * len(choices)}
            entry = HttpReply(200, json.dumps({"choices": choices, "usage": usage}))
        self._send_reply(entry)

    def do_GET(self):
        self._send_reply(self.server.get_replies.get(self.path, HttpReply(200, "{}")))

    def _send_reply(self, entry):
        self.send_response(entry.code)
        for name, value in entry.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(entry.text.encode())

    def log_message(self, *arguments):
        """Suppress request logging."""


@contextmanager
def start_mock_model():
    with MockModel() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def write_mock_config(directory, mock, routes, remote=None, **extra_sections):
    """Write a config with `routes` and a remote model for each script of `mock`, and return its settings."""
    models = {name: {"url": mock.url, "model": name, **(remote or {})} for name in mock.scripts}
    (directory / "config.yaml").write_text(
        yaml.safe_dump({"version": 1, "models": models, "routes": routes, **extra_sections})
    )
    return Settings(config=directory / "config.yaml")


def call_service(settings, call, resources=None):
    """Return `await call(service)` for an in-process service with `settings`."""

    async def run_scenario():
        async with aclosing(Service(settings, resources or Resources(None, None, ExampleIndex()))) as service:
            return await call(service)

    return asyncio.run(run_scenario())
