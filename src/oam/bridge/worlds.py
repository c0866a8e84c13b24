"""The `world/…` methods."""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from oam.bridge.errors import RpcError, timestamp
from oam.bridge.params import PARAMS, unknown_keys, with_warnings
from oam.bridge.peer import Peer
from oam.bridge.registry import Registry
from oam.bridge.work import Method
from oam.core.json import JSON, JSONObject
from oam.game.paths import WorldError, parse_path
from oam.game.world import Change, WorldState

MAX_WORLDS = 64
MAX_WORLD_BYTES = 60 * 2**20
"""Its snapshot fits in a line to the bridge."""
MAX_SUBSCRIPTIONS = 256


class World(Struct):
    state: WorldState
    created_at: str


class _Subscription(Struct):
    world: str
    path: str
    end: Callable[[], object] = lambda: None


class _Create(Struct):
    world: JSON = None
    state: JSONObject = {}


class _At(Struct):
    path: str = ""


class Worlds:
    def __init__(self, peer: Peer) -> None:
        self.all: Registry[World] = Registry("world", "w", MAX_WORLDS)
        self.count_npcs: Callable[[WorldState], int] = lambda _: 0
        self._peer = peer
        self._subscriptions: Registry[_Subscription] = Registry(
            "subscription", "sub", MAX_SUBSCRIPTIONS
        )
        self.methods: dict[str, Method] = {
            "world/create": self._create,
            "world/get": self._at_path(_get),
            "world/set": self._at_path(_set),
            "world/merge": self._at_path(_merge),
            "world/remove": self._at_path(_remove),
            "world/snapshot": self._snapshot,
            "world/delete": self._delete,
            "world/list": self._list,
            "world/subscribe": self._subscribe,
            "world/unsubscribe": self._unsubscribe,
        }

    def name_of(self, state: WorldState | None) -> str | None:
        return next((name for name, w in self.all.items.items() if w.state is state), None)

    def _create(self, params: JSONObject) -> JSONObject:
        given = PARAMS.read(params, _Create)
        state = WorldState(given.state, max_bytes=MAX_WORLD_BYTES)
        name = self.all.add(given.world, World(state, timestamp()))
        return with_warnings({"world": name, "version": 0}, unknown_keys(params, _Create))

    def _at_path(
        self, act: Callable[[WorldState, str, JSONObject], JSONObject]
    ) -> Callable[[JSONObject], JSONObject]:
        def method(params: JSONObject) -> JSONObject:
            name, world = self.all.named(params)
            path = PARAMS.read(params, _At).path
            try:
                result = act(world.state, path, params)
            except WorldError as error:
                raise RpcError("world_error", error.message, world=name, path=path) from None
            return {"world": name, "path": path} | result | {"version": world.state.version}

        return method

    def _snapshot(self, params: JSONObject) -> JSONObject:
        name, world = self.all.named(params)
        return {"world": name, "state": world.state.view, "version": world.state.version}

    def _delete(self, params: JSONObject) -> JSONObject:
        name, _ = self.all.named(params)
        ended = [*map(self._unsubscribe, self._subscribed(name))]
        del self.all.items[name]
        return {"world": name, "deleted": True, "endedSubscriptions": len(ended)}

    def _list(self, params: JSONObject) -> JSONObject:
        worlds = [
            {"world": name, "version": world.state.version, "npcs": self.count_npcs(world.state)}
            | {"subscriptions": self._subscribed(name), "createdAt": world.created_at}
            for name, world in self.all.items.items()
        ]
        return {"worlds": worlds}

    def _subscribed(self, world: str) -> list[JSONObject]:
        return [
            {"world": world, "subscription": name, "path": subscription.path}
            for name, subscription in self._subscriptions.items.items()
            if subscription.world == world
        ]

    def _subscribe(self, params: JSONObject) -> JSONObject:
        checked = self._at_path(_check)(params)
        subscription = _Subscription(checked["world"], checked["path"])
        labels = {
            "world": checked["world"],
            "subscription": self._subscriptions.add(None, subscription),
        }

        def notify(change: Change) -> None:
            self._peer.send(method="world/changed", params=labels | msgspec.to_builtins(change))

        subscription.end = self.all.get(checked["world"]).state.subscribe(notify, subscription.path)
        return labels | {"path": subscription.path}

    def _unsubscribe(self, params: JSONObject) -> JSONObject:
        name, subscription = self._subscriptions.named(params)
        del self._subscriptions.items[name]
        subscription.end()
        where = {"world": subscription.world, "path": subscription.path}
        return {"subscription": name} | where | {"unsubscribed": True}


def _check(world: WorldState, path: str, params: JSONObject) -> JSONObject:
    parse_path(path)
    return {}


def _get(world: WorldState, path: str, params: JSONObject) -> JSONObject:
    return {"value": world.get(path), "exists": path in world}


def _set(world: WorldState, path: str, params: JSONObject) -> JSONObject:
    if "value" not in params:
        raise PARAMS.at("value").error("it is required")
    world.set(path, params["value"])
    return {}


def _merge(world: WorldState, path: str, params: JSONObject) -> JSONObject:
    if params.get("patch") is None:
        raise PARAMS.at("patch").error("it is required")
    world.merge(params["patch"], path)
    return {}


def _remove(world: WorldState, path: str, params: JSONObject) -> JSONObject:
    if params.get("path") is None:
        raise PARAMS.at("path").error("it is required")
    old = world.get(path)
    return {"removed": world.remove(path), "oldValue": old}
