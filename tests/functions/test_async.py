"""Many calls at once."""

import random
from dataclasses import dataclass

import pytest

from anybolt_client._functions.queue import CallQueue

GATED = """
    async def it(x):
        if x.startswith("slow"):
            await async_gate(x)
        return x
"""


@pytest.mark.parametrize("dialect", ["batch", "json", "storm"])
def test_output_keeps_the_inputs_order(start, dialect):
    source = """
        second = asyncio.Event()
        async def it(x):
            await second.wait() if x == 0 else second.set()
            for n in range(x + 1):
                yield x
    """
    host = start(source, dialect).send(0, 1).send(2)
    assert [(row.values, row.anchors) for row in host.emits] == [
        ([x], [x + 1]) for x in (0, 1, 1, 2, 2, 2)
    ]


def test_unordered_output_leaves_when_it_is_ready(start):
    host = start(GATED, ordered=False).send("slow", "a", "slower", "b", wait=False)
    host.until(lambda: len(host.acked) == 2)
    host.open_gate("slower")
    host.until(lambda: len(host.acked) == 3)
    host.open_gate("slow")
    host.finish()
    assert [(*row.values, *row.anchors) for row in host.emits] == [
        *(("a", 2), ("b", 4), ("slower", 3), ("slow", 1))
    ]


@pytest.mark.parametrize(("concurrency", "most"), [(None, 10), (1, 1), (37, 37)])
def test_as_many_calls_run_at_once_as_it_allows(start, concurrency, most):
    source = """
        running = 0
        async def it(x):
            global running
            running += 1
            await asyncio.sleep(0)
            running -= 1
            return running + 1
    """
    assert max(start(source, concurrency=concurrency).send(*range(200)).values) == most


def test_a_plain_function_runs_on_that_many_threads(start):
    source = """
        import threading
        all_there = threading.Barrier(5)
        def it(x):
            all_there.wait()
            return x
    """
    assert start(source, concurrency=5).send(*range(20)).values == list(range(20))


@pytest.mark.parametrize("ordered", [True, False])
def test_calls_for_one_key_never_overlap_and_others_go_on(start, ordered):
    source = """
        other_ran = asyncio.Event()
        async def it(key, state):
            before = state.value or 0
            await other_ran.wait() if key == "hot" else other_ran.set()
            await asyncio.sleep(0)
            state.value = before + 1
            return key, state.value
    """
    options = {"fields": ["key"], "out": ["key", "n"], "concurrency": 2, "ordered": ordered}
    host = start(source, by=["key"], state=[], **options).send(*["hot"] * 50, "other")
    assert [n for key, n in host.rows if key == "hot"] == list(range(1, 51))
    assert host.state == {"hot": 50, "other": 1}


def test_a_change_is_sent_only_with_its_own_tuple(start):
    source = """
        async def it(x, state):
            if x == "slow":
                await async_gate()
            state.value = (state.value or 0) + 1
    """
    host = start(source, by=["x"], state=[]).send("k", "slow", "k", "last", wait=False)
    host.until(lambda: host.acked)
    host.request("heartbeat")
    assert (host.acked, host.state) == ([1], {"k": 1})
    host.open_gate()
    host.finish()
    assert host.state == {"k": 2, "slow": 1, "last": 1}


@pytest.mark.parametrize(
    "source",
    [
        """
        async def it(x, state):
            state.value = (state.value or 0) + 1
            try:
                await async_gate() if x == "hang" else None
            except asyncio.CancelledError:
                open("cancelled", "w").close()
            return state.value
        """,
        """
        def it(x, state):
            state.value = (state.value or 0) + 1
            if x == "hang":
                open("cancelled", "w").close()
                gate()
            return state.value
        """,
    ],
)
def test_a_time_out_is_an_ordinary_fail_and_the_call_counts_for_nothing(start, source):
    host = start(source, fields=["key", "x"], by=["key"], state=[], timeout=3, concurrency=1)
    host.send(("k", "hang"), ("k", "next"))
    fail = host.fails[1]
    assert (fail["kind"], fail["alone"], fail.get("inferred")) == ("retry", True, None)
    assert "3 s" in fail["reason"] and (host.folder / "cancelled").exists()
    host.open_gate()
    assert host.send(("k", "last")).values == [1, 2] and host.state == {"k": 2}


def test_calls_time_out_after_an_earlier_one_has_ended(start):
    source = """
        async def it(x):
            if x == "hang":
                await asyncio.Event().wait()
            return x
    """
    host = start(source, concurrency=2, timeout=0.05).send("a").send("hang", "hang", "hang", "b")
    assert (sorted(host.fails), host.values) == ([2, 3, 4], ["a", "b"])


def test_waiting_tuples_are_kept_from_timing_out(start):
    conf = {"topology.message.timeout.secs": 0.1}
    host = start(GATED, concurrency=1, timeout=600, conf=conf).send("slow", "a", "b", wait=False)
    host.until(lambda: len(host.extended) >= 6)
    assert host.extended[:6] == [1, 2, 3] * 2 and host.answered < host.asked
    host.open_gate("slow")
    host.finish()
    assert host.values == ["slow", "a", "b"]


def test_cleanup_waits_for_calls_and_then_ends_the_set_up(start):
    source = """
        async def pool(name):
            task = asyncio.current_task()
            yield (used := [name])
            assert asyncio.current_task() is task
            open("used", "w").write(" ".join(used))
        async def it(x, pool):
            await async_gate()
            pool.append(x)
    """
    host = start(source, setup="pool", options={"name": "p"}).send("a", wait=False)
    host.request("cleanup", wait=False, finished=True)
    host.open_gate()
    host.settle()
    assert host.acked == [1] and (host.folder / "used").read_text() == "p a"
    assert host.hang_up() == 0 and not host.stderr


def test_at_a_stop_cleanup_gives_up_the_calls_that_are_left(start):
    source = (
        GATED
        + """
    async def pool():
        yield
        await asyncio.sleep(0)
        open("closed", "w").close()
    """
    )
    host = start(source, setup="pool").send("slow", "a", wait=False)
    host.request("flush")
    host.request("cleanup")
    assert (host.folder / "closed").exists() and not (host.acked or host.fails)


def test_a_keys_next_call_waits_for_a_cancelled_one_to_end(start):
    source = """
        ended = []
        async def it(x, state):
            try:
                await async_gate() if x == "hang" else None
                return ended
            finally:
                await asyncio.sleep(0) if x == "hang" else None
                ended.append(x)
    """
    host = start(source, fields=["key", "x"], by=["key"], timeout=0.5)
    assert host.send(("k", "hang"), ("k", "next")).values == [["hang", "next"]]


def test_single_calls_with_a_time_out_share_the_set_ups_thread(start):
    source = """
        import sqlite3
        def db():
            yield (db := sqlite3.connect(":memory:"))
            db.close()
        def it(x, db):
            return db.execute("SELECT 2 * ?", [x]).fetchone()[0]
    """
    host = start(source, setup="db", timeout=600).send(*range(50))
    host.request("cleanup")
    assert host.values == list(range(0, 100, 2))


def test_an_error_in_the_set_up_ends_the_process(launch):
    host = launch("async def pool(): 1 / 0\ndef it(x): pass", setup="pool")
    with pytest.raises(EOFError, match="ZeroDivisionError"):
        host.start()
    assert host.status() == 1


def test_it_exits_when_the_host_goes_with_calls_under_way(start):
    host = start(GATED).send("slow", wait=False)
    host.settle()
    assert host.hang_up() == 0


def test_a_decorator_may_hide_that_it_is_async(start, launch):
    source = "async def real(x): return x\ndef it(x): return real(x)"
    assert start(source, concurrency=2).send(1).values == [1]
    host = start(source).send(1, wait=False)
    assert host.status() == 78 and "`concurrency`" in host.stderr


@dataclass(eq=False)
class Call:
    number: int
    line: int | None


@pytest.mark.parametrize("seed", range(40))
def test_the_queue_keeps_its_promises_whichever_call_ends_first(seed):
    rng = random.Random(seed)
    concurrency, ordered = rng.randint(1, 8), rng.random() < 0.5
    queue, lines = CallQueue(concurrency, ordered), rng.choice([[None], [0], range(5), range(50)])
    todo = [Call(n, rng.choice(lines)) for n in range(300)]
    waiting, running, taken = [], [], []
    while len(taken) < 300:
        while todo and queue.has_room and rng.random() < 0.7:
            waiting.append(todo.pop(0))
            queue.add(waiting[-1])
        for call in queue.take_startable():
            assert call is next(it for it in waiting if it.line == call.line)
            waiting.remove(call)
            running.append(call)
        busy = [it.line for it in running if it.line is not None]
        assert len(busy) == len(set(busy)) and len(running) <= concurrency
        assert len(running) == concurrency or all(it.line in busy for it in waiting)
        if running:
            queue.finish(running.pop(rng.randrange(len(running))), rng.random() / 10)
        taken += queue.take_finished()
    numbers = [it.number for it in taken]
    assert (numbers if ordered else sorted(numbers)) == list(range(300)) and not queue.held


@pytest.mark.parametrize(("secs", "held"), [(0.05, range(15, 25)), (1e-6, [1000]), (10, [2])])
def test_the_queue_takes_about_a_seconds_work_for_one_key(secs, held):
    queue = CallQueue(2, ordered=True)
    for _ in range(50):
        queue.add(Call(0, 0))
        queue.finish(*queue.take_startable(), secs)
        queue.take_finished()
    while queue.has_room and queue.held < 2000:
        queue.add(Call(queue.held, 0))
    assert queue.held in held
