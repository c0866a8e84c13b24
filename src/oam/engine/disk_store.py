"""Prefix states as files. Whatever goes wrong here is a cache miss, never an error."""

import mmap
import os
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

from oam.core.files import private_folder, replacing
from oam.engine import disk_cache
from oam.engine.prefix_store import Tokens
from oam.engine.runner import State

_HEADER = struct.Struct("<QI")  # checksum, token count; then the tokens, then the state
_MAX_TOKENS = 2**22


def model_folder(identity: str) -> Path:
    folder = disk_cache.root() / xxhash.xxh3_128_hexdigest(identity.encode(errors="replace"))
    with suppress(OSError):
        for level in (folder.parent.parent, folder.parent, folder):
            private_folder(level)
    return folder


class DiskStore:
    """Safe for several processes at once: a file appears whole, and never changes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._limit_bytes = disk_cache.limit_bytes()
        self._paths: dict[Tokens, Path] = {}

    def prefixes(self) -> Iterable[Tokens]:
        self._paths = {}
        for path in self._folder.glob(f"*{disk_cache.SUFFIX}") if self._limit_bytes else ():
            with suppress(OSError, struct.error), path.open("rb") as file:
                count = min(_HEADER.unpack(file.read(_HEADER.size))[1], _MAX_TOKENS)
                self._paths[struct.unpack(f"<{count}i", file.read(4 * count))] = path
        return self._paths

    def get(self, tokens: Tokens) -> State | None:
        path = self._paths[tokens]
        with suppress(OSError, ValueError, struct.error), path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            state = np.frombuffer(data, np.uint8, offset=_HEADER.size + 4 * len(tokens))
            if _HEADER.unpack_from(data)[0] == self._checksum(_packed(tokens), state):
                with suppress(OSError):
                    os.utime(path)
                return state
            path.unlink()
        return None

    def put(self, tokens: Tokens, state: State) -> None:
        packed = _packed(tokens)
        size = _HEADER.size + len(packed) + state.size
        if size > self._limit_bytes:
            return
        extended = [self._paths[old] for old in self.prefixes() if tokens[: len(old)] == old]
        with suppress(OSError):
            disk_cache.shrink(self._limit_bytes - size)
            name = xxhash.xxh3_128_hexdigest(packed) + disk_cache.SUFFIX
            with replacing(private_folder(self._folder) / name, durable=False) as file:
                file.write(_HEADER.pack(self._checksum(packed, state), len(tokens)) + packed)
                file.write(state.data)
            for path in extended:  # only now that the new entry has taken their place
                if path.name != name:
                    path.unlink(missing_ok=True)

    def _checksum(self, packed: bytes, state: State) -> int:
        """Covers the folder's name too, so that another model's file never passes."""
        digest = xxhash.xxh3_64(self._folder.name.encode() + packed)
        digest.update(state.data)
        return digest.intdigest()


def _packed(tokens: Tokens) -> bytes:
    return struct.pack(f"<{len(tokens)}i", *tokens)
