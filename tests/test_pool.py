"""Several models under one budget, on tiny real ones."""

import asyncio
import random
import threading
import time

import pytest
from support.command import wait_until
from support.noise import byte_model

from oam import Agent, OamError
from oam.engine.cores import on_the_cores
from oam.models.loadable import Loadable
from oam.models.pool import Pool, UnknownModel


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shelf")
    for name in "abc":
        (folder / name).mkdir()
        byte_model(folder / name / "model.gguf", "llama", 256)
    return folder


@pytest.fixture
def with_room_for(shelf, monkeypatch):
    monkeypatch.setenv("OAM_MODELS_DIR", str(shelf))
    monkeypatch.setenv("OAM_THREADS", "1")
    size, pools = Loadable("a", shelf / "a/model.gguf").size_bytes, []

    def new(count):
        pools.append(Pool(int(count * size)))
        return pools[-1]

    yield new
    for name in "abc":
        pools[0].unload(pools[0].find(name))
    wait_until(lambda: not pools[0].loaded())


def names(pool):
    return sorted(model.name for model in pool.loaded())


async def use(pool, name, **options):
    with await pool.lend(pool.find(name), **options) as model:
        await Agent(model=model).respond("Hi", max_tokens=2)
        return model.info.name


def test_the_longest_unused_model_makes_room(with_room_for):
    pool = with_room_for(2)
    assert [asyncio.run(use(pool, name)) for name in "abac"] == [*"abac"]
    assert names(pool) == ["a", "c"]


def test_keep_alive_is_the_last_that_a_request_has_named(with_room_for):
    pool = with_room_for(1)

    def seconds_left(**options):
        asyncio.run(use(pool, "a", **options))
        (model,) = pool.loaded()
        return model.expires_at and round(model.expires_at - time.time(), -1)

    asked = [{}, {"keep_alive_seconds": 60}, {}, {"keep_alive_seconds": -1}]
    assert [seconds_left(**options) for options in asked] == [300, 60, 60, None]
    for seconds in (0.05, 0):
        asyncio.run(use(pool, "a", keep_alive_seconds=seconds))
        wait_until(lambda: not pool.loaded())


def test_a_model_in_use_stays_and_the_next_one_waits_its_turn(with_room_for):
    pool = with_room_for(0.5)  # one model alone may exceed the budget

    async def run():
        held = await pool.lend(pool.find("a"), keep_alive_seconds=0)
        assert pool.unload(pool.find("a"))
        given_up, waiting = (asyncio.create_task(use(pool, name)) for name in "cb")
        await asyncio.sleep(0.2)
        given_up.cancel()
        await asyncio.sleep(0.2)
        later = asyncio.create_task(use(pool, "a"))
        await Agent(model=held).respond("Hi", max_tokens=2)
        assert (names(pool), waiting.done(), later.done()) == (["a"], False, False)
        held.close()
        return [await task for task in asyncio.as_completed([later, waiting])]

    assert asyncio.run(run()) == ["b", "a"]


def test_what_a_program_has_opened_never_makes_room(with_room_for):
    pool = with_room_for(1)
    with pool.open(pool.find("a")):
        with pytest.raises(OamError, match="does not fit beside a"):
            asyncio.run(use(pool, "b"))
        with pool.open(pool.find("b")):
            assert names(pool) == ["a", "b"]
    assert names(pool) == []


def test_a_name_from_a_request_is_no_path_and_no_download(with_room_for, shelf, monkeypatch):
    pool = with_room_for(1)
    monkeypatch.chdir(shelf)
    for name in (f"{shelf}/a/model.gguf", "a/model.gguf", "./a", "..", "", "acme/tiny", "smollm3"):
        with pytest.raises(UnknownModel):
            pool.find(name)
    assert pool.find("A:latest").name == "a"


def test_mixed_and_cancelled_requests_stay_within_the_budget(with_room_for):
    pool, chance = with_room_for(2), random.Random(1)

    async def client():
        for _ in range(6):
            name, keep = chance.choice("abc"), chance.choice([0, None])
            task = asyncio.create_task(use(pool, name, keep_alive_seconds=keep))
            if chance.random() < 0.3:
                await asyncio.sleep(chance.random() / 50)
                task.cancel()
            else:
                assert await task == name
            assert sum(model.size_bytes for model in pool.loaded()) <= pool.budget_bytes

    async def run():
        await asyncio.gather(*(client() for _ in range(6)))

    asyncio.run(run())
    wait_until(lambda: not any(model.users for model in pool.loaded()))


def test_no_pass_runs_while_another_model_has_the_cores(with_room_for):
    pool = with_room_for(1)
    asyncio.run(use(pool, "a"))
    thread = threading.Thread(target=asyncio.run, args=[use(pool, "a")])
    with on_the_cores():
        thread.start()
        thread.join(0.3)
        assert thread.is_alive()
    thread.join()
