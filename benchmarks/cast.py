"""The characters that tuning may see, written as an author would, on default options.

No tool checks whether the player agreed. Some return data, and some whole sentences.
"""

from typing import Literal, NamedTuple

from oam.game import NPC, NPCOptions, Persona, WorldState


class Role(NamedTuple):
    persona: Persona
    lookups: tuple = ()
    actions: tuple = ()
    world: dict | None = None
    shows_world: bool = False
    """In each prompt, so that it needs no lookup."""

    def npc(self, model):
        options = NPCOptions()
        if self.shows_world:
            options = NPCOptions(world_context_paths=[""], world_readable=[])
        world = self.world and WorldState(self.world)
        tools = [*self.lookups, *self.actions]
        return NPC(self.persona, tools=tools, world=world, options=options, model=model)


ARMS = {"sword": 30, "shield": 22, "dagger": 9, "axe": 17}
REMEDIES = {"salve": 7, "antidote": 15, "tonic": 4}
HORSES = {"pony": 40, "mare": 85, "stallion": 140}
STORES = {"medkit": 60, "battery": 25, "scanner": 310}


def get_price(item: Literal["sword", "shield", "dagger", "axe"]):
    """Look up what an item costs."""
    return f"The {item} costs {ARMS[item]} gold."


def sell_item(item: Literal["sword", "shield", "dagger", "axe"]):
    """Sell an item to the player."""
    return f"You bought the {item}."


def book_passage(destination: Literal["Millbrook", "Gull Island"]):
    """Take the player's fare and book a seat."""
    return {"booked": destination}


def open_gate():
    """Open the town gate for the player."""
    return {"gate": "open"}


def list_remedies():
    """The remedies in stock, with their prices in silver."""
    return REMEDIES


def sell_remedy(name: str, quantity: int = 1):
    """Sell remedies to the player."""
    if name.lower() not in REMEDIES:
        raise ValueError(f"not in stock; there is {', '.join(REMEDIES)}")
    return {"sold": name, "quantity": quantity, "silver": REMEDIES[name.lower()] * quantity}


def horses_for_sale():
    """List the horses and what they cost."""
    return ", ".join(f"{horse}: {price} crowns" for horse, price in HORSES.items())


def sell_horse(horse: Literal["pony", "mare", "stallion"]):
    """Sell a horse."""
    return f"The {horse} now belongs to the player, for {HORSES[horse]} crowns."


def shoe_horse():
    """Put new shoes on the player's horse."""
    return "The horse has four new shoes."


def check_stock(item: str):
    """Price in credits of an item in the stores."""
    known = [name for name in STORES if name in item.lower()]
    return {name: {"credits": STORES[name]} for name in known or STORES}


def issue_item(item: Literal["medkit", "battery", "scanner"]):
    """Hand over an item and charge the player's account."""
    return {"issued": item, "charged": STORES[item]}


def assign_quest(quest: Literal["rats", "bandits"]):
    """Sign the player up for a job."""
    return {"assigned": quest}


CAST = {
    "smith": Role(
        Persona("Brann", "the village blacksmith", "gruff, honest, short of patience"),
        lookups=(get_price,),
        actions=(sell_item,),
    ),
    "ferryman": Role(
        Persona("Odo", "a ferryman", "slow, dry-witted and superstitious"),
        actions=(book_passage,),
        world={"fare_in_coppers": {"Millbrook": 3, "Gull Island": 11}, "next_boat": "at dusk"},
        shows_world=True,
    ),
    "gatekeeper": Role(
        Persona("Hild", "the keeper of the town gate", "dutiful, bored, fond of gossip"),
        actions=(open_gate,),
        world={"town": {"mayor": "Aldous Crane", "inn": "The Copper Kettle", "market": "Friday"}},
    ),
    "apothecary": Role(
        Persona("Ysolde", "an apothecary", "kind, fussy and a little vain"),
        lookups=(list_remedies,),
        actions=(sell_remedy,),
    ),
    "hermit": Role(
        Persona(
            "Corvin",
            "a hermit in the hills",
            "wry and solitary",
            knowledge=["the pass is blocked by snow until May", "the old tower has 212 steps"],
        )
    ),
    "stablemaster": Role(
        Persona("Petra", "the stablemaster", "cheerful, and prefers horses to people"),
        lookups=(horses_for_sale,),
        actions=(sell_horse, shoe_horse),
    ),
    "quartermaster": Role(
        Persona("Okoye", "the quartermaster of a starship", "precise, sardonic, overworked"),
        lookups=(check_stock,),
        actions=(issue_item,),
        world={"ship": {"captain": "Ilse Varga", "destination": "Tau Ceti"}},
    ),
    "guildmaster": Role(
        Persona(
            "Tancred",
            "the master of the adventurers' guild",
            "pompous but fair",
            knowledge=[
                "clearing the rats out of the granary pays 12 gold",
                "driving the bandits from Harrow Wood pays 75 gold",
            ],
        ),
        actions=(assign_quest,),
    ),
}
