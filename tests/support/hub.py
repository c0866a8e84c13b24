"""A stand-in for Hugging Face on loopback, and a tiny model for it to serve."""

import hashlib
import json
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np

from support.downloads import smol_file

COMMIT = "c" * 40


def tiny_llama(**config):
    """The files of a one-layer model with SmolLM2's tokenizer."""
    width, words = 32, 49152
    shapes = {"model.embed_tokens": (words, width), "model.norm": (width,)}
    for part in ("q", "k", "v", "o"):
        shapes[f"model.layers.0.self_attn.{part}_proj"] = (width, width)
    for part in ("gate", "up", "down"):
        shapes[f"model.layers.0.mlp.{part}_proj"] = (width, width)
    for part in ("input", "post_attention"):
        shapes[f"model.layers.0.{part}_layernorm"] = (width,)
    random, header, data = np.random.default_rng(3), {}, b""
    for name, shape in shapes.items():
        raw = random.normal(0, 0.3, shape).astype(np.float16).tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[f"{name}.weight"] = {"dtype": "F16", "shape": shape, "data_offsets": offsets}
        data += raw
    listing = json.dumps(header).encode()
    config = {
        "model_type": "llama",
        "hidden_size": width,
        "intermediate_size": width,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-5,
        "vocab_size": words,
    } | config
    return {
        "README.md": b"---\nlanguage:\n- en\n- de\n---\n",
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": smol_file("tokenizer.json").read_bytes(),
        "tokenizer_config.json": smol_file("tokenizer_config.json").read_bytes(),
        "model.safetensors": struct.pack("<Q", len(listing)) + listing + data,
    }


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        self.requests = []
        self.status_of_unknown = 403
        self.half_sent = threading.Event()
        self.may_finish = threading.Event()
        self.may_finish.set()

    def handle_error(self, request, client_address):
        """Tests kill clients on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append((self.command, path))
        name, _, file = path.removeprefix("/api/models")[1:].partition(f"/resolve/{COMMIT}/")
        if name not in hub.repositories:
            self.send_error(hub.status_of_unknown)
            return
        files = hub.repositories[name]
        siblings = [{"rfilename": key, "size": len(value)} for key, value in files.items()]
        listing = json.dumps({"id": name, "sha": COMMIT, "siblings": siblings}).encode()
        body = files[file] if file else listing
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2])
            if file.endswith((".safetensors", ".gguf")):
                hub.half_sent.set()
                hub.may_finish.wait(60)
            self.wfile.write(body[len(body) // 2 :])

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass
