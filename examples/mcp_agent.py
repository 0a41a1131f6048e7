"""An agent that explores a scene through the MCP tools, checks its own plan, and asks for a correct one.

It starts `groundplan mcp` on stdio. To use a running server, pass its URL: http://127.0.0.1:8000/mcp
"""

import asyncio
import sys
from typing import Any

from mcp import Client, StdioServerParameters

from groundplan.worlds.virtualhome.demo import demo_scene


async def run_agent(server: str | StdioServerParameters) -> None:
    async with Client(server) as client:

        async def call_tool(name: str, **arguments: Any) -> Any:
            result = await client.call_tool(name, arguments)
            if result.is_error:
                sys.exit(f"{name}: {result.structured_content}")
            return result.structured_content

        # Later calls send the scene's id instead of the scene.
        listing = await call_tool("list_objects", scene=demo_scene(), query="apple")
        scene, apple = {"scene_id": listing["scene_id"]}, listing["objects"][0]["name"]
        print("Facts:", *listing["facts"])

        plan = [f"WALK({apple})"]
        options = await call_tool("list_applicable_actions", **scene, plan=plan, query=f"GRAB({apple}")
        plan += [options["actions"][0], f"PUTIN({apple}, freezer)"]

        goals = [f"INSIDE({apple}, freezer)"]
        verdict = (await call_tool("verify_plan", **scene, goals=goals, plan=plan))["verdict"]
        print(f"Own plan: {verdict['status']}: {verdict.get('reason')}")
        print("Correct plan:", *(await call_tool("create_plan", **scene, goals=goals))["plan"])


stdio_server = StdioServerParameters(command=sys.executable, args=["-m", "groundplan_cli", "mcp"])
asyncio.run(run_agent(sys.argv[1] if len(sys.argv) > 1 else stdio_server))
