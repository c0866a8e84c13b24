"""A model's profile: fitting one, and which one applies."""

import asyncio
import json

import numpy as np
import pytest
from support.command import tool
from support.downloads import SMOL, llama_cpp_file
from support.fake_engine import SMOLLM2_TEMPLATE, model_that_writes, tagged, vocabulary

from oam.engine.llama.metadata import read_header
from oam.evaluation.cases import SHIPPED_CASES, load_cases
from oam.evaluation.decisions import decisions
from oam.evaluation.fitting import Sample, fits
from oam.evaluation.tuning import Tuner
from oam.families.format import learn_format
from oam.models.local.profile import SHIPPED, find_profile, prompt_digest

WEATHER = tool("get_weather", properties={"city": {"type": "string"}})


@pytest.fixture
def oam(oam, smol_path):
    oam.env["OAM_MODEL"] = SMOL
    return oam


def case(text, *answers):
    return {"messages": [{"role": "user", "content": text}], "tools": [WEATHER], "answers": answers}


def test_tuning_finds_a_profile_that_does_better_and_otherwise_none(oam):
    cases = [case("Oslo?", {"get_weather": {"city": ["Oslo"]}})] * 9 + [case("Hello!")] * 8
    loaded = load_cases(str(oam.write("cases.jsonl", "\n".join(map(json.dumps, cases)))))
    with model_that_writes("Hi.", tagged(("get_weather", {"city": "Oslo"}))) as model:

        def tuned():
            tuner = Tuner(model, loaded, {"temperature": 0}, lambda items, _: items, print)
            return asyncio.run(tuner.best_profile())

        profile = tuned()
        assert profile.biases["first"].nats >= 10  # by so much this model would rather talk
        model.use(profile)
        assert tuned() is None


def test_tuning_runs_on_the_shipped_cases(oam):
    run = oam("eval", "--tune", "--limit", "1", "--max-tokens", "10")
    assert (run.exit_code, run.stdout.startswith("as it is: ")) == (0, True)


def test_a_tuned_profile_applies_only_under_its_prompt(oam, smol_path):
    prompt = prompt_digest(learn_format(SMOLLM2_TEMPLATE, vocabulary()))
    name = f"state/profiles/{read_header(smol_path).weights_digest}.json"
    oam.write(name, {"prompt": prompt, "guards": ["conditions"]})
    described = "JSON after <tool_call>. Profile: tuned. Its guards: conditions"
    assert described in oam("respond", "-v", "--max-tokens", "1", "Hi").stderr

    oam.write(name, {"prompt": "another"})
    stale = oam("available")
    assert (stale.json["profile"], "--tune" in stale.stderr) == ("none", True)
    path = oam.write(name, {"prompt": prompt, "guards": ["unheard-of"]})
    assert f"{path}: $.guards[0]" in oam("respond", "Hi").stderr


def test_only_a_local_model_can_be_tuned(oam):
    run = oam("eval", "--tune", script=[])
    assert (run.exit_code, "only a local model" in run.stderr) == (2, True)


def test_a_readout_is_fitted_where_another_token_tells_what_the_calls_own_does_not():
    random = np.random.default_rng(5)

    def sample(index):
        logprobs = random.normal(-8, 1, 20).astype(np.float16)
        logprobs[7] -= 6 if index % 2 else 0
        return Sample("first", logprobs, 0, [1, 0, 0, 0, 0], bool(index % 2), str(index // 10))

    fit = fits([sample(index) for index in range(200)])["first"]
    assert fit.right_without < 120 < 190 < fit.right_with
    assert np.argmin(fit.bias.readout.token_weights) == 7


def test_the_shipped_profiles_were_fitted_under_todays_prompts():
    smollm3 = llama_cpp_file("HuggingFaceTB-SmolLM3-3B.jinja").read_text()
    formats = [learn_format(source, vocabulary()) for source in (SMOLLM2_TEMPLATE, smollm3)]
    applying = [
        format_.family.name
        for path in SHIPPED.iterdir()
        for format_ in formats
        if find_profile(path.stem, format_, 10**6).source == "shipped"
    ]
    assert sorted(applying) == ["SmolLM2", "SmolLM3"]


def test_a_chain_gives_a_decision_before_each_call_and_one_after_the_last():
    chain = next(c for c in load_cases(str(SHIPPED_CASES)) if c.category == "chain")
    found = [(len(d.step.entries), d.should_call) for d in decisions(chain)]
    assert found == [(1, True), (3, True), (5, False)]
