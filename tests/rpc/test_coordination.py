"""Coordinated bolts in each client, on one worker and on two."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec.structs import replace

from anybolt import LocalCluster, TopologyBuilder
from anybolt.core.engine import Engine
from anybolt.placement.scheduler import Assignment, schedule
from anybolt.rpc import CallError, CallFailedError, CallTimeoutError, call
from anybolt_bridge.columns import Column
from anybolt_bridge.messages import Ack, Emit, Fail, Sync
from rpc.running import COUNTERS, counters, running
from support import read_jsonl, wait_until, write_files

ROW = [Column(values=["r"]), Column(values=["add"])]


def census(client):
    """How many requests the counter remembers, or None if a crash or a time-out was in the way."""
    try:
        return call("counters", client, ["census"])
    except CallError:
        return None


@pytest.mark.parametrize("workers", [1, 2])
def test_a_request_is_answered_exactly_or_fails_and_is_forgotten(tmp_path, workers):
    topology = counters(tmp_path, {"topology.workers": workers})
    with running(topology), ThreadPoolExecutor(8) as pool:
        for client in COUNTERS:
            sizes = [0, 1, 7, 0, 30, 2]
            calls = [pool.submit(call, "counters", client, ["add"] * size) for size in sizes]
            assert [it.result() for it in calls] == sizes, client

            # The tuples that follow the failed one must not bring the request back.
            with pytest.raises(CallFailedError, match=f"bolt '{client}'"):
                call("counters", client, ["add", "fail", *["add"] * 30])
            assert census(client) == 0, client

        for client in COUNTERS:
            unfinished = pool.submit(call, "counters", client, ["add", "add", "hold"])
            wait_until(lambda client=client: census(client) == 1)
            with pytest.raises(CallFailedError):
                call("counters", client, ["crash"])
            with pytest.raises(CallFailedError, match=f"bolt '{client}'"):
                unfinished.result()
            wait_until(lambda client=client: census(client) == 0)
            assert call("counters", client, ["add"] * 3) == 3


def test_a_request_that_times_out_is_forgotten(tmp_path):
    config = {"topology.message.timeout.secs": 1}
    with running(counters(tmp_path, config)) as run, ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(call, "counters", client, ["add", "hold"]) for client in COUNTERS]
        for client, unfinished in zip(COUNTERS, calls):
            with pytest.raises(CallTimeoutError):
                unfinished.result()
            wait_until(lambda client=client: census(client) == 0)
        totals = run.kill().components
    assert all(totals[client].received >= 4 for client in COUNTERS)  # add, abort, census, finish


FLAKY = """
    from anybolt_client import Bolt

    class Flaky(Bolt):
        tried = set()

        def process(self, tup):
            for _ in range(int(tup["line"])):
                self.emit([tup["line"], "add"])
            if tup["line"] not in self.tried and int(tup["line"]) % 3 == 0:
                self.tried.add(tup["line"])
                self.emit([tup["line"], "add"], need_task_ids=True)
                raise ValueError("the first try fails")

    Flaky().run()
"""
MIXING = """
    from anybolt_client import Bolt

    class Mixing(Bolt):
        auto_ack = False
        held = []
        failed = False

        def process(self, tup):
            self.held.append(tup)

        def flush(self):
            held, self.held = self.held, []
            for tup in held:
                for _ in range(int(tup["line"])):
                    self.emit([tup["line"], "add"], anchors=held, need_task_ids=True)
                if not self.failed and tup["line"] == "3":
                    self.failed = True
                    self.fail(held[0])
            self.ack(held)

    Mixing().run()
"""


@pytest.mark.parametrize("program", [FLAKY, MIXING], ids=["flaky", "mixing"])
@pytest.mark.parametrize("workers", [1, 2])
def test_a_retried_request_is_counted_once(tmp_path, workers, program):
    write_files(tmp_path, {"flaky.py": program, "in.txt": "".join(f"{n}\n" for n in range(12))})
    builder = TopologyBuilder("retry", config={"topology.workers": workers}, directory=tmp_path)
    builder.set_spout("lines", use="read_file", options={"path": "in.txt"})
    flaky = builder.set_bolt("flaky", python="flaky.py", fields=["request", "order"])
    flaky.shuffle_grouping("lines")
    report = builder.set_bolt("report", use="write_file", options={"path": "out.jsonl"})
    for client, keys in COUNTERS.items():
        counter = builder.set_bolt(client, coordinated=True, fields=["request", client], **keys)
        counter.shuffle_grouping("flaky")
        report.shuffle_grouping(client)
    with LocalCluster() as cluster:
        result = cluster.submit(builder.build()).wait()
    assert result.status == 0
    assert result.components["lines"].retried >= 4
    rows = read_jsonl(tmp_path / "out.jsonl")
    for client in COUNTERS:
        counts = sorted((int(row["request"]), row[client]) for row in rows if client in row)
        assert counts == [(n, n) for n in range(12)], client


def one_open_request(folder):
    """An engine in which `fan` holds the only tuple of a request."""
    topology = counters(folder, {})
    engine = Engine(
        topology, schedule(topology, 1), randomness=np.random.SFC64(1), make_custom=None
    )
    executors = {it.name: it for it in engine.graph.executors}
    for executor in executors.values():
        engine.start(executor, (), 1)
        engine.received(executor, Sync(1), 1)
    spout, fan, counter = (executors[name] for name in ("calls", "fan python", "python"))
    engine.received(spout, Emit(spout.tasks[0], "python", 1, ROW, first=1), 1)
    engine.step(1)
    return engine, spout, fan, counter


def test_a_bolt_that_acks_and_dies_in_one_turn_fails_the_request(tmp_path):
    """The request is between two stages then, and the next process would answer from nothing."""
    engine, spout, fan, counter = one_open_request(tmp_path)
    engine.received(fan, Emit(fan.tasks[0], "python", 1, ROW, base=1), 1)
    engine.received(fan, Ack([1, 2]), 1)
    engine.step(1)
    engine.received(counter, Ack([1, 2]), 1)
    engine.lost(counter, "killed", 1)
    engine.step(1)
    assert spout.outbox[-1] == Fail([1, 2], "bolt 'python': killed")


@pytest.mark.parametrize("anchors", [1, 2])
def test_no_tuple_of_a_request_follows_its_abort(tmp_path, anchors):
    engine, _, fan, counter = one_open_request(tmp_path)
    engine.lost(counter, "killed", 1)
    engine.step(1)
    parents, sizes = bytes(4 * anchors), anchors.to_bytes(4, "little")
    engine.received(fan, Emit(fan.tasks[0], "python", 1, ROW, 1, parents, sizes), 1)
    assert [batch.stream for batch in counter.inbox.queue] == ["__abort"]


def test_no_tuple_follows_the_abort_of_a_request_that_timed_out_above(tmp_path):
    engine, _, fan, counter = one_open_request(tmp_path)
    engine.received(fan, Sync(len(fan.owed)), 1)
    engine.step(40)
    assert fan.stats.timed_out == 1
    engine.received(fan, Emit(fan.tasks[0], "python", 1, ROW, base=1), 40)
    engine.step(40)
    assert counter.stats.received == 1 and not counter.inbox.queue  # the abort


def test_a_tuple_may_hang_from_two_requests_that_are_not_retried(tmp_path):
    engine, spout, fan, counter = one_open_request(tmp_path)
    engine.received(fan, Sync(len(fan.owed)), 1)
    other = [Column(values=["s"]), ROW[1]]
    engine.received(spout, Emit(spout.tasks[0], "python", 1, other, first=2), 1)
    engine.step(1)
    both = (2).to_bytes(4, "little")
    engine.received(fan, Emit(fan.tasks[0], "python", 1, ROW, base=1, sizes=both), 1)
    assert [batch.stream for batch in counter.inbox.queue] == ["python"]


class Finishing:
    """Engines in which `calls` has just sent a finish towards the counter."""

    def __init__(self, folder, counters_worker):
        self.topology = topology = counters(folder, {})
        placed = [
            replace(it, worker=counters_worker * (it.component == "python"))
            for it in schedule(topology, 1).executors
        ]
        self.assignment = Assignment(2, tuple(placed))
        self.engines = [self.engine(0), self.engine(1)]
        self.request(1)

    def engine(self, worker):
        options = {"randomness": np.random.SFC64(worker), "make_custom": None}
        return Engine(self.topology, self.assignment, worker=worker, **options)

    def find(self, name):
        return next((e, it) for e in self.engines for it in e.graph.executors if it.name == name)

    def request(self, serial):
        (engine, spout), (_, fan) = self.find("calls"), self.find("fan python")
        if serial == 1:
            engine.start(fan, (), 1)
        engine.received(fan, Sync(len(fan.owed)), 1)
        row = [Column(values=[serial]), ROW[1]]
        engine.received(spout, Emit(spout.tasks[0], "python", 1, row, first=serial), 1)
        engine.step(1)
        engine.received(fan, Ack([serial, serial + 1]), 1)
        engine.step(1)

    def deliver(self):
        while any(engine.outbox.messages for engine in self.engines):
            for engine in self.engines:
                for worker, message in engine.outbox.take_messages():
                    self.engines[worker].from_peer(message, 1)

    def finishes(self):
        self.deliver()
        return [it.stream for it in self.find("python")[1].inbox.queue].count("__finish")


@pytest.mark.parametrize("where", ["same worker", "queued", "on the link"])
def test_a_finish_does_not_reach_the_next_process_of_a_bolt(tmp_path, where):
    pair = Finishing(tmp_path, where != "same worker")
    if where != "on the link":
        assert pair.finishes() == 1
    engine, counter = pair.find("python")
    engine.lost(counter, "killed", 1)
    assert pair.finishes() == 0
    pair.engines[0].graph.inboxes[counter.tasks[0]].pace.credit = 10  # past the abort
    pair.request(2)
    assert pair.finishes() == 1


def test_a_finish_does_not_reach_the_worker_that_replaces_a_lost_one(tmp_path):
    pair = Finishing(tmp_path, 1)
    assert [it.stream for _, it in pair.engines[0].outbox.messages] == ["__finish"]
    pair.engines[1] = pair.engine(1)
    pair.engines[0].peer_lost(1, 1)
    assert pair.finishes() == 0
