"""What is taken out of a small model's calls, and when it is pushed to make one more."""

import json

import numpy as np
import pytest
from support.fake_engine import model_that_writes, vocabulary

from oam import Agent, Paused, Tool
from oam.formats.readout import Readout
from oam.formats.template import CHATML

SMOL = "{# named SmolLM #}" + CHATML
TEXT = {"type": "string"}


def tool(name, description, required, **optional):
    properties = dict.fromkeys(required, TEXT) | optional
    return Tool(name, description, {"properties": properties, "required": required})


FORECAST = tool(
    "forecast",
    "The weather in a city.",
    ["city"],
    days={"type": "integer"},
    scale={"enum": ["celsius", "kelvin"]},
)
TRAINS = tool("trains", "Departures from a station.", ["station"])
FIND = tool("find_parcel", "Gives the tracking code of a customer's parcel.", ["customer"])
TRACK = tool("track", "Where a parcel is.", ["tracking_code"])
HEAT = tool("start_heating", "Turn a room's heating on.", ["room"])
MEASURE = tool("thermometer", "The temperature of a room.", ["room"])


def wish(*calls):
    listed = [{"name": name, "arguments": arguments} for name, arguments in calls]
    return f"<tool_call>{json.dumps(listed)}</tool_call>"


def made(outcome):
    return [(c.name, c.arguments) for c in outcome.calls] if isinstance(outcome, Paused) else []


def first_round(prompt, tools, *wishes, **options):
    with model_that_writes(*wishes, template=SMOL, **options) as model:
        return made(Agent(tools=tools, model=model).respond_sync(prompt))


@pytest.mark.parametrize(
    ("prompt", "kept"),
    [
        ("What is the weather in Lima?", {}),
        ("What is the weather in Lima for three days?", {"days": 3}),
        ("What is the weather in Lima, in kelvin?", {"scale": "kelvin"}),
        ("What is the weather in Lima tomorrow?", {"days": 3, "scale": "kelvin"}),
        ("Wie wird das Wetter in Lima bis übermorgen?", {"days": 3, "scale": "kelvin"}),
    ],
)
def test_an_optional_argument_goes_only_if_nothing_can_have_asked_for_it(prompt, kept):
    call = "forecast", {"city": "Lima", "days": 3, "scale": "kelvin"}
    assert first_round(prompt, [FORECAST], wish(call)) == [("forecast", {"city": "Lima"} | kept)]


@pytest.mark.parametrize(("depth", "kept"), [(7, {}), (2, {"depth": 2})])
def test_a_number_from_nowhere_goes_unless_the_description_explains_it(depth, kept):
    tides = tool("tides", "Tides.", ["port"], depth={"description": "2 is for a deep boat."})
    call = "tides", {"port": "Hull", "depth": depth}
    made = first_round("What are the tides at Hull for my boat?", [tides], wish(call))
    assert made == [("tides", {"port": "Hull"} | kept)]


@pytest.mark.parametrize(
    ("prompt", "count"),
    [("What is the weather in Lima?", 1), ("I need the weather and the trains in Lima.", 2)],
)
def test_a_call_of_a_neighbouring_tool_stays_only_if_asked_for(prompt, count):
    calls = [("forecast", {"city": "Lima"}), ("trains", {"station": "Lima"})]
    assert first_round(prompt, [FORECAST, TRAINS], wish(*calls)) == calls[:count]


@pytest.mark.parametrize(
    ("prompt", "count"), [("Heat the attic.", 1), ("Heat the attic twice.", 2)]
)
def test_the_same_call_is_made_again_only_if_the_request_counts(prompt, count):
    call = "start_heating", {"room": "attic"}
    assert len(first_round(prompt, [HEAT], wish(call, call))) == count


def test_a_guessed_argument_waits_for_the_tool_that_gives_it():
    lookup = "find_parcel", {"customer": "Noor"}
    guess, informed = (("track", {"tracking_code": code}) for code in ("12345", "ZX981"))
    with model_that_writes(wish(guess), wish(lookup), template=SMOL) as model:
        agent = Agent(tools=[TRACK, FIND], model=model)
        paused = agent.respond_sync("Where is the delivery for Noor?")
    assert made(paused) == [lookup]
    with model_that_writes(wish(informed), template=SMOL) as agent.model:
        assert made(agent.resume_sync({paused.calls[0].id: "ZX981"})) == [informed]


@pytest.mark.parametrize(("reading", "heats"), [("14 degrees", True), ("21 degrees", False)])
def test_a_conditional_call_waits_for_its_condition(reading, heats):
    measure, heat = ("thermometer", {"room": "attic"}), ("start_heating", {"room": "attic"})
    with model_that_writes(wish(measure, heat), template=SMOL) as model:
        agent = Agent(tools=[MEASURE, HEAT], model=model)
        paused = agent.respond_sync("Check the attic's temperature, and heat it if it is under 18.")
    assert made(paused) == [measure]
    # This model would rather talk, by less than the push.
    with model_that_writes("Done.", wish(heat), template=SMOL, gap=2) as agent.model:
        assert made(agent.resume_sync({paused.calls[0].id: reading})) == [heat] * heats


@pytest.mark.parametrize("log_odds", [-2, 2])
@pytest.mark.parametrize("order", [1, -1])
def test_the_readout_decides_between_a_call_and_words(log_odds, order):
    call = "trains", {"station": "Lima"}
    readout = Readout(vocabulary().encode_text("H"), [0], [log_odds, *np.zeros(5)])
    wishes = [wish(call), "Hello."][::order]
    assert first_round("Lima", [TRAINS], *wishes, readout=readout) == [call] * (log_odds > 0)


def test_the_tool_that_the_request_names_wins_a_close_choice():
    forecast, trains = ("forecast", {"city": "Lima"}), ("trains", {"station": "Lima"})
    wishes = wish(forecast), wish(trains)
    assert first_round("Trains from Lima", [FORECAST, TRAINS], *wishes, gap=2) == [trains]
    assert first_round("Trains from Lima", [FORECAST, TRAINS], *wishes, gap=9) == [forecast]


def test_tools_past_the_window_are_shown_by_name_and_stay_callable():
    padding = "Looks a record up in one of the many registers of the town. " * 2
    registers = [tool(f"register_{n}", padding, ["key"]) for n in range(80)]
    call = "register_79", {"key": "Lima"}
    with model_that_writes(wish(call)) as model:
        agent = Agent(tools=[*registers, FORECAST], model=model)
        step, *_, outcome = agent.stream("What is the weather in Lima?")
    assert made(outcome) == [call]
    assert "register_79" in step.step.tools_shown_by_name
    assert "forecast" not in step.step.tools_shown_by_name
    assert len(step.step.enabled_tools) == 81
