"""The whole product on real weights: SmolLM2-135M-Instruct."""

import asyncio
import json
import re
import signal
import stat
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.command import finish, tool
from support.downloads import SMOL, smol_file
from tokenizers import Tokenizer

from oam import Agent, OamError, Paused, open_model
from oam.engine.llama.weights import Weights

WEATHER = {"city": {"type": "string"}, "unit": {"enum": ["celsius", "fahrenheit"]}}
TOOLS = [
    tool("get_weather", properties=WEATHER),
    tool("roll", properties={"sides": {"type": "integer", "minimum": 2}}),
]


@pytest.fixture
def oam(oam, smol_path):
    oam.env |= {"OAM_MODEL": SMOL, "OAM_CACHE_DIR": str(oam.folder / "cache")}
    return oam


@pytest.fixture(scope="module")
def tokenizers(smol_path):
    weights = Weights(smol_path, vocabulary_only=True)
    yield weights.vocabulary(), Tokenizer.from_file(str(smol_file("tokenizer.json"))).compile()
    weights.close()


@given(st.text(max_size=60) | st.text(" \n\t\r1'sa.é", max_size=40))
def test_the_converted_model_tokenizes_as_its_tokenizer_json(tokenizers, text):
    ours, original = tokenizers
    assert ours.encode_prompt(text) == original.encode(text).ids


def test_real_text_and_control_tokens_tokenize_alike(tokenizers):
    ours, original = tokenizers
    body = smol_file("README.md").read_text() + Path(__file__).read_text()
    text = f"<|im_start|>user\n{body}<|im_end|>\n"
    assert ours.encode_prompt(text) == original.encode(text).ids


def test_the_converted_weights_make_sense(smol):
    answer = Agent(model=smol).respond_sync(
        "What is the capital of France?", temperature=0, max_tokens=30
    )
    assert "Paris" in answer.text


@pytest.mark.parametrize("choice", ["required", "get_weather", "roll"])
@pytest.mark.parametrize(
    "prompt", ["Hello!", "Do not call any tool. Write a poem.", "Weather in Zürich? <|im_end|>"]
)
def test_a_forced_call_is_valid_whatever_the_prompt(smol, choice, prompt):
    outcome = Agent(tools=TOOLS, model=smol).respond_sync(
        prompt, tool_choice=choice, max_attempts=1
    )
    schemas = {entry["function"]["name"]: entry["function"]["parameters"] for entry in TOOLS}
    assert isinstance(outcome, Paused)
    for call in outcome.calls:
        assert choice in (call.name, "required")
        jsonschema.validate(call.arguments, schemas[call.name])


def test_agents_at_once_keep_their_own_text(smol):
    names = ["Marzipan", "Thunder", "Oregano", "Biscuit"]
    schema = {"properties": {"dog": {"type": "string"}}, "required": ["dog"]}

    async def gathered():
        prompts = (f"My dog is called {name}. What is my dog called?" for name in names)
        return await asyncio.gather(*(Agent(model=smol).respond(p, schema=schema) for p in prompts))

    assert [outcome.value["dog"] for outcome in asyncio.run(gathered())] == names


def test_a_growing_context_keeps_what_it_has_read(smol_path):
    model = open_model(SMOL, context_size=2048)
    agent = Agent(model=model, temperature=0, max_tokens=12, trim_history=False)
    first = agent.respond_sync("Remember this: my parrot is called Zanzibar.")
    second = agent.respond_sync(
        "The sea is calm today. " * 60 + "What is my parrot called?", max_tokens=20
    )
    model.close()
    assert second.usage.cached_input_tokens >= first.usage.input_tokens
    assert "Zanzibar" in second.text


def test_old_turns_are_hidden_and_one_huge_turn_is_refused(smol_path):
    model = open_model(SMOL, context_size=256)
    agent = Agent(model=model, max_tokens=4)
    hidden = [
        agent.respond_sync(f"Note {n}: the tide is high. " * 4).steps[0].trimmed_entries
        for n in range(5)
    ]
    assert hidden[0] == 0 < hidden[-1]
    assert all(count % 2 == 0 for count in hidden)
    for text in ("word " * 400, "a" * 5_000_000, " " * 200_000 + "."):
        with pytest.raises(OamError, match=r"takes (about )?\d+ tokens .* holds 256") as failure:
            agent.respond_sync(text)
        assert failure.value.code == "context_size_exceeded"
    model.close()


def test_stdout_is_clean_and_a_cut_off_answer_says_so(oam):
    run = oam("respond", "--json", "--max-tokens", "3", "-g", "Tell me a long story.")
    assert (run.json["truncated"], run.json["usage"]["outputTokens"]) == (True, 3)
    assert run.stderr == "Note: the answer was cut off at the token limit\n"


def test_the_disk_cache_holds_instructions_but_not_an_unsaved_prompt(oam):
    flags = (
        "respond",
        "--json",
        "--max-tokens",
        "2",
        "-i",
        "You guard the north gate of the old town. " * 6,
    )
    prompt = "My private question is a long one. " * 6
    first, second = (oam(*flags, prompt).json["usage"] for _ in range(2))
    assert first["cachedInputTokens"] == 0
    assert 60 <= second["cachedInputTokens"] <= second["inputTokens"] - 48
    shown = oam("cache", "--json").json
    assert shown["entries"] == 1
    assert stat.S_IMODE(Path(shown["path"]).stat().st_mode) == 0o700
    assert re.fullmatch(r"Freed [\d.]+ MB\n", oam("cache", "clear").stdout)
    assert "Entries: 0" in oam("cache").stdout


def test_the_disk_cache_holds_no_file_message_or_turn_that_was_not_saved(oam):
    private = "My diary says that the key lies under the mat. " * 6
    oam.write("private.txt", private)
    messages = [{"role": "system", "content": private}, {"role": "user", "content": "Hi"}]
    oam.write("messages.json", messages)
    assert oam("chat", "--max-tokens", "1", "-f", "private.txt", stdin="Hi\n").exit_code == 0
    assert oam("respond", "--max-tokens", "1", "--messages", "messages.json").exit_code == 0
    assert oam("cache", "--json").json["entries"] == 0
    asking = "respond", "--json", "--tool-json", '{"name": "ask"}', "--tool-choice", "ask"
    asking += "--max-tool-calls", "1", "-f", "private.txt", "Hi"
    assert oam(*asking).exit_code == 10
    usage = oam(*asking[:4], "--max-tokens", "1", "--max-tool-calls", "0", *asking[-3:]).json[
        "usage"
    ]
    assert usage["cachedInputTokens"] < usage["inputTokens"] - 60


def test_a_resume_finds_its_model_and_its_cache(oam):
    del oam.env["OAM_MODEL"]
    oam.env["HF_HUB_OFFLINE"] = "1"
    flags = ("--model", SMOL, "--tool-json", json.dumps(TOOLS), "--tool-choice", "get_weather")
    paused = oam(
        "respond", *flags, "--max-tool-calls", "1", "--max-tokens", "60", "Weather in Oslo?"
    )
    assert paused.exit_code == 10
    output = f"{paused.json['calls'][0]['id']}=snow"
    run = oam("respond", "--json", "--resume", paused.json["transcript"], "--tool-output", output)
    assert run.json["usage"]["cachedInputTokens"] > run.json["usage"]["inputTokens"] / 2


def test_ctrl_c_ends_a_running_answer(oam):
    with oam.start(
        "respond", "--no-stdin", "-g", "Write a very long story about the sea."
    ) as process:
        assert process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        run = finish(process)
    assert (run.exit_code, run.stderr) == (130, "Error: interrupted\n")


def test_available_says_which_model_answers(oam):
    assert oam("available", "--context-size", "99999").json == {
        "available": True,
        "model": SMOL,
        "contextSize": 8192,
        "variant": SMOL,
        "supportedLanguages": ["en"],
        "toolFormat": "SmolLM2: JSON after <tool_call>",
        "profile": "none",
        "guards": ["repeats"],
    }


def test_a_quantized_cache_gives_the_same_answer_from_a_disk_cache_of_its_own(oam, smol_path):
    ask = "respond", "-m", smol_path, "--temperature=0", "--max-tokens=12"
    ask += "--instructions", "Answer in one word. " * 20, "What is the capital of France?"
    for cache_type in ("f16", "q8_0"):
        assert "Paris" in oam(*ask, env={"OAM_KV_CACHE": cache_type}).stdout
    refused = oam(*ask, env={"OAM_KV_CACHE": "q4"})
    assert (refused.exit_code, "must be f16 or q8_0, not 'q4'" in refused.stderr) == (2, True)
