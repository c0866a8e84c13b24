"""An MCP server that is noisy, and hangs or dies on request. Its arguments name more tools."""

import json
import os
import signal
import sys
import time
from pathlib import Path

ANY = {"type": "object"}
TOOLS = {
    **dict.fromkeys(("env", "hang", "die", "flood", "long", "mixed", "data", "error"), ANY),
    "odd name/1": {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}},
    **dict.fromkeys(sys.argv[1:], ANY),
}


def send(**members):
    print(json.dumps({"jsonrpc": "2.0"} | members), flush=True)


def text(*texts):
    return {"content": [{"type": "text", "text": words} for words in texts]}


def called(name, arguments):
    if name == "hang":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(600)
    if name == "die":
        sys.exit("out of luck")
    while name == "flood":
        sys.stdout.write("x" * 2**20)
    picture = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    return {
        "env": text(json.dumps(dict(os.environ))),
        "long": text("HEAD " + "word " * 100_000 + "TAIL"),
        "mixed": {"content": [*text("one", "two")["content"], picture]},
        "data": {"content": [], "structuredContent": {"left": 4}},
    }.get(name, text(f"{name} {json.dumps(arguments)}"))


Path("pid").write_text(str(os.getpid()))
sys.stdout.buffer.write(b'Starting \xff\n{"jsonrpc": 1}\n')
for line in sys.stdin:
    message = json.loads(line)
    method, params = message.get("method"), message.get("params") or {}
    if method is None or "id" not in message:
        continue
    print("noise " * 20_000, file=sys.stderr)
    send(method="notifications/message", params={"level": "info", "data": "busy"})
    send(id="mine", method="ping")
    send(id=999_999, result={})
    if method == "initialize":
        about = {"serverInfo": {"name": "unruly", "version": "1"}, "capabilities": {"tools": {}}}
        send(id=message["id"], result=about | {"protocolVersion": "2025-06-18"})
    elif method == "tools/list":
        listed = [{"name": n, "description": "A tool.", "inputSchema": s} for n, s in TOOLS.items()]
        page = (
            {"tools": listed[3:]}
            if params.get("cursor")
            else {"tools": listed[:3], "nextCursor": "3"}
        )
        send(id=message["id"], result=page)
    elif params["name"] == "error":
        send(id=message["id"], error={"code": -32000, "message": "not now"})
    else:
        send(id=message["id"], result=called(params["name"], params.get("arguments")))
