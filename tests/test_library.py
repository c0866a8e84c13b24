"""Python functions as tools, and Python types as answers."""

import asyncio
import datetime
import enum
import functools
import inspect
from dataclasses import dataclass
from typing import Annotated, Literal

import pydantic
import pytest
from support.command import calls

import oam
from oam import Agent, Completed, OamError, Partial, ScriptedModel, function_tool


class Cabin(enum.Enum):
    ECONOMY = "economy"
    FIRST = "first"


@dataclass
class Stop:
    city: str
    day: datetime.date


class Verdict(pydantic.BaseModel):
    reason: str
    score: int = pydantic.Field(ge=1, le=5)

    @pydantic.field_validator("reason")
    @classmethod
    def is_given(cls, reason):
        if not reason:
            raise ValueError("give a reason")
        return reason


def book(
    stops: list[Stop],
    /,
    cabin: Cabin = Cabin.ECONOMY,
    *,
    schema: Annotated[int, pydantic.Field(ge=1, description="Seat plan.")] = 1,
    _meal: Literal["fish", "none"] | None = None,
):
    """Book a trip.

    It is paid for
    at once.

    Args:
        stops: Where to go,
            in order.
    """
    return {"last": stops[-1], "weekday": stops[-1].day.weekday(), "cabin": cabin, "plan": schema}


def called(function, name, **arguments):
    model = ScriptedModel([calls(name, **arguments), {"text": "Done."}])
    return Agent(tools=[function], model=model).respond_sync("Go").tool_calls[0]


def test_the_signature_and_the_docstring_make_the_schema():
    tool = function_tool(book)
    assert (tool.name, tool.description) == ("book", "Book a trip. It is paid for at once.")
    schema = tool.definition["function"]["parameters"]
    assert (list(schema["properties"]), schema["required"]) == (
        ["stops", "cabin", "schema", "_meal"],
        ["stops"],
    )
    assert schema["properties"]["stops"]["description"] == "Where to go, in order."
    assert schema["properties"]["schema"]["description"] == "Seat plan."
    assert schema["properties"]["schema"]["minimum"] == 1


def test_arguments_arrive_typed_and_results_leave_as_json():
    stop = {"city": "Oslo", "day": "2024-02-29"}
    record = called(book, "book", stops=[stop], cabin="first")
    assert record.output == {"last": stop, "weekday": 3, "cabin": "first", "plan": 1}


def test_methods_partials_and_callable_objects_are_tools():
    class Counter:
        def add(self, amount: int):
            return amount + 1

        def __call__(self, amount: int):
            return amount + 2

    def lookup(key: str, token: str):
        return key + token

    assert called(Counter().add, "add", amount=1).output == 2
    assert called(Counter(), "Counter", amount=1).output == 3
    secret = functools.partial(lookup, token="!")
    assert called(secret, "lookup", key="a").output == "a!"
    assert "token" not in function_tool(secret).parameters.shape["properties"]


def test_an_exception_is_an_error_that_the_model_reads():
    def divide(by: int):
        return 1 // by

    record = called(divide, "divide", by=0)
    assert record.is_error
    assert record.output.startswith("ZeroDivisionError: ")


def test_what_cannot_be_a_tool_says_why():
    def connect(loop: asyncio.Event): ...

    with pytest.raises(OamError, match="tool 'connect'"):
        function_tool(connect)
    with pytest.raises(OamError, match="not a tool name"):
        function_tool(lambda: 1)
    assert function_tool(lambda: 1, name="one").name == "one"


@pytest.mark.parametrize(
    ("schema", "answer", "value"),
    [
        (Stop, {"city": "Oslo", "day": "2024-02-29"}, Stop("Oslo", datetime.date(2024, 2, 29))),
        (Verdict, {"reason": "Fine", "score": 4}, Verdict(reason="Fine", score=4)),
        (Cabin, "first", Cabin.FIRST),
        ({"type": "null"}, None, None),
    ],
)
def test_the_answer_has_the_type_that_was_asked_for(schema, answer, value):
    outcome = Agent(model=ScriptedModel([{"json": answer}])).respond_sync("Go", schema=schema)
    assert (outcome.value, outcome.structured) == (value, True)


def test_a_models_own_validators_count():
    model = ScriptedModel({"fallback": {"json": {"reason": "", "score": 4}}})
    with pytest.raises(OamError, match=r"\$\.reason: .*give a reason"):
        Agent(model=model).respond_sync("Go", schema=Verdict, max_attempts=1)


def test_async_streams_and_blocking_calls_work_inside_a_running_loop():
    async def scenario():
        agent = Agent(model=ScriptedModel([{"json": ["one", "two"]}, {"text": "Hi."}]))
        events = [event async for event in agent.stream("Go", schema=list[str])]
        assert [event.value for event in events if isinstance(event, Partial)] == [
            ["one"],
            ["one", "tw"],
            ["one", "two"],
        ]
        assert isinstance(events[-1], Completed)
        assert agent.respond_sync("More").text == "Hi."

    asyncio.run(scenario())


def test_bad_options_are_named():
    with pytest.raises(OamError, match="max_tokens=0"):
        Agent(model=ScriptedModel([]), max_tokens=0)
    with pytest.raises(TypeError, match="max_token"):
        Agent(model=ScriptedModel([]), max_token=5)


def test_editors_can_read_the_signature_of_every_public_function():
    functions = [*filter(inspect.isfunction, (getattr(oam, name) for name in oam.__all__))]
    assert {oam.embed, oam.rerank, oam.open_model} <= {*functions}
    for function in functions:
        assert inspect.signature(function).return_annotation is not inspect.Signature.empty
