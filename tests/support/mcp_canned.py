"""An MCP server whose answers are its argument: a JSON object of results, by method.

It lacks every other method. Without a canned result, a call is logged to `calls` and echoed.
"""

import json
import os
import sys
from pathlib import Path

ABOUT = {"serverInfo": {"name": "canned", "version": "1"}, "capabilities": {"tools": {}}}
results = {"initialize": ABOUT | {"protocolVersion": "2025-06-18"}} | json.loads(sys.argv[1])


def echo(params):
    with Path("calls").open("a") as log:
        print(params["name"], file=log)
    seen = {"arguments": params.get("arguments"), "argv": sys.argv[2:], "cwd": str(Path.cwd())}
    text = json.dumps(seen | {"env": dict(os.environ)})
    return {"resultType": "complete", "content": [{"type": "text", "text": text}]}


for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message:
        continue
    result = results.get(message["method"])
    if result is None and message["method"] == "tools/call":
        result = echo(message["params"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "no such"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | answer), flush=True)
