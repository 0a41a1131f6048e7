"""The MCP server. Each tool forwards its arguments to an endpoint. Importing the SDK is slow."""

import json
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import mcp_types as types
from mcp.server import Server

from groundplan import api
from groundplan.api.inspection import ApplicableActionsRequest, ObjectsRequest
from groundplan.errors import GroundplanError, create_field_error, format_unknown_name
from groundplan.worlds.registry import WORLDS
from groundplan_gateway.routes.typed_routes import build_request_schema

EndpointCaller = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]
"""Takes an endpoint's name and request fields, and returns the response fields or raises GroundplanError."""

_SCENE_FIELDS = frozenset({"scene", "scene_id", "problem"})
_INSTRUCTIONS = (
    "Plans and checks robot actions with an exact world model. Give each call a `scene`, the `world` and "
    "`scene_id` of an earlier response, or a PDDL `domain` and `problem`. Calls change no state."
)


class _Tool(NamedTuple):
    description: str
    request_types: Mapping[str, type[api.Body]]
    """The request model of each endpoint that the tool calls. The last applies without `instruction`."""


_TOOLS = {
    "create_plan": _Tool(
        "Return a validated plan for `goals`, such as `INSIDE(cup.7, freezer.289)`, or for an `instruction`.",
        {"plan": api.PlanRequest, "actions": api.ActionsRequest},
    ),
    "verify_plan": _Tool(
        "Execute `plan` in the world model. A rejected verdict names the failing step or the unmet goal.",
        {"verify": api.VerifyRequest},
    ),
    "list_objects": _Tool(
        "List the scene's objects by the names that goals and plans use, and the facts about them.",
        {"objects": ObjectsRequest},
    ),
    "list_applicable_actions": _Tool(
        "List the actions that can be executed next: in the initial state, or after the steps in `plan`.",
        {"applicable_actions": ApplicableActionsRequest},
    ),
}


@cache
def _describe_tools() -> list[types.Tool]:
    tools = []
    for name, tool in _TOOLS.items():
        schemas = list(map(build_request_schema, tool.request_types.values()))
        input_schema = {
            "type": "object",
            "properties": {key: value for schema in schemas for key, value in schema["properties"].items()},
            "required": [key for key in schemas[-1]["required"] if key != "world"],
        }
        annotations = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
        tools.append(
            types.Tool(
                name=name, description=tool.description, input_schema=input_schema, annotations=annotations
            )
        )
    return tools


def create_mcp_server(call_endpoint: EndpointCaller, scene_fields: Mapping[str, Any] = {}) -> Server[Any]:
    """Return a server whose tools use `call_endpoint`. `scene_fields` apply to a call that has no scene."""

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_describe_tools())

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        fields = {name: value for name, value in (params.arguments or {}).items() if value is not None}
        if _SCENE_FIELDS.isdisjoint(fields):
            fields = {**scene_fields, **fields}
        try:
            if params.name not in _TOOLS:
                raise create_field_error("name", format_unknown_name("tool", params.name, _TOOLS))
            endpoints = list(_TOOLS[params.name].request_types)
            if "world" not in fields:
                fields["world"] = WORLDS.infer_name(fields.get("scene"), fields)
            response = await call_endpoint(endpoints[0 if "instruction" in fields else -1], fields)
        except GroundplanError as error:
            return _build_result({"code": error.code, "detail": error.detail, **error.extra}, is_error=True)
        return _build_result(response, is_error=False)

    default_note = " A call without any of these uses the server's own scene." if scene_fields else ""
    return Server(
        "groundplan",
        version=_get_version(),
        instructions=_INSTRUCTIONS + default_note,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


@cache
def _get_version() -> str:
    return version("groundplan")


def _build_result(fields: dict[str, Any], *, is_error: bool) -> types.CallToolResult:
    text = json.dumps(fields, separators=(",", ":"))
    return types.CallToolResult(
        content=[types.TextContent(text=text)], structured_content=fields, is_error=is_error
    )
