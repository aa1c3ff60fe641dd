"""Runs with 2 executors, then 5, then 1, which are killed as they work and as their state moves."""

import random
import signal
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import pairwise

import pytest

from anybolt.state.store import opened
from exact.killer import SEED, below
from runtime.project import Project, send_signal
from state.counting import append, follow
from support import wait_until

COUNT = """
def count(key, state):
    state.value = (state.value or 0) + 1
    return key, state.value
"""
# It is killed once the first new task's keys are written.
KILLED_IN_THE_MOVE = """
import os, runpy
from anybolt.state.revision import Revision
write = Revision.replace_log
Revision.replace_log = lambda *arguments: (write(*arguments), os.kill(os.getpid(), 9))
runpy.run_module("anybolt", run_name="__main__")
"""
SINK = "connectors.files.bolt"
KEYS = ["anybolt.unacked", *range(20), *(f"k{n}" for n in range(20))]
BY_KEY = {"grouping": "fields", "by": ["key"]}


class Runs:
    """Its sources' events have a key, a time that is up to 5 out of order, and a serial number."""

    def __init__(self, folder, *sources):
        self.project, self._rng = Project(folder), random.Random(SEED)
        self.project.topology["state"] = "state"
        self.events = {name: [] for name in sources}
        for name in sources:
            (folder / name).touch()
            read = {"with": {"path": name, "format": "jsonl"}}
            self.project.spout(name, use="read_file", fields=["key", "time", "n"], **read)

    def feed(self, count):
        for name, events in self.events.items():
            new = [
                {"key": self._rng.choice(KEYS), "time": n // 4 - self._rng.randint(0, 5), "n": n}
                for n in range(len(events), len(events) + count)
            ]
            append(self.project.folder / name, new)
            events += new

    def go(self, program, first_stuck, chunk):
        """Each of the first two runs ends with one process stuck, and so with tuples in flight."""
        project, bolts = self.project, self.project.topology["bolts"]
        follow(project)
        for turn, (executors, stuck) in enumerate([(2, first_stuck), (5, program), (1, None)]):
            project.configure(workers=1 + turn % 2)
            for name in bolts.keys() - {"sink"}:
                bolts[name]["parallelism"] = executors
            if turn:
                command = [sys.executable, "-c", KILLED_IN_THE_MOVE, "run", project.save()]
                assert subprocess.run(command, timeout=60).returncode == -signal.SIGKILL
            with project.started() as run:
                try:
                    self._work(run, program, stuck, chunk)
                finally:
                    for pid in [run.pid, *below(run.pid)]:
                        send_signal(pid)
            assert project.log.count("of 'it' from") == min(turn, 1), project.log
        follow(project, False)
        project.run()
        return project.records("out")

    def _work(self, run, program, stuck, chunk):
        def wait(condition):
            def check():
                assert run.poll() is None, self.project.log
                return condition()

            return wait_until(check)

        def find(name):
            return wait(lambda: [pid for pid, it in below(run.pid).items() if name in it])

        def flow():
            size = self._written()
            self.feed(chunk)
            wait(lambda: self._written() > size)

        flow()
        self.feed(chunk)
        send_signal(self._rng.choice(find(program)))
        flow()
        if stuck:
            send_signal(self._rng.choice(find(stuck)), signal.SIGSTOP)
            receiver = "sink" if stuck == SINK else "it"
            wait(lambda: self.feed(chunk) or self._is_queued_for(receiver))

    def _written(self):
        path = self.project.folder / "out"
        return path.stat().st_size if path.exists() else 0

    def _is_queued_for(self, name):
        """At a sink, those with no number yet are the ones that new tuples might overtake."""
        with opened(self.project.folder / "state", read_only=True) as store:
            envelopes = [it.envelope for it in store.last_checkpoint().in_flight]
        return any(it.receiver[0] == name and not it.number for it in envelopes)


def test_a_count_writes_each_running_total_once_and_in_order(tmp_path):
    runs = Runs(tmp_path, "events")
    (tmp_path / "count.py").write_text(COUNT)
    keys = {"fields": ["key", "total"], "inputs": [{"from": "events"} | BY_KEY]}
    runs.project.bolt("it", python="count.py:count", stateless=True, **keys)
    runs.project.sink()
    totals = defaultdict(list)
    for row in runs.go("count.py:count", SINK, 2000):
        totals[row["key"]].append(row["total"])
    counts = Counter(it["key"] for it in runs.events["events"])
    assert totals == {key: list(range(1, count + 1)) for key, count in counts.items()}


def windows_of(events, size=None, slide=None, gap=None):
    """Each window's key, start and end, with the `n` of its events."""
    windows = defaultdict(list)
    for it in events if size else ():
        last = it["time"] // slide * slide
        for start in range(last, it["time"] - size, -slide):
            windows[it["key"], start, start + size].append(it["n"])
    for key in KEYS if gap else ():
        own = sorted((it["time"], it["n"]) for it in events if it["key"] == key)
        cuts = [at for at in range(1, len(own)) if own[at][0] >= own[at - 1][0] + gap]
        for first, stop in pairwise([0, *cuts, len(own)]):
            windows[key, own[first][0], own[stop - 1][0] + gap] = [n for _, n in own[first:stop]]
    return windows


@pytest.mark.parametrize(
    "lengths", [{"size": 20, "slide": 20}, {"size": 30, "slide": 10}, {"gap": 12}], ids=str
)
def test_windows_and_those_below_them_equal_a_batch_job(tmp_path, lengths):
    runs = Runs(tmp_path, "events")
    project, summed = runs.project, {"by": ["key"], "compute": {"n": {"sum": "n"}}}
    options = {"with": summed | lengths | {"time": "time", "lateness": 5}}
    project.bolt("it", use="window", inputs=[{"from": "events"} | BY_KEY], **options)
    options = {"with": summed | {"time": "start", "size": 50}}
    project.bolt("lower", use="window", inputs=[{"from": "it"} | BY_KEY], **options)
    project.sink(inputs=[{"from": "it"}, {"from": "lower"}])
    found = runs.go("connectors.window", "connectors.window", 1200)
    upper = [(*it, sum(ns)) for it, ns in windows_of(runs.events["events"], **lengths).items()]
    results = [{"key": key, "time": start, "n": n} for key, start, _, n in upper]
    lower = [(*it, sum(ns)) for it, ns in windows_of(results, 50, 50).items()]
    assert Counter(tuple(row.values()) for row in found) == Counter(upper + lower)


def test_a_join_equals_a_batch_job(tmp_path):
    runs = Runs(tmp_path, "left", "right")
    options = {"with": {"by": ["key"], "time": "time", "within": 6, "lateness": 5}}
    inputs = [{"from": name} | BY_KEY for name in runs.events]
    runs.project.bolt("it", use="join", inputs=inputs, **options)
    runs.project.sink(inputs=[{"from": "it"}, {"from": "it", "stream": "unmatched"}])
    found = runs.go("connectors.join", "connectors.join", 600)
    left, right = runs.events.values()
    pairs = [
        (one["n"], other["n"])
        for one in left
        for other in right[max(one["n"] - 60, 0) : one["n"] + 60]
        if one["key"] == other["key"] and abs(one["time"] - other["time"]) <= 6
    ]
    lefts, rights = (set(range(len(left))).difference(it) for it in zip(*pairs))
    expected = [*pairs, *((n, None) for n in lefts), *((None, n) for n in rights)]
    assert Counter((row["left_n"], row["right_n"]) for row in found) == Counter(expected)
