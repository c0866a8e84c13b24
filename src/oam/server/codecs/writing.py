"""What the codecs' replies have in common."""

import os
from collections.abc import Sequence

from oam.core.events import TokenScore
from oam.core.json import JSON, JSONObject, dumps

_LOWEST_LOGPROB = -9999.0


class EventStream:
    """A codec that streams server-sent events."""

    media_type = "text/event-stream; charset=utf-8"

    def comment(self, text: str) -> str:
        return f": {text}\n\n"


class SentArguments:
    """How much of each call's text a stream has carried, by the call's id."""

    def __init__(self) -> None:
        self._chars: dict[str, int] = {}

    def __contains__(self, call_id: str) -> bool:
        return call_id in self._chars

    def rest(self, call_id: str, text: str) -> str:
        """`text` is all of it so far. What is returned counts as sent."""
        sent, self._chars[call_id] = self._chars.get(call_id, 0), len(text)
        return text[sent:]


def new_id(prefix: str) -> str:
    return prefix + os.urandom(12).hex()


def nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)


def data(document: JSON) -> str:
    return f"data: {dumps(document)}\n\n"


def named_event(kind: str, fields: JSONObject) -> str:
    return f"event: {kind}\n" + data({"type": kind} | fields)


def logprobs_json(scores: Sequence[TokenScore]) -> list[JSONObject]:
    return [
        _score(score) | {"top_logprobs": [*map(_score, score.alternatives)]} for score in scores
    ]


def _score(score: TokenScore) -> JSONObject:
    token, logprob = score.data.decode(errors="replace"), max(score.logprob, _LOWEST_LOGPROB)
    return {"token": token, "logprob": logprob, "bytes": [*score.data]}
