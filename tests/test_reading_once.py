"""On real architectures and templates, a prompt's known start is not read again."""

import asyncio
from contextlib import closing
from itertools import pairwise

import pytest
from support.noise import byte_model, noise_model

from oam import Tool, open_model
from oam.core.transcript import Answer, Calls, Output, Prompt
from oam.families.step import Step

GATE = Tool("gate", "Move it.", {"properties": {"up": {"type": "boolean"}}, "required": ["up"]})


async def end_of(model, entries):
    step = Step(entries=entries, tools=[GATE], enabled=[GATE], mode="required")
    return [item async for item in model.step(step)][-1]


@pytest.mark.parametrize("name", ["qwen3", "qwen3.5", "lfm2.5"])
def test_each_step_reads_only_its_new_tokens(name, monkeypatch):
    monkeypatch.setenv("OAM_THREADS", "1")
    entries, usages = [Prompt("Move the gate.")], []
    with closing(open_model(noise_model(name))) as model:
        for number in range(6):
            end = asyncio.run(end_of(model, entries))
            usages.append(end.usage)
            entries += [Calls(tuple(end.calls)), Output(end.calls[0].id, "gate", "It has moved.")]
            if number == 4:
                entries += [Answer("Done."), Prompt("Again.")]
    for before, step in pairwise(usages):
        assert step.cached_input_tokens > before.input_tokens  # so the start of its call, too


@pytest.mark.parametrize("architecture", ["gemma3", "qwen35"])
def test_the_next_run_finds_its_instructions_on_disk(oam, tmp_path, architecture):
    model = byte_model(tmp_path / "model.gguf", architecture)
    instructions = "You keep the north gate. " * 8

    def respond(prompt, **env):
        flags = ["--json", "-g", "--max-tokens", "8", "--model", str(model), "-i", instructions]
        return oam("respond", *flags, prompt, env={"OAM_THREADS": "1", **env}).json

    respond("Who goes there, at this hour of the night, and with so many horses?")
    cached, fresh = (
        respond("What is the toll?"),
        respond("What is the toll?", OAM_CACHE_LIMIT_MB="0"),
    )
    assert cached["usage"]["cachedInputTokens"] > len(instructions)
    assert (fresh["text"], fresh["usage"]["cachedInputTokens"]) == (cached["text"], 0)
