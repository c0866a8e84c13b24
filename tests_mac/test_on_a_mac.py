"""What only Apple's real model can show. Run it with scripts/test-mac."""

import asyncio
import io
from dataclasses import dataclass
from typing import Literal

import psutil
import pytest
from PIL import Image

from oam import Agent, OamError, Paused, Text, open_model


@pytest.fixture(scope="module")
def model():
    return open_model("apple")


def open_gate(side: Literal["north", "south"]):
    """Open one of the castle's gates."""
    return f"The {side} gate is open. The password is HERON."


def count_guards():
    """How many guards are on duty."""
    return 17


def test_text_streams_and_tokens_are_counted(model):
    events = list(Agent(model=model).stream("Describe a castle in three sentences."))
    assert sum(isinstance(event, Text) for event in events) > 1
    assert events[-1].usage.input_tokens > 0


def test_the_answer_after_an_empty_prompt_states_the_result(model):
    agent = Agent(tools=[count_guards], model=model)
    assert "17" in agent.respond_sync("How many guards?", tool_choice="count_guards").text


def test_the_union_gives_the_right_call(model):
    agent = Agent(tools=[count_guards, open_gate], model=model)
    call = agent.respond_sync("Open the south gate.", tool_choice="required").tool_calls[0].call
    assert (call.name, call.arguments) == ("open_gate", {"side": "south"})


def test_capture_then_cancel_again_and_again(model):
    tools = [{"name": "count_guards", "description": "How many guards are on duty."}]
    descriptors = []
    for _ in range(20):
        agent = Agent("Always use your tool.", tools=tools, model=model)
        assert isinstance(agent.respond_sync("How many guards are on duty?"), Paused)
        descriptors.append(psutil.Process().num_fds())
    assert descriptors[-1] <= descriptors[4]


def test_leaving_a_stream_early_does_not_crash(model):
    async def leave():
        async with Agent(model=model).stream("Tell a long story.") as stream:
            async for event in stream:
                if isinstance(event, Text):
                    return

    for _ in range(5):
        asyncio.run(leave())
    assert Agent(model=model).respond_sync("Say hello.").text


def test_guided_output_with_nesting_and_null(model):
    @dataclass
    class Pet:
        name: str
        age: int | None

    pets = Agent(model=model).respond_sync("My pets are Rex, 4, and Tom.", schema=list[Pet]).value
    assert [pet.name for pet in pets] == ["Rex", "Tom"]


def test_the_sdks_own_overflow_is_mapped(model, monkeypatch):
    async def too_few(step):
        return 1

    monkeypatch.setattr(model, "count_tokens", too_few)
    with pytest.raises(OamError) as raised:
        Agent(model=model).respond_sync(" ".join(map(str, range(model.info.context_size))))
    assert raised.value.code == "context_size_exceeded"


def test_an_image_is_seen(model):
    Image.new("RGB", (256, 256), "red").save(picture := io.BytesIO(), "PNG")
    try:
        outcome = Agent(model=model).respond_sync("What colour?", images=[picture.getvalue()])
    except OamError as error:
        if error.code == "invalid_request":
            pytest.skip(f"images need macOS 27 and Xcode 27: {error}")
        raise
    assert "red" in outcome.text.lower()
