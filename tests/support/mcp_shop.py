"""An MCP server on the official package. With an argument, it serves HTTP on that port."""

import sys

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def refuse() -> str:
    """Always fails."""
    raise ToolError("closed today")


@server.tool()
def key(context: Context) -> str:
    """The caller's key."""
    return context.request_context.request.headers.get("authorization", "none")


if __name__ == "__main__":
    if sys.argv[1:]:
        uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), log_level="error")
    else:
        server.run()
