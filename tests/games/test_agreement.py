"""A character acts when the player agrees, and looks up what the player asks."""

import pytest
from msgspec.structs import replace
from support.command import calls

from oam import GuardIntervened, ScriptedModel
from oam.core.events import Usage
from oam.game import NPC, NPCOptions, Persona
from oam.models.model import Delta, StepEnd

PRICE, SELL = calls("get_price", item="axe"), calls("sell", item="axe")
SPEAK = {"json": {"line": "Aye."}}


def get_price(item: str):
    """What an item costs."""
    return 17


def sell(item: str):
    """Sell an item."""
    return "sold"


class Smith(ScriptedModel):
    """Follows its script, and tells the guards that the player does `deed`."""

    def __init__(self, deed, script):
        super().__init__(script)
        self.info = replace(self.info, guards=("agreement",))
        self._answers = {"get_price": "Reads", "sell": "Changes", "Character": deed}

    async def step(self, step):
        if step.is_aside:
            yield Delta(self._answers[step.entries[-1].text.partition(":")[0]], Usage())
            yield StepEnd()
            return
        async for item in super().step(step):
            yield item


def turn(deed, *script, **options):
    """The tools that ran, and what the guards did."""
    model, options = Smith(deed, [*script]), NPCOptions(tool_choice="auto", **options)
    *events, reply = NPC(
        Persona("Brann"), tools=[get_price, sell], model=model, options=options
    ).stream("…")
    assert reply.line == "Aye."
    done = [event.intervention.action for event in events if isinstance(event, GuardIntervened)]
    return [record.call.name for record in reply.tool_calls], done


@pytest.mark.parametrize(
    ("deed", "script", "ran", "done"),
    [
        ("Order", [SELL, SPEAK], ["sell"], []),
        ("Order", [SPEAK, SELL, SPEAK], ["sell"], ["handedBack"]),
        ("Refuse", [SELL, SPEAK], [], ["putOff"]),
        ("Chat", [SELL, SPEAK], [], ["putOff"]),
        ("Chat", [SPEAK], [], []),
        ("Question", [PRICE, SPEAK], ["get_price"], []),
        ("Question", [SPEAK, PRICE, SPEAK], ["get_price"], ["handedBack"]),
        ("Question", [SELL, PRICE, SPEAK], ["get_price"], ["handedBack"]),
        ("Question", [SPEAK, SPEAK], [], ["handedBack"]),
    ],
)
def test_what_runs_follows_what_the_player_does(deed, script, ran, done):
    assert turn(deed, *script) == (ran, done)


def test_some_tools_need_nobodys_agreement():
    assert turn("Refuse", SELL, SPEAK, unasked_tools=["sell"]) == (["sell"], [])
