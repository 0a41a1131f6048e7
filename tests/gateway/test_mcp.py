"""`/mcp` driven by the official client, and the HTTP routes of the tools, on one server with a key."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import httpx
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from groundplan.worlds.registry import WORLDS
from groundplan_benchmarks.harness.servers import serve_gateway

HEADERS = {"Authorization": "Bearer key-for-mcp-tests"}


@pytest.fixture(scope="module")
def server_url():
    with serve_gateway("--offline", variables={"GROUNDPLAN_API_KEYS": "key-for-mcp-tests"}) as url:
        yield url


def run_session(url, use_client, **options):
    async def connect():
        async with (
            httpx2.AsyncClient(headers=HEADERS, trust_env=False, timeout=60) as http_client,
            Client(streamable_http_client(f"{url}/mcp", http_client=http_client), **options) as client,
        ):
            return await use_client(client)

    return asyncio.run(connect())


@pytest.mark.parametrize("world", ["virtualhome", "behavior", "pddl"])
def test_tools_agree_with_each_other(server_url, world):
    task = WORLDS[world].load_demo_requests()["actions"]

    async def use_tools(client):
        async def call_tool(name, **fields):
            result = await client.call_tool(name, task | fields)
            assert not result.is_error, result.content
            assert json.loads(result.content[0].text) == result.structured_content
            return result.structured_content

        plan, listing = (await call_tool("create_plan"))["plan"], await call_tool("list_objects")
        assert any(entry["name"] in plan[0] for entry in listing["objects"])
        assert listing["facts"]
        assert (await call_tool("verify_plan", plan=plan))["verdict"]["status"] != "rejected"
        for index, step in enumerate(plan):
            actions = (await call_tool("list_applicable_actions", plan=plan[:index], limit=10_000))["actions"]
            assert step in actions
        verdict = (await call_tool("verify_plan", plan=[*plan[:-1], actions[-1]]))["verdict"]
        assert verdict.get("step") is None
        assert (await call_tool("list_objects", limit=1))["is_truncated"]

    run_session(server_url, use_tools)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_bad_arguments_give_a_tool_error(server_url, mode):
    task = WORLDS["virtualhome"].load_demo_requests()["actions"]

    async def use_tools(client):
        names = [tool.name for tool in (await client.list_tools()).tools]
        return names, await client.call_tool("verify_plan", task | {"plan": ["WALK(unicorn)"]})

    names, result = run_session(server_url, use_tools, mode=mode)
    assert names == ["create_plan", "verify_plan", "list_objects", "list_applicable_actions"]
    assert result.is_error
    assert result.structured_content["field"] == "plan[0]"


def test_request_without_key_is_refused(server_url):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    assert httpx.post(f"{server_url}/mcp", json=message, trust_env=False).status_code == 401


def test_large_batch_of_rewards_is_scored_in_worker_processes(server_url):
    task = WORLDS["virtualhome"].load_demo_requests()["actions"]
    plans = [[f"WALK(unicorn_{index})"] for index in range(9998)] + ["\ud83d", "," * 600_000]
    content = json.dumps(task | {"plans": plans})
    response = httpx.post(
        f"{server_url}/v1/rewards", content=content, headers=HEADERS, trust_env=False, timeout=90
    )
    error_types = [result["error_type"] for result in response.json()["results"]]
    assert error_types == ["hallucination"] * 9998 + ["parse_error"] * 2


def test_example_agent_runs_on_stdio():
    example = Path(__file__).parents[2] / "examples" / "mcp_agent.py"
    output = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True).stdout
    assert "Own plan: rejected" in output
    assert "Correct plan: WALK(food_apple" in output


def test_gateway_starts_without_importing_the_sdk():
    code = "import sys, groundplan_gateway.app, groundplan_cli.main; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
