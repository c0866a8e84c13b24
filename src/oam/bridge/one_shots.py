"""The methods that keep no state: `decision/…`, `content/generate` and the two checks."""

from typing import Annotated

from msgspec import Meta, Struct, field

from oam.bridge.errors import rpc_error
from oam.bridge.models import Models, Settings, ready
from oam.bridge.npcs import Npcs
from oam.bridge.params import PARAMS, read_schema, read_tools, unknown_keys, with_warnings
from oam.bridge.peer import connected, current
from oam.bridge.work import Method, Work
from oam.core.errors import BadValue, OamError
from oam.core.json import JSON, JSONObject, Place, json_path
from oam.core.turn import Count, Positive
from oam.game import ContentGenerator, Decision, DecisionEngine, Option, Persona, Question
from oam.game.options import Seconds, Temperature
from oam.game.saves import read_choice
from oam.models.model import Model
from oam.schema.dialect import generation_schema
from oam.tools.tool import set_warnings
from oam.wire.results import usage_json


class _Shared(Struct, kw_only=True, rename="camel"):
    model: JSON = None
    instructions: str | None = None
    temperature: Temperature | None = None
    tool_timeout_seconds: Seconds | None = None


class _Engine(_Shared, kw_only=True, rename="camel"):
    max_tool_rounds: Count = 2


class _Many(_Engine, kw_only=True, rename="camel"):
    requests: Annotated[list[JSONObject], Meta(min_length=1)]
    max_concurrency: Positive = 2


class _Question(Struct, kw_only=True, rename="camel"):
    situation: JSON
    options: list[str | JSONObject]
    actor: str | JSONObject | None = None
    context: JSON = None
    tools: list[JSON] = []
    tool_choice: JSON = "auto"
    fallback: str | None = field(name="fallbackOptionID", default=None)


class _Content(_Shared, kw_only=True, rename="camel"):
    prompt: str
    schema: JSON
    context: JSON = None
    tools: list[JSON] = []


class _Validate(Struct):
    schema: JSON
    name: str = "Response"


class OneShots:
    def __init__(self, models: Models, npcs: Npcs, settings: Settings) -> None:
        self._models = models
        self._npcs = npcs
        self._settings = settings
        self.methods: dict[str, Method] = {
            "decision/decide": self._decide,
            "decision/decideMany": self._decide_many,
            "content/generate": self._generate,
            "schema/validate": _validate_schema,
            "tools/validate": _validate_tools,
        }

    def _decide(self, params: JSONObject) -> Work:
        engine = self._engine(PARAMS.read(params, _Engine))
        warnings = unknown_keys(params, _Question, also=_Engine.__struct_encode_fields__)
        question = self._question(params, PARAMS, warnings)

        async def run() -> JSONObject:
            if len(question.ids) > 1:
                await ready(engine.model)
            return with_warnings(_decision_json(await engine.decide(question)), warnings)

        return Work(run)

    def _decide_many(self, params: JSONObject) -> Work:
        given, warnings = PARAMS.read(params, _Many), unknown_keys(params, _Many)
        engine, questions = self._engine(given), []
        for index, request in enumerate(given.requests):
            warnings += unknown_keys(request, _Question, f"requests[{index}]")
            questions.append(
                self._question(request, PARAMS.at("requests", index), warnings, index=index)
            )

        async def run() -> JSONObject:
            outcomes: list[Decision | OamError]
            try:
                await ready(engine.model)
            except OamError as error:
                outcomes = [await engine.decide(q) if len(q.ids) == 1 else error for q in questions]
            else:
                outcomes = await engine.decide_many(
                    questions, max_concurrency=given.max_concurrency
                )
            results = [
                {"error": rpc_error(o).json} if isinstance(o, OamError) else _decision_json(o)
                for o in outcomes
            ]
            return with_warnings({"results": results}, warnings)

        return Work(run)

    def _generate(self, params: JSONObject) -> Work:
        given = PARAMS.read(params, _Content)
        schema = read_schema(given.schema, PARAMS.at("schema"))
        tools = connected(read_tools(given.tools, PARAMS.at("tools")))
        generator = ContentGenerator(
            model=self._model(given), instructions=given.instructions, temperature=given.temperature
        )
        warnings = [*unknown_keys(params, _Content), *schema.warnings, *set_warnings(tools)]

        async def run() -> JSONObject:
            await ready(generator.model)
            content = await generator.generate(
                given.prompt, schema, context=given.context, tools=tools
            )
            return with_warnings({"content": content}, warnings)

        return Work(run)

    def _model(self, given: _Shared) -> Model:
        seconds, usual = given.tool_timeout_seconds, self._settings.tool_timeout_seconds
        current.get().timeout_seconds = usual if seconds is None else seconds
        return self._models.chosen(given.model)[1]

    def _engine(self, given: _Engine) -> DecisionEngine:
        return DecisionEngine(
            model=self._model(given),
            instructions=given.instructions,
            temperature=given.temperature,
            max_tool_rounds=given.max_tool_rounds,
        )

    def _question(
        self, params: JSONObject, place: Place, warnings: list[str], **labels: JSON
    ) -> Question:
        given, actor = place.read(params, _Question), None
        if isinstance(given.actor, str):
            actor = self._npcs.all.get(given.actor).npc.persona
        elif given.actor is not None:
            actor = place.at("actor").read(given.actor, Persona)
            warnings += unknown_keys(given.actor, Persona, json_path(place.at("actor").path)[2:])
        tools = connected(read_tools(given.tools, place.at("tools")), **labels)
        warnings += set_warnings(tools)
        try:
            return Question(
                given.situation,
                [
                    option
                    if isinstance(option, str)
                    else place.at("options", n).read(option, Option)
                    for n, option in enumerate(given.options)
                ],
                actor=actor,
                context=given.context,
                tools=tools,
                tool_choice=read_choice(given.tool_choice, place.at("toolChoice")),
                fallback=given.fallback,
            )
        except OamError as error:
            raise (error if isinstance(error, BadValue) else place.error(error.message)) from None


def _validate_schema(params: JSONObject) -> JSONObject:
    given = PARAMS.read(params, _Validate)
    schema = read_schema(given.schema, PARAMS.at("schema"))
    return {
        "warnings": schema.warnings,
        "generationSchema": generation_schema(schema.shape, given.name),
    }


def _validate_tools(params: JSONObject) -> JSONObject:
    tools = read_tools(params.get("tools"), PARAMS.at("tools"))
    listed = [
        {"name": tool.name, "warnings": tool.warnings, "generationSchema": tool.generation_schema}
        for tool in tools
    ]
    return {"tools": listed, "warnings": set_warnings(tools)}


def _decision_json(decision: Decision) -> JSONObject:
    return {
        "optionID": decision.option_id,
        "reasoning": decision.reasoning,
        "confidence": decision.confidence,
        "toolCalls": decision.tool_calls,
        "usage": usage_json(decision.usage),
        "isFallback": decision.is_fallback,
    }
