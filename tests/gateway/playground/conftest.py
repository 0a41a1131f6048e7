"""Fixtures for real Chromium on real servers.

Every page is monitored for external requests, errors and policy violations.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from groundplan.config.settings import Settings
from groundplan_gateway.app import create_app
from support.mock_model import start_mock_model, write_mock_config

_CHROMIUM_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)
_EXPECTED_NETWORK_ERROR = re.compile(r"responded with a status of (4|503)|ERR_INTERNET_DISCONNECTED")
_REACT_POLICY = {"kind": "react", "model": "mock"}
_DROP_FILES_SCRIPT = """files => {
    const dataTransfer = new DataTransfer();
    for (const [name, text] of files) dataTransfer.items.add(new File([text], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""
expect.set_options(timeout=30_000)


@contextmanager
def _run_server(settings):
    server = uvicorn.Server(uvicorn.Config(create_app(settings), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def site_url(wheel, encoder, bddl):
    with _run_server(Settings()) as url:
        yield url


@pytest.fixture(scope="module")
def authenticated_site(wheel, encoder, tmp_path_factory):
    """The URL, API key and mock model server of a gateway that requires authentication."""
    key = "s3cret-ключ"
    routes = {
        "virtualhome/goals": [{"model": "reader", "vote": {"samples": 3}}, "interpreter"],
        "virtualhome/actions": [{"model": "mock", "refine": {"rounds": 2, "evaluator": "critic"}}, "planner"],
        "pddl/goals": [{"model": "translator"}],
        "robot/trajectories": [{"model": "mock"}],
    }
    with start_mock_model() as mock:
        for name in ("reader", "mock", "critic", "translator", "eyes"):
            mock.set_script("", model=name)
        extra_config = {"vision": {"model": "eyes"}, "episodes": {"policies": {"thinker": _REACT_POLICY}}}
        config = write_mock_config(
            tmp_path_factory.mktemp("guarded"), mock, routes, {"retries": 0}, **extra_config
        ).config
        with _run_server(Settings(config=config, api_keys=[key])) as url:
            yield url, key, mock


@pytest.fixture(scope="module")
def browser():
    """Module-scoped, because Playwright runs an event loop in this thread, which must end before other
    directories' tests.
    """
    if not (chromium := shutil.which("chromium")):
        pytest.fail("chromium is not installed; scripts/test installs it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_CHROMIUM_FLAGS)


class PlaygroundPage:
    """Page object with common playground actions. Other attributes are delegated to Playwright's `page`."""

    def __init__(self, page):
        self.page = page

    def __getattr__(self, name):
        return getattr(self.page, name)

    @contextmanager
    def wait_for_result(self):
        """On leaving the block, wait until the page shows the result of the block's action."""
        self.evaluate("document.querySelector('main').removeAttribute('aria-busy')")
        yield
        self.wait_until_idle()

    def wait_until_idle(self):
        expect(self.locator("main")).to_have_attribute("aria-busy", "false")

    def open_file(self, content, name="file.json"):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        file = {"name": name, "mimeType": "", "buffer": text.encode() if isinstance(text, str) else text}
        with self.wait_for_result():
            self.set_input_files("#file", file)

    def drop_files(self, files):
        with self.wait_for_result():
            self.evaluate(_DROP_FILES_SCRIPT, list(files.items()))

    def submit_form(self):
        with self.wait_for_result():
            self.click("#run")

    def select_segment(self, label):
        self.locator(".segments label:visible", has_text=label).click()

    def get_steps(self):
        return self.locator("#steps textarea").evaluate_all("fields => fields.map(field => field.value)")

    def get_step_input(self, number):
        return self.get_by_label(f"Step {number}", exact=True)

    def edit_step(self, number, text):
        self.get_step_input(number).fill(text)
        self.keyboard.press("Enter")
        expect(self.locator("#plan")).not_to_have_attribute("aria-busy", "true")

    def get_texts(self, selector):
        return self.locator(selector).all_inner_texts()

    def get_prompt_identifiers(self):
        return [label.partition(" · ")[0] for label in self.get_texts("#prompts option")]

    def open_tab(self, name):
        with self.wait_for_result():
            self.click(f"#tab-{name}")

    def reload_page(self):
        self.reload()
        self.wait_until_idle()

    def get_verdict(self):
        return self.get_attribute("#verdict", "data-tone") if self.inner_text("#verdict") else None

    def copy_snippet(self, language):
        self.select_segment(language)
        self.click("#copy")
        expect(self.locator("#copy")).to_have_text("Copied")
        return self.evaluate("navigator.clipboard.readText()")


@pytest.fixture
def page_factory(browser):
    contexts, errors = [], []

    def record_console_error(message):
        if message.type == "error" and not _EXPECTED_NETWORK_ERROR.search(message.text):
            errors.append(message.text)

    def open_page(url, path="/", **options):
        defaults = {"viewport": {"width": 1400, "height": 860}, "reduced_motion": "reduce"}
        context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], **defaults | options)
        contexts.append(context)
        context.on(
            "request", lambda sent: sent.url.startswith((f"{url}/", "data:")) or errors.append(sent.url)
        )
        page = context.new_page()
        page.on("console", record_console_error)
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.goto(url + path)
        playground_page = PlaygroundPage(page)
        if path == "/":
            playground_page.wait_until_idle()
        return playground_page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def page(page_factory, site_url):
    return page_factory(site_url)


@pytest.fixture
def authenticated_page_factory(page_factory, authenticated_site):
    """A function that opens the authenticated site and enters its API key."""

    def open_authenticated_page(path="/", **options):
        page = page_factory(authenticated_site[0], path, **options)
        page.fill("#key", authenticated_site[1])
        with page.wait_for_result():
            page.keyboard.press("Enter")
        return page

    return open_authenticated_page


@pytest.fixture
def snippet_runner(tmp_path):
    """A function that copies the page's request snippet, runs it, and returns the JSON that it prints."""

    def run_snippet(page, language, key=""):
        program = ["bash"] if language == "curl" else [sys.executable, "-"]
        code = page.copy_snippet(language)
        assert code.isascii()
        variables = os.environ | {"GROUNDPLAN_API_KEY": key, "no_proxy": "*"}
        result = subprocess.run(
            program, input=code, text=True, capture_output=True, env=variables, cwd=tmp_path
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return json.loads(result.stdout)

    return run_snippet
