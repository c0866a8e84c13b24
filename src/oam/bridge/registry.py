"""Sessions, NPCs, worlds or subscriptions, by their ids."""

import itertools

from oam.bridge.errors import RpcError
from oam.bridge.params import PARAMS, Id
from oam.core.json import JSONObject


class Registry[T]:
    def __init__(
        self, kind: str, prefix: str, limit: int, limit_error: str = "limit_reached"
    ) -> None:
        self.items: dict[str, T] = {}
        self._kind = kind
        self._limit = limit
        self._limit_error = limit_error
        self._fresh_ids = (f"{prefix}{number}" for number in itertools.count(1))

    def add(self, wanted: object, item: T) -> str:
        """Under the id that the client wants, or a fresh one."""
        if wanted is not None and PARAMS.at(self._kind).convert(wanted, Id) in self.items:
            problem = f"the {self._kind} {wanted!r} exists already"
            raise RpcError(f"{self._kind}_exists", problem, **{self._kind: wanted})
        if len(self.items) >= self._limit:
            problem = f"there are {self._limit} {self._kind}s, which is the limit; delete one"
            raise RpcError(self._limit_error, problem, limit=self._limit)
        name = str(wanted or next(name for name in self._fresh_ids if name not in self.items))
        self.items[name] = item
        return name

    def named(self, params: JSONObject) -> tuple[str, T]:
        """The one that a request names."""
        if params.get(self._kind) is None:
            raise PARAMS.at(self._kind).error("it is required")
        name = PARAMS.at(self._kind).convert(params[self._kind], str)
        return name, self.get(name)

    def get(self, name: str) -> T:
        if name not in self.items:
            problem = f"there is no {self._kind} {name!r}"
            raise RpcError(f"{self._kind}_not_found", problem, **{self._kind: name})
        return self.items[name]
