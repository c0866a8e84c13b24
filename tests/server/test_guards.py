"""Origins, hosts, tokens, and what counts as HTTP."""

import json

import pytest
from support.server import CHAT, HI, failure, request_bytes

from oam.server import protocol

ALLOW = "access-control-allow-origin"
PREFLIGHT = {"Origin": "https://app.test", "Access-Control-Request-Headers": "x-custom"}


def test_origins(serve):
    server = serve([], origins=("http://app.test", "https://fixed.test:8443"))
    allowed = [
        "http://localhost:3000",
        "https://127.0.0.1",
        "http://[::1]:1",
        "https://app.test:9",
        "https://fixed.test:8443",
    ]
    for origin in allowed:
        headers = server.http.get("/missing", headers={"Origin": origin}).headers
        assert (headers[ALLOW], headers["vary"]) == (origin, "Origin")
    for origin in [
        "null",
        "",
        "http://localhost.other.test",
        "http://app.test.other.test",
        "https://fixed.test",
        "http://fixed.test:8443",
    ]:
        response = server.http.get("/health", headers={"Origin": origin})
        assert (failure(response)[:2], response.json()["error"]["type"]) == (
            (403, "origin_not_allowed"),
            "forbidden",
        )
        assert ALLOW not in response.headers


@pytest.mark.parametrize(
    ("options", "granted"),
    [
        ({}, None),
        ({"cors": True}, None),
        ({"origins": ("https://app.test",)}, None),
        ({"origins": ("https://app.test",), "cors": True}, "https://app.test"),
        ({"preflight_origins": ("https://app.test",)}, "https://app.test"),
        ({"preflight_origins": ("*",)}, "*"),
        ({"checks_origin": False, "cors": True}, "*"),
    ],
)
def test_a_preflight_needs_no_token_and_grants_only_what_was_allowed(serve, options, granted):
    response = serve([], token="secret", **options).http.options("/anything", headers=PREFLIGHT)
    assert (response.status_code, response.headers.get(ALLOW)) == (204, granted)
    assert response.headers.get("access-control-allow-headers") == (granted and "x-custom")


def test_the_host_must_be_loopback_on_a_loopback_bind(echo, serve):
    for host, status in (
        ("LOCALHOST:1", 200),
        ("[::1]", 200),
        ("rebound.test", 403),
        ("localhost.other.test", 403),
    ):
        assert echo.http.get("/health", headers={"Host": host}).status_code == status
    assert (
        serve([], checks_origin=False).http.get("/health", headers={"Host": "any.test"}).status_code
        == 200
    )


def test_the_token(serve):
    server = serve([], token="sécret")
    for name, value in (
        ("Authorization", "Bearer sécret"),
        ("Authorization", "sécret"),
        ("x-api-key", "sécret"),
    ):
        assert server.chat(headers={name: value.encode()}).status_code == 200
    for headers in ({}, {"Authorization": "Bearer s"}, {"Authorization": "Bearer"}):
        response = server.chat(headers=headers)
        assert (failure(response)[:2], response.headers["www-authenticate"]) == (
            (401, "invalid_api_key"),
            "Bearer",
        )
    assert server.chat(headers={"Origin": "https://other.test"}).status_code == 403
    assert (server.http.get("/health").status_code, server.http.get("/v1/models").status_code) == (
        200,
        401,
    )


@pytest.mark.parametrize(("public_health", "status"), [(False, 401), (True, 200)])
def test_health_needs_the_token_on_an_exposed_bind(serve, public_health, status):
    server = serve([], host="0.0.0.0", token="secret", public_health=public_health)
    assert server.http.get("/health", headers={"Host": "box.test"}).status_code == status


def test_routes_methods_and_bodies(echo):
    http = echo.http
    assert failure(http.get("/v1/nothing"))[:2] == (404, "unknown_url")
    assert (failure(http.get(CHAT))[:2], http.get(CHAT).headers["allow"]) == (
        (405, "method_not_allowed"),
        "POST",
    )
    assert failure(echo.chat(headers={"Content-Type": "text/plain"}))[:2] == (
        415,
        "unsupported_media_type",
    )
    assert echo.chat(headers={"Content-Type": "Application/JSON; charset=utf-8"}).status_code == 200
    for body, code in (
        (b"", "invalid_json"),
        (b"\xff{", "invalid_json"),
        (b"[" * 9999, "invalid_json"),
        (b'{"n": NaN}', "invalid_json"),
        (b"[]", "invalid_type"),
    ):
        assert failure(http.post(CHAT, content=body, headers={"Content-Type": "application/json"}))[
            :2
        ] == (400, code)


def test_a_body_past_the_limit_is_refused_declared_or_not(echo):
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    assert echo.raw(
        f"{head}Expect: 100-continue\r\nContent-Length: {2**24 + 1}\r\n\r\n".encode()
    ).startswith(b"HTTP/1.1 413")
    chunks = (b" " * 2**20 for _ in range(17))
    response = echo.http.post(CHAT, content=chunks, headers={"Content-Type": "application/json"})
    assert failure(response)[:2] == (413, "malformed_request")


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (request_bytes("Transfer-Encoding: chunked"), 400),
        (request_bytes("Content-Length: 1"), 400),
        (request_bytes("X-Long: one", " two"), 400),
        (request_bytes("Authorization : secret"), 400),
        (request_bytes("Host: localhost"), 400),
        (b"GET /health HTTP/1.1\r\n\r\n", 400),
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
        (request_bytes("X-Big: " + "a" * 2**16), 431),
    ],
    ids=range(8),
)
def test_ambiguous_http_gets_an_error_and_a_close(echo, data, status):
    head, _, body = echo.raw(data).partition(b"\r\n\r\n")
    assert (int(head.split()[1]), json.loads(body)["error"]["code"]) == (
        status,
        "malformed_request",
    )
    assert b"secret" not in body


def test_pipelining_http_1_0_and_continue(echo):
    assert (
        echo.raw(request_bytes() * 2 + request_bytes("Connection: close")).count(b"HTTP/1.1 200")
        == 3
    )
    assert echo.raw(request_bytes(stream=True).replace(b"HTTP/1.1", b"HTTP/1.0")).endswith(
        b"data: [DONE]\n\n"
    )
    head, end, body = request_bytes("Expect: 100-continue").partition(b"\r\n\r\n")
    with echo.connect(head + end) as connection:
        assert connection.recv(999).startswith(b"HTTP/1.1 100")
        connection.sendall(body)
        assert connection.recv(999).startswith(b"HTTP/1.1 200")


def test_a_chunked_body_behind_an_upgrade_offer_is_read(echo):
    body = json.dumps({"messages": HI})
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += (
        "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    upgrading = f"{head}{len(body):x}\r\n{body}\r\n0\r\n\r\n".encode()
    assert echo.raw(upgrading + request_bytes("Connection: close")).count(b'"content":"Hi"') == 2


@pytest.mark.parametrize("sent", [0, 20, -5])
def test_a_request_that_never_arrives_is_dropped_but_a_slow_answer_is_not(serve, monkeypatch, sent):
    monkeypatch.setattr(protocol, "DELIVERY_SECONDS", 0.5)
    server = serve([{"text": "Late.", "delayMs": 700}])
    with server.connect(request_bytes()[:sent]) as stalled:
        assert server.chat().status_code == 200
        assert stalled.recv(99) == b""
