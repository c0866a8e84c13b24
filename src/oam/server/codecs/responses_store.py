"""Recent responses, for `previous_response_id` and `item_reference`."""

import msgspec

from oam.core.json import JSON, JSONObject, Place
from oam.server.codecs.fields import BODY, fault
from oam.server.recent import Recent
from oam.server.settings import MAX_BODY_BYTES

MAX_BYTES = 64 * 2**20
_OVERHEAD_BYTES = 300
_GONE = (
    "is not among the recent ones that this server has in memory."
    " Send the whole conversation in 'input', with 'store' false"
)

Placed = tuple[JSON, Place]


class ResponseStore:
    """Each response is kept with all that led to it, so that none depends on another."""

    def __init__(self) -> None:
        self._kept: Recent[bytes] = Recent(MAX_BYTES)

    def keep(self, response_id: str, given: list[Placed], output: list[JSONObject]) -> None:
        for item in output:
            self._put(("item", item["id"]), item)
        self._put(("response", response_id), [*(item for item, _ in given), *output])

    def conversation(self, previous_id: str | None, items: list[JSON]) -> list[Placed]:
        """The request's items after the earlier ones, with each reference resolved."""
        placed: list[Placed] = []
        recalled_bytes = 0

        def recalled(kind: str, name: str, code: str, place: Place) -> JSON:
            nonlocal recalled_bytes
            if (data := self._kept.get((kind, name))) is None:
                raise fault(code, place, f"the {kind} {name!r} {_GONE}")
            recalled_bytes += len(data)
            if recalled_bytes > MAX_BODY_BYTES:
                problem = f"the conversation is larger than {MAX_BODY_BYTES >> 20} MiB"
                raise fault("invalid_value", place, problem)
            return msgspec.json.decode(data)

        if previous_id:
            place = BODY.at("previous_response_id")
            earlier = recalled("response", previous_id, "previous_response_not_found", place)
            placed += [(item, place.at(index)) for index, item in enumerate(earlier)]
        for index, item in enumerate(items):
            place = BODY.at("input", index)
            if _is_reference(item):
                name = place.read(item, _Reference).id
                item = recalled("item", name, "item_not_found", place.at("id"))
            placed.append((item, place))
        return placed

    def _put(self, key: tuple[str, str], value: JSON) -> None:
        data = msgspec.json.encode(value)
        self._kept.put(key, data, len(data) + _OVERHEAD_BYTES)


class _Reference(msgspec.Struct):
    id: str


def _is_reference(item: JSON) -> bool:
    """Its type may be left out, as a message's may."""
    if not isinstance(item, dict):
        return False
    if item.get("type") is None:
        return "id" in item and "role" not in item
    return bool(item["type"] == "item_reference")
