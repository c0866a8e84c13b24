"""The page at `/`, in headless Chromium."""

import asyncio
import json
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from functools import partial

import pytest
from playwright.sync_api import expect, sync_playwright
from support import server
from support.command import calls, tool
from support.fake_engine import model_that_writes, tagged
from support.server import Recorder, serving
from support.upstream import saying, upstream_server

from oam import load_tools
from oam.models.absent import AbsentModel
from oam.server.listeners import listening
from oam.server.run import Server
from oam.server.settings import Settings

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
WEATHER = calls("get_weather", city="Oslo")
NEVER = {"text": "Late", "delayMs": 600_000}
OWN_TOOL = '{"name": "mine"}'

expect.set_options(timeout=30_000)


class Paced(Recorder):
    """Writes each piece only when the test lets it."""

    def __init__(self, script):
        super().__init__(script)
        self.pieces = threading.Semaphore(0)

    async def step(self, step):
        async for event in super().step(step):
            while not self.pieces.acquire(blocking=False):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            yield event


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        if shutil.which("apt-get"):
            subprocess.run(
                "apt-get update && apt-get install --yes chromium", shell=True, check=True
            )
        else:
            subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
        program = shutil.which("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, monkeypatch):
    """Every test also proves that the page throws nothing, and asks no other host for anything."""
    page, asked, faults, running = browser.new_page(), [], [], ExitStack()
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))

    def restart(model, is_available=True, **settings):
        running.close()
        same_port = Settings(port=page.served.port)
        monkeypatch.setattr(server, "listening", lambda _: listening(same_port))
        monkeypatch.setattr(server, "Server", partial(Server, is_available=is_available))
        page.served = running.enter_context(serving(model, **settings))

    def visit(model, width=1280, **settings):
        page.served = running.enter_context(serving(model, **settings))
        page.stop_server, page.restart_server = running.close, restart
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(page.served.url)
        expect(page.locator("#model")).not_to_be_empty()
        return page

    with running:
        yield visit
        page.close()
    assert faults == [url for url in asked if not url.startswith(page.served.url)] == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def message_box(page):
    return page.get_by_label("Message")


def result_box(page):
    return page.get_by_role("textbox", name="Result of").first


def answer(page):
    return page.locator(".answer").last


def enter(field, text):
    field.fill(text)
    field.press("Enter")


def say(page, text):
    enter(message_box(page), text)


def wait_for_the_end(page):
    expect(page.locator("#stop")).to_be_disabled()


def wait_for_steps(page, count):
    while len(page.served.model.steps) < count:
        page.wait_for_timeout(10)


def test_a_turn_with_a_call_shows_each_step_and_keeps_text_as_text(visit):
    page = visit([calls("get_weather", city=MARKUP), {"template": "{toolOutput}"}, {"text": "Bye"}])
    press(page, "Add example tool")
    say(page, MARKUP)
    enter(result_box(page), MARKUP)
    expect(answer(page)).to_have_text(MARKUP)
    expect(page.locator(".figures").last).to_contain_text("(0 cached)")
    assert page.locator("#turns").inner_text().count(MARKUP) == 4
    assert page.locator("img, b").count() == 0
    say(page, "Thanks")
    expect(answer(page)).to_have_text("Bye")
    assert page.served.model.read == [MARKUP, ["get_weather"], MARKUP, MARKUP, "Thanks"]


def test_a_schema_binds_the_answer_and_bad_json_is_named_until_it_is_changed(visit):
    page = visit([{"json": {"a": "*b*"}}])
    page.locator("#schema").fill("{")
    say(page, "Hi")
    expect(page.get_by_role("alert")).to_contain_text("schema box")
    page.locator("#schema").fill('{"type": "object", "not": {"type": "}"}, "type": "array"}')
    press(page, "Send")
    expect(page.get_by_role("alert")).to_contain_text('the key "type" stands twice')
    page.locator("#schema").fill('{"type": "object", "maxProperties": 9007199254740993}')
    expect(page.get_by_role("alert")).to_have_count(0)
    with page.expect_request("**/completions") as sent:
        press(page, "Send")
    expect(answer(page)).to_have_text('{"a":"*b*"}')
    assert page.served.model.steps[0].schema
    assert "9007199254740993" in sent.value.post_data
    expect(page.locator("#show-log")).to_be_hidden()


def test_a_reload_keeps_the_conversation_the_settings_and_drafts(visit):
    page = visit([{"text": "**Hello**"}, WEATHER, {"json": {}}])
    say(page, "Hi")
    wait_for_the_end(page)
    typed = {"instructions": "Be brief", "tools": '{"name": "get_weather"}', "schema": "{}"}
    for name, text in typed.items():
        page.locator(f"#{name}").fill(text)
    page.locator("#choice").select_option("required")
    say(page, "Weather?")
    result_box(page).fill("Slee")
    message_box(page).fill("A draft")
    page.reload()
    for name, text in (typed | {"choice": "required", "prompt": "A draft"}).items():
        expect(page.locator(f"#{name}")).to_have_value(text)
    expect(page.locator(".answer strong")).to_have_text("Hello")
    expect(result_box(page)).to_have_value("Slee")
    enter(result_box(page), "Sleet")
    expect(answer(page)).to_have_text("{}")
    assert page.served.model.read == ["Hi", "**Hello**", "Weather?", ["get_weather"], "Sleet"]


def test_a_reload_in_a_step_keeps_its_text_and_typed_results_for_another_try(visit):
    page = visit(Paced([WEATHER, {"text": "one two", "chunks": 2}, {"text": "Again"}]))
    press(page, "Add example tool")
    page.served.model.pieces.release(2)
    say(page, "Weather?")
    enter(result_box(page), "Sleet")
    expect(answer(page)).to_have_text("one")
    page.reload()
    expect(answer(page)).to_have_text("one")
    page.served.model.pieces.release(9)
    press(page, "Try again")
    expect(page.locator(".answer")).to_have_text(["", "Again"])
    assert page.served.model.read == ["Weather?", ["get_weather"], "Sleet"]


def test_full_storage_is_named_and_the_chat_goes_on(visit):
    page = visit([{"text": "Hello"}])
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    say(page, "Hi")
    expect(answer(page)).to_have_text("Hello")
    expect(page.get_by_role("alert")).to_contain_text("a reload would lose")


@pytest.mark.parametrize("width", [1280, 390])
def test_a_late_or_double_click_on_stop_or_send_does_nothing_else(visit, width):
    page = visit([{"text": "Hello"}, NEVER], width)
    say(page, "Hi")
    expect(answer(page)).to_have_text("Hello")
    message_box(page).fill("More")
    page.locator("#send").dblclick()
    wait_for_steps(page, 2)
    expect(page.locator("#stop")).to_be_enabled()
    message_box(page).fill("Half a")
    box = page.locator("#stop").bounding_box()
    page.mouse.dblclick(box["x"] + 9, box["y"] + 9)
    expect(page.locator(".problem").last).to_contain_text("Stopped")
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    expect(page.locator(".user")).to_have_text(["Hi", "More"])
    expect(message_box(page)).to_have_value("Half a")
    expect(message_box(page)).to_be_focused()


def test_stop_frees_the_slot_and_the_next_question_stands_alone(visit):
    page = visit([NEVER, {"text": "Quick"}], max_concurrent=1)
    say(page, "First")
    wait_for_steps(page, 1)
    press(page, "Stop")
    page.keyboard.type("Second\n")
    expect(answer(page)).to_have_text("Quick")
    assert page.served.model.read == ["Second"]


def test_edit_takes_a_stopped_message_back(visit):
    page = visit([WEATHER])
    press(page, "Try a tool call")
    page.keyboard.press("Enter")
    expect(result_box(page)).to_be_visible()
    press(page, "Stop")
    expect(result_box(page)).to_be_hidden()
    press(page, "Edit")
    expect(message_box(page)).to_have_value("What is the weather in Oslo?")
    expect(page.locator(".user")).to_have_count(0)


def test_new_chat_can_be_undone_even_after_a_double_click_and_a_reload(visit):
    page = visit({"fallback": {"text": "Hello"}})
    say(page, "Hi")
    wait_for_the_end(page)
    page.locator("#new-chat").dblclick()
    page.reload()
    expect(page.locator(".user")).to_have_count(0)
    press(page, "Bring back the last chat")
    say(page, "More")
    wait_for_the_end(page)
    assert page.served.model.read == ["Hi", "Hello", "More"]
    press(page, "New chat")
    say(page, "Fresh")
    wait_for_the_end(page)
    assert page.served.model.read == ["Fresh"]


@pytest.mark.parametrize("own", [OWN_TOOL, f"[{OWN_TOOL}]", f'{{"tools": [{OWN_TOOL}]}}'])
def test_the_example_joins_the_users_tools_once_and_can_be_undone(visit, own):
    page = visit([])
    tools = page.locator("#tools")
    tools.fill(own)
    page.locator("#example").dblclick()
    assert [tool["name"] for tool in json.loads(tools.input_value())] == ["mine", "get_weather"]
    press(page, "Undo")
    expect(tools).to_have_value(own)
    tools.fill(own[:-1])
    press(page, "Add example tool")
    expect(page.get_by_role("alert")).to_contain_text("tools box")
    expect(tools).to_have_value(own[:-1])


def test_neither_a_call_nor_the_end_of_a_turn_takes_the_focus(visit):
    page = visit(Paced([WEATHER, {"text": "Cold", "chunks": 1}]))
    press(page, "Add example tool")
    say(page, "Weather?")
    page.keyboard.type("And tom")
    page.served.model.pieces.release()
    expect(result_box(page)).to_be_visible()
    page.keyboard.type("orrow?\n")
    expect(page.get_by_role("status")).to_contain_text("Not sent yet")
    expect(result_box(page)).to_be_empty()
    enter(result_box(page), "Sleet")
    page.locator("#instructions").press_sequentially("Be ")
    page.served.model.pieces.release(2)
    wait_for_the_end(page)
    page.keyboard.type("brief\n")
    expect(page.locator("#instructions")).to_have_value("Be brief\n")
    expect(message_box(page)).to_have_value("And tomorrow?")


def test_results_keep_their_line_breaks_and_a_second_enter_returns_nothing(visit):
    page = visit([{"toolCalls": WEATHER["toolCalls"] * 2}, {"text": "Cold"}])
    press(page, "Add example tool")
    say(page, "Weather?")
    result_box(page).fill("a\n  b")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("c\n\nd\n")
    expect(answer(page)).to_have_text("Cold")
    assert page.locator(".result").all_inner_texts() == ["a\n  b\nc", "d"]
    assert page.served.model.read[-2:] == ["a\n  b\nc", "d"]


def test_the_key_is_typed_first_and_is_never_sent_as_chat_or_stored(visit):
    page = visit([{"text": "**Hello**"}], token="sésame€")
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_contain_text("does not accept")
    page.keyboard.type("sésame€\n")
    expect(message_box(page)).to_be_focused()
    expect(page.get_by_role("alert")).to_have_count(0)
    page.keyboard.type("Hi\n")
    wait_for_the_end(page)
    assert page.served.model.read == ["Hi"]
    assert "same" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    page.reload()
    expect(page.locator("#key")).to_be_focused()
    expect(answer(page)).to_have_text("**Hello**")
    page.keyboard.type("sésame€\n")
    expect(page.locator(".answer strong")).to_have_text("Hello")


def test_a_key_that_is_needed_later_interrupts_no_sentence(visit):
    page = visit([])
    page.keyboard.type("Half a")
    page.restart_server([{"text": "Hello"}], token="sesame")
    expect(page.locator("#key")).to_be_visible()
    page.keyboard.type(" sentence\nsesame\n")
    expect(message_box(page)).to_be_focused()
    page.keyboard.press("Enter")
    expect(answer(page)).to_have_text("Hello")
    assert page.served.model.read == ["Half a sentence"]


def test_another_model_is_chosen_and_outlives_a_reload(visit):
    with upstream_server(lambda _: saying("From afar.")) as behind:
        page = visit([{"text": "From here."}], aliases={"far": behind.url})
        page.get_by_label("Model", exact=True).select_option("far")
        expect(page.locator("#model")).to_have_text("far")
        page.reload()
        say(page, "Hi")
        expect(answer(page)).to_have_text("From afar.")
        page.get_by_label("Model", exact=True).select_option("system")
        say(page, "And you?")
        expect(answer(page)).to_have_text("From here.")


def test_the_page_follows_the_server_as_it_stops_and_comes_back(visit):
    page = visit([])
    page.stop_server()
    say(page, "Hi")
    expect(page.get_by_role("alert")).to_contain_text("Is oam serve running?")
    expect(page.locator("#model")).to_have_text("Not connected")
    page.restart_server(AbsentModel("apple", "it is switched off"), is_available=False)
    expect(page.get_by_role("alert")).to_contain_text("The model apple is not available")
    expect(page.locator("#model")).to_have_text("apple · unavailable")
    press(page, "Try again")
    expect(page.locator(".problem")).to_have_text("it is switched off")
    page.restart_server(Recorder([{"text": "Hello"}], context_size=2048))
    expect(page.locator("#model")).to_have_text("scripted (OAM_SCRIPT) · 2,048 tokens")
    say(page, "Back?")
    expect(answer(page)).to_have_text("Hello")
    expect(page.locator(".error:visible")).to_have_count(0)
    assert page.served.model.read == ["Back?"]


def test_markdown_is_formatted_and_can_be_copied_and_seen_as_written(visit):
    text = "# Plan\n3. *Mix*\n7. `bake`\n\n| a |\n|--:|\n| 1 |\n\n```py\nif a:\n    b()\n```"
    page = visit([{"text": text}])
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    say(page, "Hi")
    expect(answer(page).locator("h1, li[value='3'] em, li[value='7'] code, td, pre")).to_have_text(
        ["Plan", "Mix", "bake", "1", "if a:\n    b()"]
    )
    for place, copied in (("figure", "if a:\n    b()"), (".step > .row", text)):
        page.locator(place).get_by_text("Copy").click()
        expect(page.locator(place)).to_contain_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == copied
    press(page, "Source")
    assert answer(page).inner_text() == text


def test_formatted_text_is_inert(visit):
    lines = [
        f"**{MARKUP}** <script>alert(1)</script> <style>*{{display:none}}</style>",
        "[a](javascript:alert(1)) <javascript:alert(1)> [b](data:image/png;base64,AA) [c](/health)",
        "![picture](https://pictures.invalid/a.png) [https://bank.invalid](https://else.invalid)",
        f'```"{MARKUP}\n{MARKUP}\n```',
    ]
    page = visit([{"text": "\n\n".join(lines)}])
    say(page, "Hi")
    expect(answer(page).locator("pre")).to_have_text(MARKUP)
    made = answer(page).locator("*").evaluate_all("nodes => nodes.map(node => node.localName)")
    assert set(made) == {"p", "strong", "span", "a", "figure", "figcaption", "button", "pre"}
    links = page.locator("a").evaluate_all("links => links.map(a => [a.text, a.href, a.rel])")
    assert links == [
        ["https://pictures.invalid/a.png", "https://pictures.invalid/a.png", "noreferrer"],
        ["https://else.invalid", "https://else.invalid/", "noreferrer"],
    ]


def test_an_answer_too_long_to_format_is_shown_whole(visit):
    text = "**a** " * 20_000
    page = visit(Recorder([{"text": text}], context_size=10**6))
    say(page, "Hi")
    expect(answer(page)).to_have_text(text)


def test_the_view_follows_a_stream_until_the_user_scrolls_up(visit):
    text = "".join(f"Line {number:03}\n\n" for number in range(180))
    page = visit(Paced([{"text": text, "chunks": 3}]))
    say(page, "Hi")
    page.served.model.pieces.release()
    expect(page.get_by_text("Line 059", exact=True)).to_be_in_viewport()
    page.mouse.move(700, 300)
    page.mouse.wheel(0, -10_000)
    expect(page.locator(".user")).to_be_in_viewport()
    page.served.model.pieces.release()
    expect(page.get_by_text("Line 119", exact=True)).to_be_attached()
    expect(page.locator(".user")).to_be_in_viewport()
    press(page, "↓ Latest")
    page.served.model.pieces.release(2)
    expect(page.get_by_text("Line 179", exact=True)).to_be_in_viewport()


def test_at_390_px_the_settings_fold_away_and_nothing_sticks_out(visit):
    wide = "w" * 200
    page = visit([{"text": f"{wide}\n\n```\n{wide}\n```\n| {wide} |\n|-|"}], 390, debug=True)
    expect(page.locator("#settings")).to_be_hidden()
    page.locator("#show-settings").click()
    assert page.locator("#settings").bounding_box()["height"] > 600
    press(page, "Done")
    say(page, wide)
    expect(answer(page).locator("table")).to_be_visible()
    for selector in ("html", "#scroller"):
        assert page.locator(selector).evaluate("node => node.scrollWidth") == 390


def test_the_log_shows_replies_as_text_and_the_servers_tools(visit, oam):
    tools = load_tools(oam.write("tools.json", [tool("stamp", "echo '<b>x</b>'")]))
    script = [calls("stamp"), {"text": "All done"}, {"text": "Responded"}, WEATHER]
    page = visit([*script, {"text": "long " * 99, "chunks": 99}], debug=True, tools=tools)
    say(page, "Hi")
    wait_for_the_end(page)
    page.served.post("/v1/responses", input="Hi", stream=True)
    page.served.chat(stream=True, tools=[{"function": {"name": "get_weather"}}])
    page.served.chat(stream=True)
    press(page, "Request log")
    expect(page.locator("details")).to_have_count(4)
    replies = ["long " * 98 + "long", '→ get_weather {"city":"Oslo"}', "Responded", "All done"]
    assert page.locator(".reply").all_text_contents() == replies
    expect(page.locator(".events").last).to_contain_text('ran stamp {}: "<b>x</b>"')


def test_a_call_that_comes_in_parts_is_shown_once_and_whole(visit):
    city = " ".join(map(str, range(200)))
    with model_that_writes(tagged(("get_weather", {"city": city}))) as model:
        page = visit(model)
        press(page, "Add example tool")
        say(page, "Hi")
        expect(page.locator(".call")).to_have_count(1)
        expect(page.locator(".call")).to_contain_text(city)
