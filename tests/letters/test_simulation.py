"""The real redrive, in the simulation of exactly once, through all of its faults.

ANYBOLT_TEST_SEEDS=1000 makes the long version.
"""

import os
from collections import Counter

import pytest
from msgspec.structs import replace

from anybolt.cluster.errors import ControlError
from anybolt.cluster.supervisor.lots import Lots
from anybolt.core.lifecycle import Lifecycle
from anybolt.state import dead_letters, letter_queue
from anybolt.state.dead_letters import dead_letter_path
from core import exact_simulation
from letters.supervising import Call, Pool, Run, line

SEEDS = int(os.environ.get("ANYBOLT_TEST_SEEDS", "16"))
LETTERS = [f"letter.{number}" for number in range(10)]


class Slot:
    """Its worker answers late, in order, and perhaps never."""

    def __init__(self, world, index):
        self.world, self.index, self.free_at = world, index, 0.0

    def ask(self, verb, arguments, now):
        world, call = self.world, Call()
        self.free_at = max(self.free_at, world.now) + world.delay(0.03)
        world.at(self.free_at, self.answer, world.workers[self.index], verb, arguments, call)
        return call

    def answer(self, worker, verb, arguments, call):
        if worker.alive and verb == "redrive":
            value = worker.engine.redrive(**arguments, now=self.world.now)
            self.world.seen["lot" if value else "refused lot"] += 1
        elif worker.alive:
            value = worker.engine.redrive_status(**arguments)
        if worker.alive and worker in self.world.workers:
            call.answer(value)
        call.over = True


class World(exact_simulation.World):
    """An operator redrives all letters, again and again, until one redrive has gone through."""

    job = context = None
    is_through = False

    def lines(self):
        return super().lines() | set(LETTERS)

    def make_topology(self, folder):
        topology, fields = super().make_topology(folder), ("line", "order")
        ways = [{"spout": "source"}] + [
            {"bolt": "split", "from": "source", "task": task} for task in range(2)
        ]
        text = b"".join(line(it, fields, **self.rng.choice(ways)) for it in LETTERS)
        dead_letter_path(topology).write_bytes(text)
        self.at(self.now + self.delay(1), self.operate)
        return topology

    def make_lifecycle(self):
        """For a new run, which does not end by itself before the redrive has."""
        lifecycle = Lifecycle(self.topology)
        review = lifecycle.review
        lifecycle.review = lambda statuses, now: review(
            [replace(it, done=it.done and self.is_through) for it in statuses], now
        )
        slots = [Slot(self, index) for index in range(self.assignment.workers)]
        self.seen["run ended in a redrive"] += self.job is not None
        self.context = Run(Pool(self.topology, self.assignment, slots), lifecycle, self)
        self.job = None
        return lifecycle

    def begin_epoch(self):
        self.seen["rollback in a redrive"] += self.job is not None
        super().begin_epoch()

    def operate(self):
        self.job = self.job or self.context.start("redrive")
        try:
            answer = self.context.step(self.job)
        except ControlError as error:
            assert "cut short" in str(error), error
            self.job = answer = None
        if answer:
            assert not answer.staying or self.context.lifecycle.stopping, "letters were left out"
            self.job, self.is_through = None, not answer.staying
        if not self.is_through:
            self.at(self.now + self.delay(0.04), self.operate)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(letter_queue, "BATCH_LETTERS", 3)


@pytest.mark.timeout(60 + 2 * SEEDS)
def test_each_letter_is_sent_exactly_once_whatever_goes_wrong():
    seen = Counter()
    for seed in range(SEEDS):
        try:
            seen += World(seed).run().seen
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    print(dict(seen))
    assert seen.keys() >= {"rollback in a redrive", "run ended in a redrive", "crash"}


def at_once(patch):
    """As if a line went when a worker took it."""
    hand_over = Lots.hand_over

    def removing(lots, pool, shares, *rest):
        marks = [mark for share in shares.values() for mark in share.marks]
        dead_letters.remove(dead_letter_path(pool.topology), marks)
        return hand_over(lots, pool, shares, *rest)

    patch(Lots, "hand_over", removing)


def test_the_simulation_goes_wrong_if_a_line_goes_before_its_checkpoint_counts(monkeypatch):
    at_once(monkeypatch.setattr)
    with pytest.raises(AssertionError, match=r"the state is wrong|left out"):
        for seed in range(100):
            World(seed).run()
