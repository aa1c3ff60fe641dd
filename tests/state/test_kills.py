"""Totals through kills, stops and rebalances. ANYBOLT_TEST_KILLS=60 makes the long version."""

import math
import os
import random
import shutil
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress

import pytest
import yaml

from anybolt.cluster.discovery import connect
from anybolt.cluster.errors import ControlError
from runtime.project import Project, send_signal
from state.counting import append, feed, follow, totals
from support import REPO, anybolt, read_jsonl, wait_until

KILLS = math.ceil(int(os.environ.get("ANYBOLT_TEST_KILLS", 3)) / 3)  # of each kind
pytestmark = pytest.mark.timeout(300 * KILLS)


def overview(project):
    with suppress(ControlError), connect(project.topology["name"]) as control:
        return control.overview()
    return None


def processes(project, bolt):
    """Once all is up: each process of the bolt with its worker's, and the runtime's own."""
    seen = overview(project)
    if not seen or len(seen.reports) < len(seen.workers):
        return None
    workers = [worker.pid for worker in seen.workers]
    pairs = [
        (executor.pid, worker)
        for worker, report in zip(workers, seen.reports)
        for executor in report.executors
        if executor.component == bolt
    ]
    return all(workers) and all(pid for pid, _ in pairs) and (pairs, [*workers, seen.pid])


def run_with_kills(project, bolts, add_input, output):
    """Kill a bolt, its worker and the whole runtime, each KILLS times, while tuples move."""
    rng = random.Random(9)
    victims = ["bolt", "worker", "runtime"] * KILLS
    rng.shuffle(victims)
    project.configure(workers=2)
    follow(project)
    killed = set()

    def size():
        return output.stat().st_size if output.exists() else 0

    def alive(bolt):
        found = processes(project, bolt)
        return found and killed.isdisjoint([*sum(found[0], ()), *found[1]]) and found

    with ExitStack() as runs:
        run = runs.enter_context(project.started())
        for victim in victims:
            bolt = rng.choice(bolts)
            pairs, runtime = wait_until(lambda bolt=bolt: alive(bolt))
            before = size()
            add_input(rng)
            wait_until(lambda before=before: size() > before)
            time.sleep(rng.uniform(0, 0.03))  # It only varies the moment.
            own, worker = rng.choice(pairs)
            for pid in {"bolt": [own], "worker": [worker], "runtime": runtime}[victim]:
                send_signal(pid)
                killed.add(pid)
            if victim == "runtime":
                run.wait()
                run = runs.enter_context(project.started())
        wait_until(lambda: alive(bolts[0]))
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 0, project.log
    follow(project, False)
    project.configure(workers=1)
    project.run()


def random_words(rng, count):
    return [f"w{rng.randrange(200)}" for _ in range(count)]


def check_counts(project, true):
    """The state has the totals, and the file has each step on the way to them, once."""
    assert totals(project.folder / "state") == true
    steps = [(word, n + 1) for word, count in true.items() for n in range(count)]
    assert sorted((row["word"], row["total"]) for row in project.records("out")) == sorted(steps)


def test_a_count_is_exact_after_kills(counter):
    true = Counter()

    def add_words(rng):
        words = random_words(rng, 10_000)
        true.update(words)
        feed(counter, words)

    counter.topology["bolts"]["count"]["parallelism"] = 2
    run_with_kills(counter, ["count"], add_words, counter.folder / "out")
    check_counts(counter, true)


def test_a_count_is_exact_after_a_rebalance_and_a_stop(counter):
    rng, true = random.Random(1), Counter()

    def add_words():
        lines = len(counter.records("out"))
        words = random_words(rng, 10_000)
        true.update(words)
        feed(counter, words)
        wait_until(lambda: len(counter.records("out")) > lines)

    follow(counter)
    with counter.started() as run:
        add_words()
        anybolt("rebalance", "t", "--workers", 2, "--executors", "count=2")
        add_words()
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 0, counter.log
    follow(counter, False)
    counter.run()
    check_counts(counter, true)


def test_a_count_is_exact_when_tuples_fail_below_it(counter):
    fails_once = """
        class It(Bolt):
            failed = set()
            def process(self, tup):
                if tup["word"] not in self.failed:
                    self.failed.add(tup["word"])
                    record("failed", tup["word"])
                    self.fail(tup)
        It().run()
    """
    counter.bolt("flaky", fails_once, inputs=[{"from": "count"}])
    feed(counter, "abcab")
    counter.run()
    assert sorted(counter.records("failed")) == ["a", "b", "c"]
    check_counts(counter, Counter("abcab"))


@pytest.fixture
def orders(tmp_path):
    made = shutil.ignore_patterns(".state", "totals.jsonl", "unmatched.jsonl")
    shutil.copytree(REPO / "examples/orders", tmp_path, ignore=made, dirs_exist_ok=True)
    return tmp_path


def test_the_orders_example_gives_what_its_page_says(orders):
    anybolt("run", "topology.yaml", cwd=orders)
    reported = {row["customer"]: row["cents"] for row in read_jsonl(orders / "totals.jsonl")}
    assert reported == {"c-17": 3750, "c-42": 6699}
    unmatched = {(row["side"], row["order"]) for row in read_jsonl(orders / "unmatched.jsonl")}
    assert unmatched == {("left", 1004), ("right", 1004)}


def test_the_orders_example_is_exact_after_kills(orders):
    project = Project(orders)
    project.topology = yaml.safe_load((orders / "topology.yaml").read_text()) | {"config": {}}
    for name in ("orders.jsonl", "payments.jsonl"):
        (orders / name).write_text("")
    true, numbers = Counter(), iter(range(10**9))

    def add_orders(rng):
        placed, paid = [], []
        for _, number in zip(range(1000), numbers):
            customer, at = f"c-{rng.randrange(50)}", 60 * number
            placed.append({"order": number, "customer": customer, "time": at})
            for _ in range(rng.choice([0, 1, 1, 2])):
                cents = rng.randrange(1, 10_000)
                paid.append({"order": number, "cents": cents, "time": at + rng.randrange(600)})
                true[customer] += cents
        append(orders / "orders.jsonl", placed)
        append(orders / "payments.jsonl", paid)

    run_with_kills(project, ["paid", "totals"], add_orders, orders / "totals.jsonl")
    assert totals(orders / ".state", "totals") == true
    assert {row["customer"]: row["cents"] for row in project.records("totals.jsonl")} == true
