"""The game's state as one JSON object, which characters read and change."""

import copy
import json
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from msgspec import UNSET, Struct

from oam.core.json import JSON, MAX_DEPTH, JSONObject, check_depth, dumps, loads, spaced
from oam.core.notices import tell_once
from oam.game.paths import (
    Path,
    WorldError,
    dotted,
    found,
    is_same,
    is_within,
    merged,
    parse_path,
    replaced,
)

_SUMMARY_LEVELS = 4
_SUMMARY_LINES = 30
_SUMMARY_VALUE_CHARS = 200
_ROOM_IN_A_MESSAGE = 10
"""Levels kept free, so that a snapshot can be sent back inside a request."""


class Change(Struct, frozen=True, rename="camel"):
    """`old_value` is `msgspec.UNSET` for what is new, and `new_value` for what is removed."""

    path: str
    old_value: JSON = UNSET
    new_value: JSON = UNSET


Listener = Callable[[Change], None]
_Leaf = tuple[Path, JSON, JSON]
"""Where a value has changed, from what, and to what."""


class WorldState:
    """Each operation is atomic, and may come from any thread. Paths are dotted: `crew.0.name`.

    An operation fails if it would make the state's JSON grow past `max_bytes`.
    """

    def __init__(self, state: JSONObject | None = None, *, max_bytes: int | None = None) -> None:
        self.version = 0
        """Rises by 1 with each operation that changes something."""
        self._state: JSONObject = _checked({} if state is None else state, ())
        self._listeners: dict[object, tuple[Path, Listener]] = {}
        self._lock = threading.RLock()
        self._max_bytes = max_bytes
        self._most_bytes = _size(self._state) if max_bytes else 0
        """The state is no larger than this."""

    def get(self, path: str = "", default: JSON = None) -> JSON:
        value = found(self._state, parse_path(path))
        return default if value is UNSET else copy.deepcopy(value)

    def __contains__(self, path: str) -> bool:
        return found(self._state, parse_path(path)) is not UNSET

    def snapshot(self) -> JSONObject:
        """The save format: `WorldState(snapshot)` brings it back."""
        return copy.deepcopy(self._state)

    @property
    def view(self) -> JSONObject:
        """As `snapshot`, without the copy. Later operations leave it alone; so must the caller."""
        return self._state

    def set(self, path: str, value: JSON) -> None:
        """Missing parents become objects. A list's length, as an index, appends."""
        self.put(parse_path(path), value)

    def put(self, path: Path, value: JSON) -> None:
        """As `set`, with the path in steps."""
        with self._lock:
            self._write(path, _checked(value, path), by_leaf=False)

    def merge(self, patch: JSON, path: str = "") -> None:
        """Apply a JSON merge patch: objects merge, and null removes."""
        steps = parse_path(path)
        with self._lock:
            value = merged(found(self._state, steps), _checked(patch, steps))
            self._write(steps, value, by_leaf=True)

    def remove(self, path: str) -> bool:
        """Whether there was something to remove. A list closes up."""
        steps = parse_path(path)
        with self._lock:
            if is_there := found(self._state, steps) is not UNSET:
                self._write(steps, UNSET if steps else {}, by_leaf=False)
        return is_there

    def subscribe(self, listener: Listener, path: str = "") -> Callable[[], object]:
        """Hear of changes at, below or above a path. Returns the function that ends this."""
        key = object()
        self._listeners[key] = parse_path(path), listener
        return lambda: self._listeners.pop(key, None)

    def summary(self, paths: Iterable[str] = ("",)) -> str:
        """One `path: value` line for each leaf, for a prompt."""
        state, chosen = self._state, [*map(parse_path, paths)]
        lines = (line for path in chosen for line in _lines(path, found(state, path), 0))
        shown = dict.fromkeys(islice(lines, _SUMMARY_LINES))
        if any(line not in shown for line in lines):
            names = ", ".join(repr(dotted(path)) for path in chosen)
            tell_once(f"a character is shown only the first {_SUMMARY_LINES} values under {names}")
        return "\n".join(shown)

    def _write(self, path: Path, new: JSON, *, by_leaf: bool) -> None:
        old = found(self._state, path)
        if is_same(old, new):
            return
        state = replaced(self._state, path, new)
        changes = [*_leaves(path, old, new)] if by_leaf else [(path, old, new)]
        self._check_size(state, changes, path)
        self._state = state
        self.version += 1
        listeners = [*self._listeners.values()]
        for where, before, after in changes:
            for watched, listener in listeners:
                if is_within(where, watched) or is_within(watched, where):
                    listener(Change(dotted(where), *copy.deepcopy((before, after))))

    def _check_size(self, state: JSONObject, changes: list[_Leaf], path: Path) -> None:
        """Measures the whole only when the sum of all that was ever added passes the limit."""
        if self._max_bytes is None:
            return
        added = (
            _size([[[step] for step in at], new]) for at, _, new in changes if new is not UNSET
        )
        size = self._most_bytes + sum(added)
        if size > self._max_bytes:
            size = _size(state)
            if size > self._max_bytes and size > _size(self._state):
                problem = f"the world would grow past {self._max_bytes >> 20} MiB"
                raise WorldError(dotted(path), f"{problem}, and could not be loaded again")
        self._most_bytes = size


def _size(value: JSON) -> int:
    """As a wasteful writer would send it: with spaces, and all but ASCII escaped."""
    return len(json.dumps(value))


def _checked(value: JSON, path: Path) -> JSON:
    """A copy that is plain JSON."""
    if not path and not isinstance(value, dict):
        raise WorldError("", "the root must be an object")
    try:
        value = loads(spaced(value))
        check_depth(value, MAX_DEPTH - _ROOM_IN_A_MESSAGE - len(path))
    except (TypeError, ValueError, RecursionError) as error:
        raise WorldError(dotted(path), f"the value is not usable JSON: {error}") from None
    return value


def _leaves(path: Path, old: JSON, new: JSON) -> Iterator[_Leaf]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if old.get(key, UNSET) is not new.get(key, UNSET):
                yield from _leaves((*path, key), old.get(key, UNSET), new.get(key, UNSET))
    elif not is_same(old, new):
        yield path, old, new


def _lines(path: Path, value: JSON, level: int) -> Iterator[str]:
    if isinstance(value, dict) and (value or not path) and level < _SUMMARY_LEVELS:
        for key, member in value.items():
            yield from _lines((*path, key), member, level + 1)
    elif value is not UNSET:
        text = shortened(value if isinstance(value, str) else dumps(value), _SUMMARY_VALUE_CHARS)
        yield " ".join(f"{dotted(path)}: {text}".splitlines())


def shortened(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[: chars - 1] + "…"
