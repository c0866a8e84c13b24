"""Prefix states as files. Whatever goes wrong here is a cache miss, never an error."""

import mmap
import os
import struct
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import xxhash

from oam.core.files import private_folder, replacing
from oam.engine import checkpoints, disk_cache
from oam.engine.prefix_store import Saved, Tokens
from oam.engine.runner import State

# A file holds a checksum of the rest, the index, each checkpoint, and the state.
_CHECKSUM = struct.Struct("<Q")
_COUNTS = struct.Struct("<II")  # of tokens and of checkpoints, which follow in the index
_CHECKPOINT = struct.Struct("<IQ")  # its length in tokens, its size in bytes
_MAX_TOKENS = 2**22


def model_folder(identity: str) -> Path:
    folder = disk_cache.root() / xxhash.xxh3_128_hexdigest(identity.encode(errors="replace"))
    with suppress(OSError):
        for level in (folder.parent.parent, folder.parent, folder):
            private_folder(level)
    return folder


class _Index(NamedTuple):
    tokens: Tokens
    checkpoint_sizes: dict[int, int]

    def packed(self) -> bytes:
        counts = _COUNTS.pack(len(self.tokens), len(self.checkpoint_sizes))
        sizes = b"".join(_CHECKPOINT.pack(*entry) for entry in self.checkpoint_sizes.items())
        return counts + struct.pack(f"<{len(self.tokens)}i", *self.tokens) + sizes


def _read_index(file: BinaryIO) -> _Index:
    file.seek(_CHECKSUM.size)
    token_count, checkpoint_count = _COUNTS.unpack(file.read(_COUNTS.size))
    if token_count > _MAX_TOKENS or checkpoint_count > checkpoints.MOST:
        raise ValueError("not an index")
    tokens = struct.unpack(f"<{token_count}i", file.read(4 * token_count))
    sizes = _CHECKPOINT.iter_unpack(file.read(_CHECKPOINT.size * checkpoint_count))
    return _Index(tokens, dict(sizes))


class DiskStore:
    """Safe for several processes at once: a file appears whole, and never changes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._limit_bytes = disk_cache.limit_bytes()
        self._files: dict[Tokens, tuple[Path, _Index]] = {}

    def prefixes(self) -> Mapping[Tokens, Collection[int]]:
        self._files = {}
        for path in self._folder.glob(f"*{disk_cache.SUFFIX}") if self._limit_bytes else ():
            with suppress(OSError, ValueError, struct.error), path.open("rb") as file:
                index = _read_index(file)
                self._files[index.tokens] = path, index
        return {tokens: index.checkpoint_sizes for tokens, (_, index) in self._files.items()}

    def get(self, tokens: Tokens) -> Saved | None:
        path, index = self._files[tokens]
        packed = index.packed()
        with suppress(OSError, ValueError, struct.error), path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            rest = np.frombuffer(data, np.uint8, offset=_CHECKSUM.size + len(packed))
            if _CHECKSUM.unpack_from(data)[0] == self._checksum(packed, [rest]):
                with suppress(OSError):
                    os.utime(path)
                kept = {}
                for length, size in index.checkpoint_sizes.items():
                    kept[length], rest = rest[:size], rest[size:]
                return Saved(rest, kept)
            path.unlink()
        return None

    def put(self, tokens: Tokens, saved: Saved) -> None:
        sizes = {length: state.size for length, state in saved.checkpoints.items()}
        packed = _Index(tokens, sizes).packed()
        size = _CHECKSUM.size + len(packed) + saved.size_bytes
        if size > self._limit_bytes:
            return
        extended = [self._files[old][0] for old in self.prefixes() if tokens[: len(old)] == old]
        states = [*saved.checkpoints.values(), saved.state]
        with suppress(OSError):
            disk_cache.shrink(self._limit_bytes - size)
            name = xxhash.xxh3_128_hexdigest(packed) + disk_cache.SUFFIX
            with replacing(private_folder(self._folder) / name, durable=False) as file:
                file.write(_CHECKSUM.pack(self._checksum(packed, states)) + packed)
                for state in states:
                    file.write(state.data)
            for path in extended:  # only now that the new entry has taken their place
                if path.name != name:
                    path.unlink(missing_ok=True)

    def _checksum(self, packed: bytes, states: Iterable[State]) -> int:
        """Covers the folder's name too, so that another model's file never passes."""
        digest = xxhash.xxh3_64(self._folder.name.encode() + packed)
        for state in states:
            digest.update(state.data)
        return digest.intdigest()
