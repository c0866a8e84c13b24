"""The warm process, on a tiny real model."""

import asyncio
import tempfile
from contextlib import aclosing, closing, suppress
from pathlib import Path

import psutil
import pytest
from support.command import finish, is_gone, wait_until
from support.noise import byte_model, noise_model

from oam import Agent, OamError, Tool, open_model
from oam.core.transcript import Prompt
from oam.families.step import Step
from oam.models.choice import open_warm_model
from oam.models.warm import launch


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return str(byte_model(tmp_path_factory.mktemp("warm") / "tiny.gguf", "llama", 4096))


@pytest.fixture(scope="module", autouse=True)
def processes():
    """Gives the warm processes of these tests. A socket's path must be short."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name, value in {"XDG_RUNTIME_DIR": folder, "OAM_WARM": "1", "OAM_THREADS": "1"}.items():
            patch.setenv(name, value)

        def ours():
            everyone = psutil.process_iter(["cmdline"])
            return [p for p in everyone if folder in " ".join(p.info["cmdline"] or ())]

        yield ours
        for process in ours():
            with suppress(psutil.NoSuchProcess):
                process.kill()


def test_a_turn_is_the_same_and_its_tools_run_in_the_caller():
    def turns(model):
        ran = []

        async def run(call):
            ran.append(call.arguments)
            raise ValueError("no lamp")

        lamp = Tool("lamp", "Switch.", {"properties": {"on": {"type": "boolean"}}}, run)
        with closing(model):
            agent = Agent("Be brief.", model=model, tools=[lamp], temperature=0, max_tokens=200)
            schema = {"properties": {"n": {"enum": ["a", "b"]}}, "required": ["n"]}
            first = agent.respond_sync("On", tool_choice="lamp", max_tool_rounds=1, schema=schema)
            with pytest.raises(OamError, match="context window holds") as overflow:
                agent.respond_sync("x " * 20_000)
            usage = first.usage.input_tokens, first.usage.output_tokens
            assert ran
            return model.info, ran, first.value, usage, len(first.steps), overflow.value.code

    path = str(noise_model("phi3"))
    assert turns(open_warm_model(path)) == turns(open_model(path))


def test_a_caller_persists_its_own_conversation_and_never_anothers(tiny):
    def stored():
        return {path for path in launch.cache_folder().rglob("*") if path.is_file()}

    with closing(open_warm_model(tiny)) as one, closing(open_warm_model(tiny)) as other:
        Agent(model=other).respond_sync("A secret. " * 40, max_tokens=1)
        before = stored()
        asyncio.run(one.persist(conversation=True))
        assert stored() == before
        asyncio.run(other.persist(conversation=True))
        assert stored() > before


def test_a_killed_process_fails_the_step_it_ran_and_is_started_again(tiny, processes):
    async def run(model):
        step = Step(entries=[Prompt("x" * 2000)], max_tokens=2000)
        (process,) = processes()
        process.suspend()
        asyncio.get_running_loop().call_later(0.05, process.kill)
        with pytest.raises(OamError, match="warm process has ended"):
            async with aclosing(model.step(step)) as items:
                await anext(items)
        return await Agent(model=model).respond("Hi", max_tokens=1)

    with closing(open_warm_model(tiny)) as model:
        assert asyncio.run(run(model)).usage.output_tokens == 1


def test_another_version_gets_its_own_process_once_the_old_ones_callers_are_done(
    tiny, processes, monkeypatch
):
    with closing(open_warm_model(tiny)) as earlier:
        (old,) = processes()
        monkeypatch.setattr("oam.__version__", "99")
        open_warm_model(tiny).close()
        assert len(processes()) == 2
        assert Agent(model=earlier).respond_sync("Hi", max_tokens=1).usage.output_tokens == 1
    wait_until(lambda: is_gone(old.pid))


def test_two_commands_at_once_share_one_process_which_leaves_when_idle(oam, tiny, processes):
    launch.dismiss()
    wait_until(lambda: not processes())
    ask, env = ("chat", "-m", tiny, "--max-tokens", "1"), {"OAM_WARM_SECONDS": "1"}
    with oam.start(*ask, env=env) as first, oam.start(*ask, env=env) as second:
        for chat in (first, second):
            chat.stdin.write(b"/usage\n")
            chat.stdin.flush()
            assert b"Tokens" in chat.stdout.readline()

        assert len(processes()) == 1
        assert [finish(chat, "Hi").exit_code for chat in (first, second)] == [0, 0]
    wait_until(lambda: not processes())


def test_a_folder_that_others_can_enter_is_not_used(tiny, processes, caplog):
    folder = Path(launch.log_path().parent)
    folder.chmod(0o755)
    try:
        with open_warm_model(tiny) as model:
            assert model.local
    finally:
        folder.chmod(0o700)
    assert "only you can enter" in caplog.text
