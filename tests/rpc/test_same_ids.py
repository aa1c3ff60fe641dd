"""Requests that share an id are never mixed: twins in the input, and replays after a crash."""

import os
import signal
from collections import Counter

import numpy as np
import pytest

from anybolt import LocalCluster, TopologyBuilder
from anybolt.core.acking.ledger import Ledger
from anybolt.core.batch import Batch
from anybolt.core.effects import WriteDeadLetters
from anybolt.core.engine import Engine
from anybolt.core.executors.process import Phase
from anybolt.core.failure import Failure
from anybolt.core.lifecycle import Orders
from anybolt.core.requests.inbox import ABORT, CoordinatedInbox
from anybolt.placement.scheduler import schedule
from anybolt_bridge.columns import Column, Rows
from anybolt_bridge.messages import Emit, Next, Sync
from cluster.workload import worker_of
from rpc.running import COUNTERS
from support import read_jsonl, wait_until, write_files

FAN = """
    import os
    from pathlib import Path
    from anybolt_client import Bolt

    class Fan(Bolt):
        auto_ack = False
        held = []

        def process(self, tup):
            for _ in range(int(tup["line"])):
                self.emit([tup["line"], "add"])
            self.held.append(tup)

        def flush(self):
            self.process_tick(None)

        def process_tick(self, tick):
            if not Path("hold").exists():
                self.ack(self.held)
                self.held = []

    Fan().run()
"""


# It keeps no position, so its next process emits every line again.
REPEATER = """
    from anybolt_client import Spout

    class Lines(Spout):
        todo = list(enumerate(open("in.txt").read().split()))

        def next_tuple(self):
            if not self.todo:
                return self.done()
            number, line = self.todo.pop(0)
            self.emit([line], tup_id=number)

    Lines().run()
"""
READ_FILE = {"use": "read_file", "options": {"path": "in.txt"}}
REPEATING = {"python": "lines.py", "fields": ["line"], "config": {"topology.max.retries": 10}}


def counting(folder, lines, workers=1, spout=READ_FILE):
    text = "".join(f"{n}\n" for n in lines)
    write_files(folder, {"fan.py": FAN, "lines.py": REPEATER, "in.txt": text})
    builder = TopologyBuilder("same", config={"topology.workers": workers}, directory=folder)
    builder.set_spout("lines", **spout)
    ticks = {"topology.tick.tuple.freq.secs": 0.02}
    keys = {"fields": ["request", "order"], "stateless": True, "config": ticks}
    builder.set_bolt("fan", python="fan.py", **keys).shuffle_grouping("lines")
    keys = {"fields": ["request", "count"], "stateless": True, **COUNTERS["python"]}
    builder.set_bolt("count", coordinated=True, **keys).shuffle_grouping("fan")
    report = builder.set_bolt("report", use="write_file", options={"path": "out.jsonl"})
    report.shuffle_grouping("count")
    return builder.build()


def answers(folder):
    return Counter((int(row["request"]), row["count"]) for row in read_jsonl(folder / "out.jsonl"))


@pytest.mark.parametrize("workers", [1, 2])
def test_twins_are_each_counted_alone(tmp_path, workers):
    lines = [3, 3, 1, 3, 0, 0, 2, 1] * 5
    with LocalCluster() as cluster:
        result = cluster.submit(counting(tmp_path, lines, workers)).wait()
    assert (result.status, result.components["lines"].retried) == (0, 0)
    assert answers(tmp_path) == Counter((n, n) for n in lines)


def test_twins_from_two_tasks_of_a_spout_are_each_counted_alone(tmp_path):
    (tmp_path / "hold").touch()
    write_files(tmp_path, {"part0.txt": "3\n", "part1.txt": "3\n"})
    spout = {"use": "read_file", "options": {"path": "part*.txt"}, "parallelism": 2}
    with LocalCluster() as cluster:
        run = cluster.submit(counting(tmp_path, [], 2, spout))
        wait_until(lambda: [it.pending for it in spouts(run)] == [1, 1])
        (tmp_path / "hold").unlink()
        assert run.wait().status == 0
    assert answers(tmp_path) == {(3, 3): 2}


def spouts(run):
    reports = run.overview().reports
    return [it for report in reports for it in report.executors if it.component == "lines"]


@pytest.mark.parametrize("victim", ["spout", "worker"])
def test_a_replay_is_not_added_to_the_try_of_a_lost_spout(tmp_path, victim):
    (tmp_path / "hold").touch()
    with LocalCluster() as cluster:
        spout = REPEATING if victim == "spout" else READ_FILE
        run = cluster.submit(counting(tmp_path, [2, 3], 4, spout))
        wait_until(lambda: run.overview().totals["count"].acked == 5)
        (first,) = spouts(run)
        pid = first.pid if victim == "spout" else worker_of(run.overview(), "lines").pid
        os.kill(pid, signal.SIGKILL)
        replayed = 4 if victim == "spout" else 2  # a new worker counts from 0
        wait_until(
            lambda: any(it.pid != first.pid and it.pending == replayed for it in spouts(run))
        )
        (tmp_path / "hold").unlink()
        assert run.wait().status == 0
    assert set(answers(tmp_path)) == {(2, 2), (3, 3)}


def engine_with_twins(folder, count, incarnation=0, **emit):
    topology = counting(folder, [1])
    options = {"incarnation": incarnation, "randomness": np.random.SFC64(1), "make_custom": None}
    engine = Engine(topology, schedule(topology, 1), **options)
    executors = {it.name: it for it in engine.graph.executors}
    for executor in executors.values():
        engine.start(executor, (), 1)
        engine.received(executor, Sync(1), 1)
    spout = executors["lines"]
    twins = [Column(values=["1"] * count)]
    engine.received(spout, Emit(spout.tasks[0], "default", count, twins, first=1, **emit), 1)
    return engine, spout


@pytest.mark.parametrize(("twins", "asked"), [(10, True), (20_000, False)])
def test_a_spout_is_held_back_while_many_twins_wait(tmp_path, twins, asked):
    engine, spout = engine_with_twins(tmp_path, twins)
    engine.obey(Orders(active=True), 1)
    for _ in range(2):
        engine.received(spout, Sync(len(spout.owed)), 1)
        engine.step(1)
    assert any(type(command) is Next for command in spout.outbox) == asked


def test_a_spout_is_held_back_by_a_bolt_that_is_slow_to_forget_a_lost_workers_tries(tmp_path):
    engine, spout = engine_with_twins(tmp_path, 1, incarnation=1)
    others = [Column(values=list(range(10)))]
    engine.received(spout, Emit(spout.tasks[0], "default", 10, others, first=2), 1)
    engine.obey(Orders(active=True), 1)
    for _ in range(2):
        engine.received(spout, Sync(len(spout.owed)), 1)
        engine.step(1)
    assert not any(type(command) is Next for command in spout.outbox)


def fail_the_open_tries(engine):
    """The coordinated bolt acks their aborts."""
    (count,) = engine.graph.components["count"].executors
    count.process.phase = Phase.STARTING  # so that they stay in its queue
    engine.acker.fail_all(Failure("no", bolt="count"))
    engine.step(1)
    for batch in count.inbox.drain():
        assert batch.stream == ABORT
        engine.acker.ack(batch.refs, batch.edges)
    engine.step(1)


def test_an_id_is_refused_for_good_once_five_of_its_aborts_have_failed(tmp_path):
    engine, spout = engine_with_twins(tmp_path, 2)
    for _ in range(6):
        assert not engine.outbox.effects
        engine.acker.fail_all(Failure("no", bolt="count"))
        engine.step(1)
    for inbox in engine.graph.inboxes.values():  # a full one holds retries back
        inbox.drain()
    for now in (2, 3):
        engine.step(now)
    written = [it.letters for it in engine.outbox.effects if isinstance(it, WriteDeadLetters)]
    assert sum(it.rows.unpacked().count for it in written) == 2
    assert all("has not acked the abort" in it.reason for it in written)
    assert (spout.source.retrier.waiting, len(engine.acker.ledger)) == (0, 0)


def test_a_refused_twin_fails_in_its_turn(tmp_path):
    engine, _ = engine_with_twins(tmp_path, 3, refused={1: "too deep"})
    (fan,) = engine.graph.components["fan"].inboxes
    assert (fan.queued, engine.acker.verdicts) == (1, [])
    assert engine.outbox.effects == []
    fail_the_open_tries(engine)
    assert [it.topic for it in engine.outbox.effects] == ["emit"]
    assert "too deep" in engine.outbox.effects[0].text


def test_twins_that_wait_when_a_stop_runs_out_of_time_are_unfinished(tmp_path):
    engine, spout = engine_with_twins(tmp_path, 10)
    engine.obey(Orders(abandon=1), 1)
    assert spout.source.pending == 0
    assert engine.losses.unfinished >= 10
    twin = [Column(values=["1"])]
    engine.obey(Orders(), 1)
    engine.received(spout, Emit(spout.tasks[0], "default", 1, twin, first=11), 1)
    assert len(engine.acker.ledger) == 1


def test_retries_that_go_together_take_turns_too(tmp_path):
    engine, spout = engine_with_twins(tmp_path, 3)
    for turn in range(4):
        if turn == 3:
            other = [Column(values=["2"])]
            engine.received(spout, Emit(spout.tasks[0], "default", 1, other, first=4), 1)
        fail_the_open_tries(engine)
    source, before = spout.source, spout.stats.retried
    assert source.retrier.waiting == 4
    for inbox in engine.graph.inboxes.values():
        inbox.drain()
    engine.step(2)
    assert (spout.stats.retried - before, source.waiting_turn, len(engine.acker.ledger)) == (
        4,
        2,
        2,
    )


def test_what_a_lost_worker_left_in_the_bolts_above_is_dropped():
    def batch(stream, worker, incarnation):
        edges = np.ones(1, np.uint64)
        refs = Ledger(worker, incarnation).open(None, edges, 1)
        return Batch(1, "fan", stream, 2, Rows(1, [Column(values=["r"])], 0), refs, edges, 0, 0, 1)

    inbox = CoordinatedInbox("count", 0)
    inbox.put(batch("__abort", 1, 1), 1)
    for stream, *opener in [("left", 1, 0), ("replay", 1, 1), ("other", 2, 0)]:
        inbox.put(batch(stream, *opener), 1)
    assert [it.stream for it in inbox.queue] == ["__abort", "replay", "other"]
