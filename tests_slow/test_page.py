"""The page at `/`, in headless Chromium."""

import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright
from support.command import calls, tool

from oam import load_tools

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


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
def visit(browser, serve):
    page, asked, faults = browser.new_page(), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))

    def visit(script, **settings):
        page.served = serve(script, **settings)
        page.goto(page.served.url)
        return page

    yield visit
    page.close()
    assert faults == [url for url in asked if not url.startswith(page.served.url)] == []


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def test_a_turn_with_a_call_shows_each_step_and_keeps_text_as_text(visit):
    page = visit([calls("get_weather", city=MARKUP), {"template": "{toolOutput}"}, {"text": "Bye"}])
    page.get_by_text("Example tool").click()
    say(page, MARKUP)
    page.get_by_placeholder("What the tool returns").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator(".figures").last).to_contain_text("(0 cached)")
    expect(page.locator(".step .text").last).to_have_text(MARKUP)
    assert page.locator("#turns").inner_text().count(MARKUP) == 4
    assert page.locator("img, b").count() == 0
    say(page, "Thanks")
    expect(page.locator(".step .text").last).to_have_text("Bye")
    assert page.served.model.read == [MARKUP, ["get_weather"], MARKUP, MARKUP, "Thanks"]


def test_a_schema_binds_the_answer_and_bad_json_is_named(visit):
    page = visit([{"json": {"a": 1}}])
    page.locator("#schema").fill("{")
    say(page, "Hi")
    expect(page.get_by_role("alert")).to_contain_text("schema box")
    page.locator("#schema").fill('{"type": "object"}')
    page.get_by_text("Send").click()
    expect(page.locator("pre.text")).to_have_text('{"a":1}')
    assert page.served.model.steps[0].schema
    expect(page.get_by_text("Request log")).to_be_hidden()


def test_stop_frees_the_slot_and_gives_the_prompt_back(visit):
    page = visit([{"text": "Late", "delayMs": 600_000}, {"text": "Quick"}], max_concurrent=1)
    say(page, "Hi")
    while not page.served.model.steps:
        page.wait_for_timeout(10)
    page.get_by_text("Stop").click()
    expect(page.get_by_label("Message")).to_have_value("Hi")
    page.keyboard.press("Enter")
    expect(page.locator(".step .text").last).to_have_text("Quick")


def test_it_asks_for_the_key_and_the_log_shows_server_tools(visit, oam):
    tools = load_tools(oam.write("tools.json", [tool("stamp", "echo '<b>x</b>'")]))
    page = visit([calls("stamp"), {"text": "Done"}], token="sesame", debug=True, tools=tools)
    page.get_by_label("needs its key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("missing or wrong")
    page.get_by_label("needs its key").fill("sesame")
    page.keyboard.press("Enter")
    expect(page.locator("#model")).to_contain_text("scripted")
    say(page, "Hi")
    expect(page.locator(".figures")).to_contain_text("cached")
    page.get_by_text("Request log").click()
    page.locator("summary").first.click()
    expect(page.locator("details").first).to_contain_text('ran stamp {}: "<b>x</b>"')
