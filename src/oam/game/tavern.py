"""The Sleeping Stag: one character, one world and one decision, as an example of the rest."""

from oam.core.calls import ToolCall, ToolOutput
from oam.game import NPC, NPCOptions, Option, Persona, Question, WorldState
from oam.models.model import Model
from oam.schema.shape import closed_object
from oam.tools.tool import Tool

MENU = {"ale": 2, "bread": 1, "stew": 4, "wine": 5, "room": 8}
STARTING_GOLD = 20
OPENING_LINES = ("Good evening!", "What's on the menu?", "I'll have an ale, please.")
CANNED_LINES = (
    "Good evening! What a storm out there.",
    "What's on the menu, and what does it cost?",
    "I'll have the stew, please.",
    "Thank you, that was the best meal I've had all year!",
)

MIRA = Persona(
    name="Mira",
    role="the innkeeper of the Sleeping Stag",
    personality="warm, quick-witted and proud of her cooking",
    knowledge=["the river bridge is down until spring", "wolves were seen on the north road"],
    secrets=["a smugglers' tunnel starts in the cellar"],
    default_emotion="happy",
)


def open_tavern(model: Model) -> NPC:
    world = WorldState({"menu": MENU, "player": {"gold": STARTING_GOLD}, "till": 0})

    async def get_menu(call: ToolCall) -> ToolOutput:
        return ToolOutput({"prices_in_gold": world.get("menu")})

    async def order(call: ToolCall) -> ToolOutput:
        item, count = call.arguments["item"], int(call.arguments.get("quantity", 1))
        price, gold = world.get("menu")[item] * count, world.get("player.gold")
        if price > gold:
            return ToolOutput.error(f"it costs {price} gold, and the player has only {gold}")
        world.merge({"player": {"gold": gold - price}, "till": world.get("till") + price})
        return ToolOutput({"served": item, "quantity": count, "gold_paid": price})

    quantity = {"type": "integer", "minimum": 1, "maximum": 20, "default": 1}
    wish = closed_object({"item": {"enum": [*MENU]}, "quantity": quantity}, ["item"])
    tools = [
        Tool("get_menu", "What there is to eat and drink, and how much it costs.", run=get_menu),
        Tool("order", "Order ale, bread, stew, wine or a room.", wish, order),
    ]
    options = NPCOptions(world_readable=[], memory_tools=["changeRelationship"])
    return NPC(MIRA, tools=tools, world=world, options=options, model=model)


def closing_time(mira: NPC) -> Question:
    assert mira.world
    spent = mira.world.get("till")
    situation = (
        f"It is closing time. The last guest has spent {spent} gold tonight, and your attitude to"
        f" them is {mira.memory.attitude}. What do you do about this guest?"
    )
    options = [
        Option("free_drink", "pour a generous guest one last drink on the house"),
        Option("say_goodnight", "wish an ordinary guest a safe road"),
        Option("throw_out", "show a rude guest the door"),
    ]
    return Question(situation, options, actor=mira.persona, fallback="say_goodnight")
