"""A small OpenAI-compatible server on loopback that misbehaves as real ones do."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def saying(*pieces, finish="stop", prompt_tokens=10):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": len(pieces)}
    return [*(chunk(content=piece) for piece in pieces), chunk(finish), {"usage": usage}]


def calling(name, arguments, finish="tool_calls"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    parts = [{"name": name}, {"arguments": text[:3]}, {"arguments": text[3:]}]
    return [*(chunk(tool_calls=[{"index": 0, "function": p}]) for p in parts), chunk(finish)]


class Upstream(ThreadingHTTPServer):
    """`answer(body)` gives events, `(status, body, headers)`, or a function of the handler."""

    def __init__(self, answer, pages):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.pages = {"/v1/models": {"data": [{"id": "tiny"}]}} | pages
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bodies, self.keys, self.connections = [], [], set()

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        page = self.server.pages.get(self.path.partition("?")[0])
        page = page(self.path) if callable(page) else page
        self.whole(*page) if isinstance(page, tuple) else self.whole(200 if page else 404, page)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "/chat/completions" not in self.path:
            return self.do_GET()
        self.server.bodies.append(body)
        self.server.keys.append(self.headers["Authorization"])
        self.server.connections.add(self.client_address)
        answer = self.server.answer(body)
        if callable(answer):
            return answer(self)
        if isinstance(answer, tuple):
            return self.whole(*answer)
        self.begin()
        for event in (*answer, "[DONE]"):
            self.event(event)
        return self.put(b"")

    def whole(self, status, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(data)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def begin(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def event(self, data):
        self.put(f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode())

    def put(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def wait_for_hang_up(self):
        with suppress(OSError):
            self.rfile.read(1)
        self.close_connection = True

    def log_message(self, *_):
        """Quiet."""


@contextmanager
def upstream_server(answer, pages=None):
    with Upstream(answer, pages or {}) as server:
        server.block_on_close = False
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
