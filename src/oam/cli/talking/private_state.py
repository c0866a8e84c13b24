"""What a transcript must not hold, kept in the user's own state folder: commands and the model.

A transcript points at its state with a seal, a keyed hash of its whole content. Another user's
file, or one that has been altered, therefore brings no command back.
"""

import hmac
import json
import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from oam.cli.talking.stored_secrets import without_secrets
from oam.core.files import private_folder, replacing
from oam.core.json import JSONObject
from oam.core.settings import state_folder
from oam.tools.command import Command
from oam.tools.mcp.servers import Server
from oam.tools.mcp.toolset import Source

_KEY_BYTES = 32


class PrivateState(Struct, frozen=True, omit_defaults=True):
    commands: dict[str, Command] = {}
    model: str | None = None
    context_size: int | None = None
    mcp: tuple[Source, ...] = ()
    mcp_tools: tuple[str, ...] = ()
    hidden_tools: tuple[str, ...] = ()
    """The patterns of `--hide-tool`, since a server that starts again lists all its tools."""
    forgotten_mcp: tuple[str, ...] = ()


def sealed(document: JSONObject, state: PrivateState) -> JSONObject:
    """Store `state`, and return the saved conversation with a pointer to it."""
    extras = {
        k: v for k, v in document["oam"].items() if k not in ("commandTools", "state", "seal")
    }
    if state == PrivateState():
        return document | {"oam": extras}
    key, data = _own_key(), msgspec.json.encode(state)
    name = hmac.digest(key, data, "sha256").hex()[:32]
    if not _path(name).exists():
        _store(name, state)
    extras |= {"commandTools": [*state.commands, *state.mcp_tools], "state": name}
    return document | {"oam": extras | {"seal": _seal(key, document | {"oam": extras})}}


def recall(document: JSONObject) -> PrivateState:
    """Empty unless this user saved exactly this document."""
    extras = dict(document.get("oam", {}))
    if seal := extras.pop("seal", None):
        with suppress(OSError, msgspec.DecodeError):
            expected = _seal(_key_path().read_bytes(), document | {"oam": extras})
            if hmac.compare_digest(expected, ascii(seal).strip("'")):
                return msgspec.json.decode(_path(extras["state"]).read_bytes(), type=PrivateState)
    return PrivateState()


def upgrade_stored() -> None:
    """Moves the states of version 0.1.0 to today's folder, and leaves their secrets behind."""
    for old in (state_folder() / "commands").glob("*.json"):
        with suppress(OSError, msgspec.DecodeError):
            state = msgspec.json.decode(old.read_bytes(), type=PrivateState)
            cleaned = [(s.name, without_secrets(s)) for s in state.mcp if isinstance(s, Server)]
            kept = tuple(source for _, source in cleaned if source)
            forgotten = tuple(name for name, source in cleaned if not source)
            _store(old.stem, replace(state, mcp=kept, forgotten_mcp=forgotten))
            old.unlink()


def _store(name: str, state: PrivateState) -> None:
    private_folder(_path(name).parent)
    with replacing(_path(name)) as file:
        file.write(msgspec.json.encode(state))


def _seal(key: bytes, document: JSONObject) -> str:
    """Indenting the file or sorting its keys changes nothing."""
    canonical = json.loads(json.dumps(document), parse_int=float)  # jq writes 1.0 as 1
    return hmac.digest(key, json.dumps(canonical, sort_keys=True).encode(), "sha256").hex()


def _path(name: str) -> Path:
    return state_folder() / "conversations" / f"{name}.json"


def _key_path() -> Path:
    return state_folder() / "key"


def _own_key() -> bytes:
    path = _key_path()
    if not path.exists():
        draft = private_folder(path.parent) / f"key-{os.getpid()}"
        with replacing(draft) as file:
            file.write(os.urandom(_KEY_BYTES))
        try:
            with suppress(FileExistsError):  # of two first runs at once, one key wins
                path.hardlink_to(draft)
        finally:
            draft.unlink()
    return path.read_bytes()
