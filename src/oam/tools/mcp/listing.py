"""Asks a server for its tools, and bears with the ways in which real servers answer."""

import asyncio
from typing import Any

import mcp
from mcp import types
from mcp.client import MCPMessage, SendNext
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from oam.core.json import JSON, JSONObject
from oam.tools.tool import MAX_TOOLS

_UNDECLARED_SECONDS = 2
"""A server that declares no tools may still have some, or may never answer."""


async def listed_tools(client: mcp.Client, timeout_seconds: float) -> list[types.Tool]:
    is_declared = client.server_capabilities.tools is not None
    if not is_declared:
        timeout_seconds = min(timeout_seconds, _UNDECLARED_SECONDS)
    try:
        return await _pages(client, timeout_seconds)
    except ConnectionClosedError:
        raise
    except (MCPError, TimeoutError) as error:
        has_no_list = isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND
        if is_declared and not has_no_list:
            raise
        return []


async def _pages(client: mcp.Client, timeout_seconds: float) -> list[types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursors: list[str | None] = [None]
    while len(tools) <= MAX_TOOLS and len(cursors) <= MAX_TOOLS:
        async with asyncio.timeout(timeout_seconds):
            page = await client.list_tools(cursor=cursors[-1])
        is_repeat = page.tools and all(tool.name in tools for tool in page.tools)
        for tool in page.tools:
            tools.setdefault(tool.name, tool)
        if is_repeat or not page.next_cursor or page.next_cursor in cursors:
            break
        cursors.append(page.next_cursor)
    if len(tools) > MAX_TOOLS:
        raise ValueError(f"it lists more than {MAX_TOOLS} tools")
    return [*tools.values()]


async def mended(message: MCPMessage[Any], send: SendNext) -> JSONObject:
    """Middleware. For one sloppy tool, the SDK would refuse a server's whole list."""
    result = await send(message)
    if message.method == "tools/list" and isinstance(tools := result.get("tools") or [], list):
        named = [tool for tool in tools if isinstance(_members(tool).get("name"), str)]
        return result | {"tools": [*map(_mended_tool, named)]}
    if message.method == "tools/call" and "structuredContent" in result:
        return result | {"content": result.get("content") or []}
    return result


def _mended_tool(tool: JSONObject) -> JSONObject:
    schema = _members(tool.get("inputSchema")) | {"type": "object"}
    properties = _members(schema.pop("properties", None))
    schema["properties"] = {
        name: rules if isinstance(rules, dict | bool) else {} for name, rules in properties.items()
    }
    if isinstance(required := schema.pop("required", None), list):
        schema["required"] = [name for name in required if isinstance(name, str)]
    hints = _members(tool.get("annotations"))
    return {
        "name": tool["name"],
        "description": str(tool.get("description") or ""),
        "inputSchema": schema,
        "annotations": {key: hints.get(key) is True for key in ("readOnlyHint", "destructiveHint")},
    }


def _members(value: JSON) -> JSONObject:
    return value if isinstance(value, dict) else {}
