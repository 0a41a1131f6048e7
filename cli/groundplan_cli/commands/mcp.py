"""The command that serves the MCP tools on stdio."""

from pathlib import Path
from typing import Annotated

import typer

from groundplan.config.options import ConfigFile, Model, Url, create_option
from groundplan_cli.app import register_command
from groundplan_cli.options import ApiKey, Deadline, ModelUrl, Offline, load_settings


@register_command("mcp")
def serve_mcp(
    context: typer.Context,
    scene: Annotated[
        Path | None, typer.Argument(help="A scene or PDDL problem for the calls that give none.")
    ] = None,
    domain: Annotated[Path | None, create_option("domain", "The PDDL domain of the problem.")] = None,
    url: Url = None,
    api_key: ApiKey = None,
    config: ConfigFile = None,
    model_url: ModelUrl = None,
    model: Model = None,
    deadline_s: Deadline = None,
    offline: Offline = False,
) -> None:
    """Serve the MCP tools on stdin and stdout, in process or through the server at --url."""
    import asyncio

    from mcp.server.stdio import stdio_server

    from groundplan.client.http_transport import HttpTransport
    from groundplan.client.in_process import InProcessTransport
    from groundplan.client.scenes import build_scene_fields
    from groundplan.config.options import CLIENT_TIMEOUT_S
    from groundplan.io.files import read_text
    from groundplan_gateway.mcp_server import create_mcp_server

    scene_fields = {"domain": read_text(domain)} if domain else {}
    scene_fields |= build_scene_fields(scene, None, domain) if scene else {}
    transport = (
        HttpTransport(url, api_key, CLIENT_TIMEOUT_S, 2, None, blocking=False)
        if url
        else InProcessTransport(load_settings(context), None, blocking=False)
    )
    server = create_mcp_server(transport.send_request, scene_fields)

    async def run_server() -> None:
        try:
            async with stdio_server() as (read_stream, write_stream):
                await server.run(read_stream, write_stream, server.create_initialization_options())
        finally:
            await transport.close()

    asyncio.run(run_server())
