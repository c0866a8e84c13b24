"""Apple's unmodified Python layer over a stand-in for its native side."""

import asyncio
import gc
import json
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import downloads
from support.apple_rules import check_schema
from support.command import tool, wait_until
from support.pictures import data_url, described, png

from oam import Agent, OamError, Paused, Text, open_model
from oam.models.apple.lowering import Lowered
from oam.schema.schema import Schema

GATE = tool("open_gate", properties={"side": {"enum": ["north", "south"]}})
LAMP = tool("light_lamp")
NORTH = {"side": "north"}


@pytest.fixture(scope="module")
def sdk():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder := downloads.apple_sdk())
        yield folder
    for name in [name for name in sys.modules if name.startswith("apple_fm_sdk")]:
        del sys.modules[name]  # or `system` would mean Apple's model in later tests


@pytest.fixture
def native(sdk):
    from apple_fm_sdk import _ctypes_bindings as native

    native.reset()
    yield native
    assert native.state.faults == []


@pytest.fixture
def mac(native):
    return native.state


@pytest.fixture
def on_mac(oam, sdk):
    def run(*arguments, **state):
        return oam(*arguments, env={"PYTHONPATH": str(sdk), "APPLE_STAND_IN": json.dumps(state)})

    return run


def agent(*tools, **options):
    return Agent("Guard the gate.", tools=tools, model="apple", **options)


def code_of(action):
    with pytest.raises(OamError) as raised:
        action()
    return raised.value.code


def test_system_is_apples_model_with_its_real_window(on_mac):
    report = on_mac("available").json
    assert (report["variant"], report["contextSize"]) == ("Apple Foundation Model", 4096)
    assert on_mac("respond", "Hi", replies=[{"text": "Hello."}]).stdout == "Hello.\n"


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"unavailable": 0}, "apple_intelligence_not_enabled"),
        ({"unavailable": 1}, "device_not_eligible"),
        ({"unavailable": 2}, "model_not_ready"),
        ({"unavailable": 255}, "unknown"),
        ({"context_size": 0}, "model_not_ready"),
    ],
)
def test_unavailable_with_its_reason(on_mac, state, reason):
    run = on_mac("available", "--model", "apple", **state)
    assert (run.exit_code, run.json["reason"]) == (3, reason)


def test_system_falls_back_to_the_local_default_but_apple_does_not(on_mac):
    assert "oam models pull" in on_mac("available", unavailable=0).json["message"]
    assert on_mac("respond", "--model", "apple", "Hi", unavailable=0).exit_code == 3


def test_an_sdk_that_does_not_load_gives_install_advice(oam):
    oam.write("broken/apple_fm_sdk/__init__.py", "raise ImportError('no bindings')")
    run = oam("respond", "--model", "apple", "Hi", env={"PYTHONPATH": "broken"})
    assert run.exit_code == 3
    assert "`apple` extra" in run.stderr


def test_text_streams_without_blocking_the_event_loop(mac):
    mac.replies = [{"snapshots": ["", "Wel", "Welcome \ufffd", "Welcome ☃ in"], "wait": 0.05}]

    async def turn():
        ticks = 0

        async def tick():
            nonlocal ticks
            while True:
                await asyncio.sleep(0.005)
                ticks += 1

        ticking = asyncio.create_task(tick())
        events = [event async for event in agent(GATE).stream("Hi\0there", tool_choice="none")]
        ticking.cancel()
        return events, ticks

    events, ticks = asyncio.run(turn())
    assert [e.delta for e in events if isinstance(e, Text)] == ["Wel", "come ", "☃ in"]
    assert events[-1].usage.output_tokens == 3
    assert ticks > 3
    (request,) = mac.requests
    assert (request.prompt, request.tools, request.version) == ("Hi there", {}, 1)
    assert "tools" not in request.entries[0]


def test_auto_captures_a_round_and_goes_on_with_an_empty_prompt(mac):
    mac.replies = [{"calls": [("open_gate", NORTH), ("light_lamp", {})]}, {"text": "Enter."}]
    guard = agent(GATE, LAMP)
    paused = guard.respond_sync("Let me in")
    assert sorted(call.name for call in paused.calls) == ["light_lamp", "open_gate"]
    assert guard.resume_sync({call.id: "done" for call in paused.calls}).text == "Enter."
    first, second = mac.requests
    side = {"type": "string", "optional": False, "enum": ["north", "south"]}
    assert first.tools == {"open_gate": {"side": side}, "light_lamp": {}}
    roles = [entry["role"] for entry in second.entries]
    assert (roles, second.prompt) == (["instructions", "user", "response", "tool", "tool"], "")


def test_a_refused_empty_prompt_is_tried_again_with_words(mac):
    mac.replies = [{"calls": [("light_lamp", {})]}, {"error": (255, "?")}, {"text": "Lit."}]
    guard = agent(LAMP)
    (call,) = guard.respond_sync("Light it").calls
    assert guard.resume_sync({call.id: "ok"}).text == "Lit."
    assert [bool(request.prompt) for request in mac.requests] == [True, False, True]


def test_native_tools_carry_bounds_optionals_and_nested_objects(mac):
    stop = {"type": "object", "properties": {"town": {"type": "string"}}, "required": ["town"]}
    properties = {
        "days": {"type": "integer", "exclusiveMinimum": 0, "maximum": 9},
        "stops": {"type": "array", "items": stop, "maxItems": 3},
        "note": {"type": ["string", "null"]},
        "extra": {},
    }
    mac.replies = [{"calls": [("plan", {"days": 2, "stops": [], "extra": '{"a": 1}'})]}]
    (call,) = agent(tool("plan", properties=properties)).respond_sync("Plan").calls
    assert call.arguments == {"days": 2, "stops": [], "note": None, "extra": {"a": 1}}
    rules = mac.requests[0].tools["plan"]
    assert (rules["days"]["minimum"], rules["days"]["maximum"]) == (1, 9)
    assert (rules["stops"]["type"], rules["note"]["optional"]) == ("array<Part0>", True)


def test_a_tool_that_cannot_be_native_is_chosen_from_an_enum(mac):
    grid = tool("draw", properties={"dots": {"type": "array", "items": {"type": "boolean"}}})
    mac.replies = [{"json": {"tool": "draw"}}, {"json": {"dots": [False]}}]
    assert agent(grid).respond_sync("Draw").calls[0].arguments == {"dots": [False]}
    mac.replies = [{"json": {"tool": "respond_directly"}}, {"text": "Hello."}]
    assert agent(grid).respond_sync("Hi").text == "Hello."


def test_a_named_choice_generates_only_the_arguments(mac):
    mac.replies = [{"json": NORTH}]
    (call,) = agent(GATE, LAMP).respond_sync("Hi", tool_choice="open_gate").calls
    (request,) = mac.requests
    assert (call.arguments, request.tools, request.schema["x-order"]) == (NORTH, {}, ["side"])
    assert "open_gate" in request.entries[0]["contents"][0]["text"]
    assert agent(GATE, LAMP).respond_sync("Hi", tool_choice="light_lamp").calls[0].arguments == {}
    assert len(mac.requests) == 1


def test_required_is_one_union_or_else_a_name_and_then_arguments(mac):
    mac.replies = [{"json": {"open_gate": NORTH}}]
    assert agent(GATE, LAMP).respond_sync("Hi", tool_choice="required").calls[0].arguments == NORTH
    assert len(mac.requests[0].schema["anyOf"]) == 2
    refusal = {"error": (255, "NSCocoaErrorDomain 4864")}
    mac.replies = [refusal, {"json": {"tool": "open_gate"}}, {"json": NORTH}]
    assert agent(GATE, LAMP).respond_sync("Hi", tool_choice="required").calls[0].arguments == NORTH


def test_explicit_may_decline(mac):
    mac.replies = [{"json": {"tool": "respond_directly"}}, {"text": "Good day."}]
    assert agent(GATE).respond_sync("Hi", tool_choice="explicit").text == "Good day."


def test_guided_output_keeps_falsy_values_and_is_checked(mac):
    mac.replies = [{"json": {"value": []}}]
    assert agent().respond_sync("None", schema=list[int]).value == []
    mac.replies = [{"json": {"value": "x"}}, {"json": {"value": "A1"}}]
    outcome = agent().respond_sync("A code", schema={"type": "string", "pattern": "^A[0-9]$"})
    assert outcome.value == "A1"
    assert "^A[0-9]$" in mac.requests[-1].schema["properties"]["value"]["description"]
    assert "refused" in mac.requests[-1].prompt


def test_tools_come_before_a_structured_answer(mac):
    mac.replies = [{"text": "No call."}, {"json": {"value": 3}}]
    assert agent(GATE).respond_sync("Count", schema=int).value == 3


def test_the_token_limit_is_noticed(mac):
    mac.replies = [{"text": "one two three"}, {"error": (6, "cut")}]
    assert agent().respond_sync("Go", max_tokens=3).truncated
    with pytest.raises(OamError, match="cut off at the limit of 3"):
        agent().respond_sync("Go", max_tokens=3, schema=list[int])


@pytest.mark.parametrize("route", ["stream", "respond", "guided"])
@pytest.mark.parametrize(
    ("error", "code"),
    [
        ((1, ""), "context_size_exceeded"),
        ((2, ""), "model_unavailable"),
        ((3, ""), "guardrail_violation"),
        ((4, ""), "invalid_schema"),
        ((5, ""), "unsupported_language"),
        ((6, ""), "generation_failed"),
        ((7, ""), "rate_limited"),
        ((8, ""), "rate_limited"),
        ((9, ""), "refusal"),
        ((10, ""), "invalid_schema"),
        ((255, "May contain unsafe content"), "guardrail_violation"),
        ((255, "Exceeds the maximum allowed context"), "context_size_exceeded"),
        ((255, "Who knows"), "generation_failed"),
    ],
)
def test_errors_are_mapped_on_every_route(mac, route, error, code):
    mac.replies = [{"error": error}]
    guard = agent(*[GATE] * (route == "respond"), max_attempts=1)
    assert (
        code_of(lambda: guard.respond_sync("Hi", schema=int if route == "guided" else None)) == code
    )
    assert mac.requests[0].route == route


@pytest.mark.parametrize("counts", [True, False])
def test_an_overflow_is_refused_before_the_model_runs(mac, counts):
    mac.counts = counts
    assert code_of(lambda: agent().respond_sync("word " * 5000)) == "context_size_exceeded"
    assert mac.requests == []


def test_permissive_guardrails_and_sampling(mac):
    mac.replies = [{"text": "a"}] * 2
    Agent(model=open_model("apple", permissive=True)).respond_sync("Hi", temperature=0)
    Agent(model="apple").respond_sync("Hi", temperature=0.5, max_tokens=9)
    assert [request.guardrails for request in mac.requests] == [1, 0]
    assert mac.requests[0].options["sampling"] == {"mode": "greedy"}
    assert mac.requests[1].options == {"temperature": 0.5, "maximum_response_tokens": 9}


def test_images_reach_the_model_now_and_from_a_saved_conversation(mac, tmp_path):
    mac.replies = [{"text": "Red."}, {"text": "Still red."}]
    viewer = agent()
    viewer.respond_sync("Colour?", images=[png()])
    viewer.save(tmp_path / "saved.json")
    Agent(model="apple", history=tmp_path / "saved.json").respond_sync("Sure?")
    first, second = mac.requests
    assert [*map(described, first.images)] == [("JPEG", (40, 20))]
    assert described(second.entries[1]["contents"][1]["attachment"]["data"]) == ("JPEG", (40, 20))
    mac.takes_images = False
    assert code_of(lambda: agent().respond_sync("Colour?", images=[png()])) == "invalid_request"


def test_the_server_runs_on_it(mac, serve):
    mac.replies = [{"json": NORTH}]
    image = {"type": "image_url", "image_url": {"url": data_url(png())}}
    messages = [{"role": "user", "content": [image]}]
    reply = serve(open_model("apple")).chat(messages, tools=[GATE], tool_choice="required").json()
    assert reply["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "open_gate"
    assert len(mac.requests[0].images) == 1


@pytest.mark.parametrize("route", ["stream", "respond", "guided"])
def test_cancelling_reaches_the_native_side_and_crashes_nothing(mac, route):
    mac.replies = [{"text": "Wel", "json": {}, "wait": 60}]

    async def cancel():
        guard = agent(*[GATE] * (route == "respond"))
        turn = asyncio.create_task(guard.respond("Hi", schema=int if route == "guided" else None))
        await asyncio.to_thread(wait_until, lambda: mac.requests)
        turn.cancel()
        await asyncio.wait([turn])

    asyncio.run(cancel())
    gc.collect()
    wait_until(lambda: mac.cancels == 1)
    from oam.models.apple import repairs

    wait_until(lambda: not repairs._open_streams)


def test_2000_steps_leak_no_handle_or_descriptor(native):
    class Anything(list):
        def pop(self, _):
            request = native.state.requests.pop()
            calls = [("open_gate", NORTH)] if request.prompt == "call" else []
            error = (3, "no") if request.prompt.startswith("fail") else None
            return {"text": "Hi", "json": NORTH, "calls": calls, "error": error}

    kinds = [
        ("text", {"tool_choice": "none"}),
        ("picture", {"tool_choice": "none", "images": [png()]}),
        ("talk", {}),
        ("call", {}),
        ("fail", {}),
        ("fail", {"tool_choice": "none"}),
        ("named", {"tool_choice": "open_gate"}),
        ("fail", {"tool_choice": "open_gate"}),
    ]
    model = open_model("apple")

    async def run(count):
        turns = [
            Agent(tools=[GATE], model=model).respond(prompt, **options)
            for prompt, options in kinds * (count // len(kinds))
        ]
        return await asyncio.gather(*turns, return_exceptions=True)

    def held():
        model.close()
        gc.collect()
        return len(native.handles), psutil.Process().num_fds()

    native.state.replies = Anything()
    before = held()
    for _ in range(25):
        outcomes = asyncio.run(run(80))
        assert sum(isinstance(outcome, Paused) for outcome in outcomes) == 20
        assert sum(isinstance(outcome, Exception) for outcome in outcomes) == 30
    del outcomes
    assert held() == before


LEAVES = st.sampled_from(
    [
        {},
        {"type": "null"},
        {"type": "string", "format": "date", "title": "Day"},
        {"type": ["integer", "null"], "exclusiveMaximum": 10**30},
        {"type": "number", "multipleOf": 0.5, "default": 1},
        {"enum": [1, "a", None]},
        {"const": "x"},
        {"type": "object"},
        {"type": "object", "additionalProperties": {"type": "boolean"}},
        {"$ref": "#/$defs/node"},
        {"$ref": "#/$defs/nest"},
    ]
)
NAMES = st.sampled_from(["a_b", "aB", "title", "properties", "x-json-text", "é"])
SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds(lambda items: {"type": "array", "items": items}, inner)
        | st.builds(lambda items: {"type": "array", "prefixItems": [items]}, inner)
        | st.builds(lambda branches: {"anyOf": branches}, st.lists(inner, min_size=2, max_size=3))
        | st.builds(
            lambda members: {"type": "object", "properties": members, "required": [*members][:1]},
            st.dictionaries(NAMES, inner, min_size=1),
        )
    ),
    max_leaves=8,
)
DEFINITIONS = {
    "node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}},
    "nest": {"type": "array", "items": {"$ref": "#/$defs/nest"}},
}


@given(SCHEMAS)
def test_any_schema_becomes_one_that_apple_takes(schema):
    check_schema(Lowered(Schema(schema | {"$defs": DEFINITIONS}).shape).dialect("Response"))
