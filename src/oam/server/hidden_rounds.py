"""What the server's own tools did in a turn that then paused for the client.

The client never sees those calls, so it cannot send them back. They wait here, under the ids of
the calls that it did see.
"""

from collections.abc import Sequence

from msgspec import Struct

from oam.core.calls import ToolCall
from oam.core.json import dumps
from oam.core.transcript import Calls, Entry, Output
from oam.core.turn import Turn
from oam.server.recent import Recent

MAX_BYTES = 32 * 2**20
_OVERHEAD_BYTES = 2000


class _Hidden(Struct, frozen=True):
    seen: tuple[ToolCall, ...]
    earlier: list[Entry]
    calls: tuple[ToolCall, ...]
    outputs: dict[str, Output]


class HiddenRounds:
    def __init__(self) -> None:
        self._turns: Recent[_Hidden] = Recent(MAX_BYTES)

    def keep(self, turn: Turn) -> None:
        assert turn.round
        if not turn.records:
            return
        calls, outputs = turn.round.calls, turn.round.outputs
        hidden = _Hidden(
            turn.round.pending,
            [entry for entry in turn.entries[:-1] if isinstance(entry, Calls | Output)],
            calls,
            {c.id: Output(c.id, c.name, outputs[c.id].text) for c in calls if c.id in outputs},
        )
        self._turns.put(_key(hidden.seen), hidden, len(dumps(hidden)) + _OVERHEAD_BYTES)

    def restored(self, entries: Sequence[Entry]) -> list[Entry]:
        """A client's history, with the hidden calls back in it. Each round's outputs follow it."""
        whole: list[Entry] = []
        index = 0
        while index < len(entries):
            entry = entries[index]
            index += 1
            if not (isinstance(entry, Calls) and (hidden := self._find(entry.calls))):
                whole.append(entry)
                continue
            given = entries[index : index + len(entry.calls)]
            index += len(given)
            outputs = hidden.outputs | {o.call_id: o for o in given if isinstance(o, Output)}
            whole += [*hidden.earlier, Calls(hidden.calls), *(outputs[c.id] for c in hidden.calls)]
        return whole

    def _find(self, calls: Sequence[ToolCall]) -> _Hidden | None:
        hidden = self._turns.get(_key(calls))
        return hidden if hidden and all(call in calls for call in hidden.seen) else None


def _key(calls: Sequence[ToolCall]) -> frozenset[str]:
    return frozenset(call.id for call in calls)
