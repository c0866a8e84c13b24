"""The requests of the peer benchmark. The texts are model-written."""

import bisect
import colorsys
import inspect
import random


def _schema(**fields):
    properties = {name: {"type": kind} for name, kind in fields.items()}
    rules = {"required": [*fields], "additionalProperties": False}
    return {"type": "object", "properties": properties} | rules


CONTACT = _schema(
    name="string", company="string", job_title="string", city="string", phone="string"
)
INVOICE = _schema(
    invoice_number="string", supplier="string", due_date="string", total="number", is_paid="boolean"
)
EVENT = _schema(
    title="string", venue="string", date="string", start_time="string", ticket_price="number"
)

EXTRACTIONS = [
    (
        CONTACT,
        "Good to meet you at the fair! I'm Ines Carvalho, head of purchasing at Douro Cork Works in"
        " Porto. Ring me on 555-0142 when you have a quote.",
        ["Ines Carvalho", "Douro Cork Works", "555-0142"],
    ),
    (
        INVOICE,
        "Reminder from Hartley Timber Ltd: invoice HT-20931 for 1482.50 euros has not been settled."
        " Payment is due on 14 March.",
        ["HT-20931", "Hartley Timber", "1482.5"],
    ),
    (
        EVENT,
        "The Midsummer Lantern Concert returns to the Old Corn Exchange on 21 June. Music begins at"
        " 19:30, and tickets cost 18 pounds.",
        ["Midsummer Lantern Concert", "Old Corn Exchange", "19:30"],
    ),
    (
        CONTACT,
        "Please send all further mail to our new site engineer, Kwame Mensah (555-0177), who works"
        " from the Leeds office of Northgate Bridges.",
        ["Kwame Mensah", "Northgate Bridges", "Leeds"],
    ),
    (
        INVOICE,
        "Thank you, we have got 96 dollars in full for invoice 7741-B, which was due on 2"
        " October. Regards, Blue Heron Stationery.",
        ["7741-B", "Blue Heron Stationery", "true"],
    ),
    (
        EVENT,
        "For 7.50 you can join An Evening With Moths, a talk in the Botanic Garden glasshouse. It"
        " is on 9 September from 20:00; bring a torch.",
        ["An Evening With Moths", "Botanic Garden", "7.5"],
    ),
    (
        CONTACT,
        "This is Mirela Stan from Carpath Textiles, Cluj. As logistics manager I can be"
        " reached on 555-0119 most mornings.",
        ["Mirela Stan", "Carpath Textiles", "555-0119"],
    ),
    (
        INVOICE,
        "Overdue notice: 310.25 is still owed to Pinewood Dental Supplies under invoice"
        " PD-5520, which fell due on 30 April.",
        ["PD-5520", "Pinewood Dental", "310.25"],
    ),
    (
        EVENT,
        "Doors open at 18:45 on 3 May for the Spring Chess Marathon. The host is Riverside"
        " Library, and entry is 4 euros.",
        ["Spring Chess Marathon", "Riverside Library", "18:45"],
    ),
    (
        CONTACT,
        "Your parcel was signed for by Tomas Berg, the night porter at Fjord View Hotel in"
        " Bergen. His desk number is 555-0163.",
        ["Tomas Berg", "Fjord View Hotel", "Bergen"],
    ),
    (
        INVOICE,
        "Receipt from Oak Lane Printers. We confirm that invoice 2209-K, total 58.40 and due"
        " on 11 January, was paid by card.",
        ["2209-K", "Oak Lane Printers", "58.4"],
    ),
    (
        EVENT,
        "Tickets for The Glass Orchard are 22 dollars each. The play opens at the Harbour"
        " Theatre on 15 November, at 19:00.",
        ["The Glass Orchard", "Harbour Theatre", "15 November"],
    ),
]

TOPICS = ["a lighthouse keeper", "a lost kite", "an old tram", "a beekeeper", "a winter market"]


def extraction(schema, text):
    """The fields are named in the prompt too, since a peer may not show the schema to the model."""
    prompt = f"{text}\n\nExtract as JSON: {', '.join(schema['properties'])}."
    form = {"type": "json_schema", "json_schema": {"name": "record", "schema": schema}}
    return {"messages": [{"role": "user", "content": prompt}], "response_format": form}


def chat(topic, document=""):
    prompt = f"{document}Write a long story about {topic}."
    return {"messages": [{"role": "user", "content": prompt}]}


def rewrites():
    """The first 60 lines of two modules of Python's own library, each with a change to make."""
    changes = {
        bisect: "Rename insort_right to insert_after.",
        colorsys: "Rename ONE_THIRD to THIRD.",
    }
    for module, change in changes.items():
        yield "\n".join(inspect.getsource(module).splitlines()[:60]), change


def rewrite(source, change):
    prompt = f"```python\n{source}\n```\n\n{change} Write out the whole file, and nothing else."
    return {"messages": [{"role": "user", "content": prompt}]}


def diary(seed, day_count):
    """About 17 tokens a day."""
    pick = random.Random(seed).choice
    people = ["the miller", "a pedlar", "the ferryman", "two shepherds", "the new teacher"]
    deeds = ["mended the fence", "sold a goat", "lost a boot", "sang all night", "found a coin"]
    skies = ["It rained", "The sun shone", "Fog lay low", "The wind rose", "Snow fell"]
    days = (
        f"Day {n}: {pick(skies)}, and {pick(people)} {pick(deeds)}."
        for n in range(1, day_count + 1)
    )
    return f"Village diary number {seed}.\n" + "\n".join(days) + "\n\n"
