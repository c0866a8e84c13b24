"""The characters of the held-out conversations. Their author had not read the prompts."""

from typing import Literal

from cast import Role

from oam.game import Persona

DRY_GOODS = {"lantern": 6, "blanket": 4, "canteen": 2, "shovel": 13}
SALVAGE = {"thruster": 480, "gyroscope": 95, "fuse": 14}
BAKES = {"croissant": 2, "baguette": 3, "brownie": 5, "quiche": 8}


def look_in_ledger(goods: Literal["lantern", "blanket", "canteen", "shovel"]):
    """Find the price of goods in the store's ledger."""
    return f"A {goods} sells for {DRY_GOODS[goods]} dollars."


def sell_goods(goods: Literal["lantern", "blanket", "canteen", "shovel"], quantity: int = 1):
    """Sell goods over the counter."""
    return f"Sold {quantity} x {goods} for {DRY_GOODS[goods] * quantity} dollars."


def quote_part(part: str):
    """What a spare part costs, in chits."""
    found = {name: price for name, price in SALVAGE.items() if name in part.lower()}
    return {"chits": found} if found else {"no_match": part, "in_stock": SALVAGE}


def sell_part(part: Literal["thruster", "gyroscope", "fuse"], quantity: int = 1):
    """Sell spare parts to the player."""
    return {"part": part, "quantity": quantity, "chits_paid": SALVAGE[part] * quantity}


def refuel_ship():
    """Fill the tanks of the player's ship."""
    return {"fuel": "full"}


def read_price_board():
    """Everything on sale today, with prices."""
    return "; ".join(f"{bake} {price} euros" for bake, price in BAKES.items())


def ring_up_order(item: Literal["croissant", "baguette", "brownie", "quiche"], quantity: int):
    """Bag the customer's order and take payment."""
    return {"bagged": item, "quantity": quantity, "euros": BAKES[item] * quantity}


def give_errand(errand: Literal["find_bell", "gather_mushrooms", "escort_pilgrims"]):
    """Give the player an errand to carry out."""
    return f"The errand '{errand.replace('_', ' ')}' is now in the player's journal."


def issue_visitor_badge():
    """Print a visitor badge and hand it to the player."""
    return {"badge": "visitor", "valid": "today"}


def store_in_locker(item: Literal["backpack", "camera", "umbrella"]):
    """Take one of the player's belongings and lock it away."""
    return f"The {item} is locked away until the player leaves."


def rent_pod(deck: Literal["upper", "lower"]):
    """Rent the player a sleeping pod for the night."""
    return {"rented": True, "deck": deck}


CAST = {
    "storekeeper": Role(
        Persona("Mabel Tull", "the owner of a frontier general store", "shrewd and plain-spoken"),
        lookups=(look_in_ledger,),
        actions=(sell_goods,),
    ),
    "scrapdealer": Role(
        Persona("Zix", "a scrap dealer on an asteroid dock", "fast-talking, jumpy, sentimental"),
        lookups=(quote_part,),
        actions=(sell_part, refuel_ship),
    ),
    "baker": Role(
        Persona("Nadia", "the owner of a corner bakery", "warm, chatty and short of sleep"),
        lookups=(read_price_board,),
        actions=(ring_up_order,),
    ),
    "abbess": Role(
        Persona(
            "Mother Senna",
            "the abbess of a monastery in an enchanted marsh",
            "serene, blunt and quietly amused",
            knowledge=[
                "finding the stolen bell pays 90 silver",
                "gathering mushrooms for the infirmary pays 15 silver",
                "escorting the pilgrims pays 40 silver",
                "the bell was stolen by a troll named Grulk",
                "the pilgrims are going to Eldermere",
            ],
        ),
        actions=(give_errand,),
    ),
    "lobbyguard": Role(
        Persona("Desmond", "the security guard of an office tower", "deadpan, polite, by the book"),
        actions=(issue_visitor_badge, store_in_locker),
        world={"floors": {"archive": 14, "cafeteria": 6}, "head_of_security": "Rita Kowalski"},
        shows_world=True,
    ),
    "concierge": Role(
        Persona("Juno", "the android concierge of an undersea colony", "formal and curious"),
        actions=(rent_pod,),
        world={
            "colony": {"governor": "Amara Lindqvist", "depth_in_metres": 800, "bar": "Nautilus"},
            "pod_price_in_tokens": {"upper": 50, "lower": 18},
            "next_submarine": {"destination": "Bergen", "dock": 7},
        },
    ),
}
