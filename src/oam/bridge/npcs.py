"""The `npc/…` methods."""

from msgspec import Struct
from msgspec.structs import replace

from oam.bridge.errors import timestamp
from oam.bridge.models import Models, Settings, ready, warming
from oam.bridge.params import PARAMS, ClientTool, read_tools, unknown_keys, with_warnings
from oam.bridge.peer import connected, current
from oam.bridge.registry import Registry
from oam.bridge.work import Lane, Method, Outcome, Work, after
from oam.bridge.worlds import Worlds
from oam.core.events import ToolCallStarted
from oam.core.json import JSON, JSONObject, Place
from oam.game import NPC, Memory, NPCOptions, Persona, Reply, WorldState, saves
from oam.game.options import Seconds
from oam.game.paths import merged
from oam.tools.tool import set_warnings
from oam.wire.results import usage_json

MAX_NPCS = 128
_TIMEOUT = "toolTimeoutSeconds"


class Character(Struct):
    npc: NPC
    kind: str
    definitions: JSON
    """The client's tools, as it sent them."""
    timeout_seconds: float
    lane: Lane
    created_at: str


class _Setting(Struct, kw_only=True):
    npc: JSON = None
    tools: list[JSON] = []
    world: str | None = None
    options: JSONObject = {}
    model: JSON = None
    prewarm: bool = False


class _Create(_Setting, kw_only=True):
    persona: JSONObject
    memory: JSONObject = {}


class _Restore(_Setting, kw_only=True):
    state: JSONObject


class _Talk(Struct, rename="camel"):
    npc: str
    line: str
    context: JSON = None
    stream: bool = False
    tool_choice: JSON = None


class _Update(Struct):
    npc: str
    persona: JSONObject = {}
    options: JSONObject = {}
    memory: JSONObject = {}
    tools: list[JSON] | None = None


class _Switches(Struct, rename="camel"):
    settle: bool = True
    clear_memory: bool = False


class _Timeout(Struct, rename="camel"):
    tool_timeout_seconds: Seconds | None = None


class Npcs:
    def __init__(self, models: Models, worlds: Worlds, settings: Settings) -> None:
        self.all: Registry[Character] = Registry("npc", "npc", MAX_NPCS)
        self._models = models
        self._worlds = worlds
        self._settings = settings
        worlds.count_npcs = lambda world: sum(c.npc.world is world for c in self.all.items.values())
        self.methods: dict[str, Method] = {
            "npc/create": self._create,
            "npc/restore": self._restore,
            "npc/talk": self._talk,
            "npc/bark": self._bark,
            "npc/state": self._state,
            "npc/update": self._update,
            "npc/reset": self._reset,
            "npc/cancel": self._cancel,
            "npc/delete": self._delete,
            "npc/list": self._list,
        }

    def _create(self, params: JSONObject) -> Outcome:
        given = PARAMS.read(params, _Create)
        kind, model = self._models.chosen(given.model)
        npc = NPC(
            PARAMS.at("persona").read(given.persona, Persona),
            tools=connected(read_tools(given.tools, PARAMS.at("tools"))),
            world=self._world(given.world),
            memory=PARAMS.at("memory").read(given.memory, Memory),
            options=saves.read_options(given.options, PARAMS.at("options")),
            model=model,
        )
        return self._add(npc, kind, given, _unknown(params, _Create))

    def _restore(self, params: JSONObject) -> Outcome:
        state, warnings = PARAMS.read(params, _Restore).state, _unknown(params, _Restore)
        if "persona" not in state and isinstance(state.get("state"), dict):
            state = state["state"]
        saved = {key: state.get(key) for key in ("tools", "options", "world")}
        if (
            "world" not in params
            and isinstance(saved["world"], str)
            and saved["world"] not in self._worlds.all.items
        ):
            warnings.append(f"the saved world {saved.pop('world')!r} is gone, so the NPC has none")
        given = PARAMS.read(
            saved | params | {"npc": params.get("npc") or state.get("npc")}, _Restore
        )
        kind, model = self._models.chosen(given.model)
        tools_place = PARAMS.at("tools").leniently("tools" not in params)
        npc = NPC.restore(
            state,
            tools=connected(read_tools(given.tools, tools_place)),
            world=self._world(given.world),
            options=saves.read_options(given.options, PARAMS.at("options")),
            model=model,
        )
        return self._add(npc, kind, given, warnings)

    def _add(self, npc: NPC, kind: str, given: _Setting, warnings: list[str]) -> Outcome:
        timeout = self._timeout(given.options, PARAMS.at("options"))
        character = Character(npc, kind, given.tools, timeout, Lane(), timestamp())
        tools = npc.all_tools
        warnings += set_warnings(tools) + self._models.warnings(npc.model)
        names = [tool.name for tool in tools]
        result = {"npc": self.all.add(given.npc, character), "tools": names, "warnings": warnings}
        return warming(npc.model, npc.prewarm, result, character.lane) if given.prewarm else result

    def _world(self, name: str | None) -> WorldState | None:
        return None if name is None else self._worlds.all.get(name).state

    def _timeout(self, options: JSONObject, place: Place) -> float:
        seconds = place.read(options, _Timeout).tool_timeout_seconds
        return self._settings.tool_timeout_seconds if seconds is None else seconds

    def _talk(self, params: JSONObject) -> Work:
        name, character = self.all.named(params)
        given, npc, exchange = PARAMS.read(params, _Talk), character.npc, current.get()
        choice = given.tool_choice
        choice = None if choice is None else saves.read_choice(choice, PARAMS.at("toolChoice"))
        exchange.about(npc=name)
        exchange.event_method = "npc/event" if given.stream else None

        async def run() -> JSONObject:
            exchange.timeout_seconds = character.timeout_seconds
            await ready(npc.model)
            clients = {tool.name for tool in npc.tools if isinstance(tool, ClientTool)}
            async with npc.stream(given.line, context=given.context, tool_choice=choice) as events:
                async for event in events:
                    if isinstance(event, Reply):
                        result = {"npc": name} | _reply_json(event)
                    elif isinstance(event, ToolCallStarted) and event.call.name in clients:
                        await exchange.emit(replace(event, execution="client"))
                    else:
                        await exchange.emit(event)
            return with_warnings(result, unknown_keys(params, _Talk))

        return Work(run, character.lane)

    def _bark(self, params: JSONObject) -> Work:
        name, character = self.all.named(params)

        async def run() -> JSONObject:
            await ready(character.npc.model)
            return {"npc": name, "line": await character.npc.bark(params.get("situation"))}

        return Work(run)

    def _state(self, params: JSONObject) -> Outcome:
        name, character = self.all.named(params)

        def result() -> JSONObject:
            state: JSONObject = character.npc.state() | {
                "npc": name,
                "tools": character.definitions,
            }
            state["options"][_TIMEOUT] = _plain_number(character.timeout_seconds)
            return {
                "npc": name,
                "state": state | {"world": self._worlds.name_of(character.npc.world)},
            }

        async def run() -> JSONObject:
            await character.npc.settle()
            return result()

        return Work(run, character.lane) if PARAMS.read(params, _Switches).settle else result()

    def _update(self, params: JSONObject) -> Work:
        name, character = self.all.named(params)
        given, npc = PARAMS.read(params, _Update), character.npc
        tools = (
            None if given.tools is None else connected(read_tools(given.tools, PARAMS.at("tools")))
        )

        async def run() -> JSONObject:
            await npc.settle()
            persona = merged(saves.as_json(npc.persona), given.persona)
            memory = merged(saves.as_json(npc.memory), given.memory)
            present = saves.options_json(npc.options) | {_TIMEOUT: character.timeout_seconds}
            if "toolChoice" in given.options:  # one object must not be merged into the other
                del present["toolChoice"]
            options = merged(present, given.options)
            checked = (
                PARAMS.at("persona").read(persona, Persona),
                PARAMS.at("memory").read(memory, Memory),
                self._timeout(options, PARAMS.at("options")),
            )
            npc.configure(
                npc.tools if tools is None else tools,
                saves.read_options(options, PARAMS.at("options")),
            )
            npc.persona, npc.memory, character.timeout_seconds = checked
            character.definitions = character.definitions if tools is None else given.tools
            return {"npc": name, "warnings": _unknown(params, _Update) + set_warnings(tools or ())}

        return Work(run, character.lane)

    def _reset(self, params: JSONObject) -> Work:
        name, character = self.all.named(params)
        clear_memory = PARAMS.read(params, _Switches).clear_memory

        async def run() -> JSONObject:
            await character.npc.settle()
            character.npc.reset(clear_memory=clear_memory)
            return {"npc": name}

        return Work(run, character.lane)

    def _cancel(self, params: JSONObject) -> Outcome:
        name, character = self.all.named(params)
        return after(character.lane.tasks, {"npc": name, "cancelled": len(character.lane.cancel())})

    def _delete(self, params: JSONObject) -> Outcome:
        name, character = self.all.named(params)
        del self.all.items[name]
        character.lane.cancel()
        character.npc.close()
        return after(character.lane.tasks, {"npc": name, "deleted": True})

    def _list(self, params: JSONObject) -> JSONObject:
        def entry(name: str, character: Character) -> JSONObject:
            npc = character.npc
            return (
                {"npc": name, "name": npc.persona.name, "role": npc.persona.role}
                | {"world": self._worlds.name_of(npc.world), "model": character.kind}
                | {"tools": [tool.name for tool in npc.tools], "turnCount": npc.turn_count}
                | {"relationship": npc.memory.relationship}
                | character.lane.status
                | {"createdAt": character.created_at}
            )

        return {"npcs": [entry(*item) for item in self.all.items.items()]}


def _unknown(params: JSONObject, shape: type[Struct]) -> list[str]:
    return [
        *unknown_keys(params, shape),
        *unknown_keys(params.get("persona"), Persona, "persona"),
        *unknown_keys(params.get("memory"), Memory, "memory"),
        *unknown_keys(params.get("options"), NPCOptions, "options", also=[_TIMEOUT]),
    ]


def _plain_number(seconds: float) -> float:
    return int(seconds) if seconds % 1 == 0 else seconds


def _reply_json(reply: Reply) -> JSONObject:
    return {
        "line": reply.line,
        "emotion": reply.emotion,
        "playerOptions": reply.player_options,
        "endsConversation": reply.ends_conversation,
        "toolCalls": reply.tool_calls,
        "relationship": reply.relationship,
        "isFallback": reply.is_fallback,
        "truncated": reply.truncated,
        "usage": usage_json(reply.usage),
    }
