"""Paths into a JSON document, and changes to one that leave the original as it was."""

import re

from msgspec import UNSET

from oam.core.errors import OamError
from oam.core.json import JSON, MAX_DEPTH

Path = tuple[str, ...]
_INDEX = re.compile(r"\[([^\[\]]*)\]")
_LONGEST_INDEX = 18


class WorldError(OamError):
    def __init__(self, path: str, problem: str) -> None:
        super().__init__("invalid_input", f"the path {path!r}: {problem}")
        self.path = path


def parse_path(text: str) -> Path:
    """`crew.0.name`, `crew[0].name`, `$.crew[0].name` and `/crew/0/name` are one path."""
    if text.strip() in ("", "$", "/", ".", "$."):
        return ()
    steps = tuple(re.split(r"[./]", _INDEX.sub(r".\1", re.sub(r"^(\$\.|/)", "", text.strip()))))
    if "" in steps:
        raise WorldError(text, "it has an empty segment")
    if len(steps) > MAX_DEPTH:
        raise WorldError(text[:80], f"it has more than {MAX_DEPTH} segments")
    return steps


def dotted(path: Path) -> str:
    return ".".join(path)


def is_within(path: Path, ancestor: Path) -> bool:
    return path[: len(ancestor)] == ancestor


def list_index(step: str) -> int | None:
    return int(step) if step.isascii() and step.isdecimal() and len(step) < _LONGEST_INDEX else None


def found(value: JSON, path: Path) -> JSON:
    """UNSET if there is nothing at the path."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step, UNSET)
        elif isinstance(value, list) and (index := list_index(step)) is not None:
            value = value[index] if index < len(value) else UNSET
        else:
            return UNSET
    return value


def replaced(root: JSON, path: Path, new: JSON, depth: int = 0) -> JSON:
    """A copy with `new` at the path; UNSET removes what is there. Shares all that is unchanged."""
    if depth == len(path):
        return new
    step, parent = path[depth], dotted(path[:depth])
    if isinstance(root, list):
        if (index := list_index(step)) is None or index > len(root):
            raise WorldError(dotted(path), f"{parent!r} is a list; use an index up to {len(root)}")
        member = replaced(found(root, (step,)), path, new, depth + 1)
        return [*root[:index], *[member] * (member is not UNSET), *root[index + 1 :]]
    if root is not UNSET and not isinstance(root, dict | None):
        raise WorldError(dotted(path), f"{parent!r} is a single value, and has no members")
    members = dict(root or {})
    members[step] = replaced(members.get(step, UNSET), path, new, depth + 1)
    if members[step] is UNSET:
        del members[step]
    return members


def merged(target: JSON, patch: JSON) -> JSON:
    """A JSON merge patch (RFC 7386)."""
    if not isinstance(patch, dict):
        return patch
    members = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            members.pop(key, None)
        else:
            members[key] = merged(members.get(key), value)
    return members


def is_same(first: JSON, second: JSON) -> bool:
    """As JSON sees it: true is not 1."""
    if first is second:
        return True
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(
            is_same(v, second[k]) for k, v in first.items()
        )
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(is_same, first, second, strict=True))
    return isinstance(first, bool) == isinstance(second, bool) and bool(first == second)
