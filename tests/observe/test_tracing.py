"""Traces of simulated runs, against the simulation's own record of who had what."""

import json
from collections import Counter
from itertools import groupby
from operator import attrgetter

import pytest

from anybolt.core.observe.copies import MOST_CHILDREN
from anybolt.core.observe.observers import Observers
from anybolt.core.observe.tracer import TraceRequest
from anybolt.ui.trees import Forest, describe_tree
from core.simulation import World


class TracedWorld(World):
    def __init__(self, seed, **options):
        self.observers, self.steps, self.trees = {}, [], []
        super().__init__(seed, **options)
        self.forest = Forest(self.topology)
        self.visited_at = 0

    def start_worker(self, worker):
        super().start_worker(worker)
        self.observers[worker] = Observers(self.engines[worker])
        self.observers[worker].trace(TraceRequest("test", 100), self.now)

    def step(self, worker, engine):
        if self.now > self.visited_at:
            self.visit()
        return super().step(worker, engine)

    def visit(self):
        self.visited_at = self.now
        request = TraceRequest("test", 100)
        steps = [step for it in self.observers.values() for step in it.trace(request, self.now)]
        self.trees += self.forest.grow(steps, self.now)

    def run(self):
        super().run()
        self.visit()
        self.visit()
        return self


def uid_of(emitted):
    return json.loads(emitted.values)["uid"]


def check_against_the_record(world, emitted, seen):
    copies = world.copies[uid_of(emitted)]
    assert sorted(hop.task for hop in emitted.hops) == sorted(copy.task for copy in copies)
    seen["joint"] += emitted.anchors > 1
    for hop in emitted.hops:
        (copy,) = [it for it in copies if it.task == hop.task]
        assert (hop.component, hop.state) == (copy.component, "acked")
        assert [uid_of(it) for it in hop.emitted] == copy.children[:MOST_CHILDREN]
        seen["hop"] += 1
        for child in hop.emitted:
            check_against_the_record(world, child, seen)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_tree_is_exactly_what_happened_through_joints_and_workers(workers):
    seen = Counter()
    for seed in range(25):
        world = TracedWorld(seed, workers=workers, faults=False).run()
        for tree in world.trees:
            if tree.outcome == "acked":
                check_against_the_record(world, tree.root, seen)
    assert seen["hop"] > 100 and seen["joint"] > 5


def test_tracing_changes_no_verdict_and_tells_of_every_kind_of_trouble():
    lines = []
    for seed in range(60):
        traced = TracedWorld(seed).run()
        assert traced.verdicts == World(seed).run().verdicts, f"seed {seed}"
        lines += [line for tree in traced.trees for line in describe_tree(tree)]
    text = "\n".join(lines)
    for words in [
        *("failed it after", "still holds it", "it timed out", "had it taken back", "(retry 2, "),
        *("made it a dead letter", "step was dropped", "step is whole", "only its tries"),
    ]:
        assert words in text


def check_tries_against_the_record(world, emitted, seen):
    for task, hops in groupby(emitted.hops, attrgetter("task")):
        *earlier, last = hops
        copies = [it for it in world.copies[uid_of(emitted)] if it.task == task]
        assert all(it.state in ("failed", "timed out", "taken back") for it in earlier)
        if last.state == "dropped":
            assert not copies
        else:
            assert last.state == "acked" or last.dead_letter
            # The record counts a burial too, and lacks what a crashed process had not read.
            read = sum(it.state == "acked" or it.reason == "simulated" for it in [*earlier, last])
            assert read <= len(copies) - last.dead_letter <= last.retries + 1
        seen.update([last.state, *["retry"] * last.retries, *["dead"] * last.dead_letter])
    for hop in emitted.hops:
        for child in hop.emitted:
            assert hop.state == "acked" or all(it.state == "dropped" for it in child.hops)
            check_tries_against_the_record(world, child, seen)


class RetryingWorld(TracedWorld):
    """The worker retries every spout's tuples, and no worker or link is lost."""

    def make_topology(self):
        topology = super().make_topology()
        for component in topology.components.values():
            if component.role == "spout":
                component.config["topology.max.retries"] = 2
        return topology

    def chance(self, probability):
        return super().chance(3 * probability)

    def break_link(self, one, other):
        pass

    def crash_worker(self, worker):
        pass


@pytest.mark.parametrize("workers", [1, 3])
def test_a_tree_has_every_try_and_what_was_dropped(workers):
    seen = Counter()
    for seed in range(25):
        world = RetryingWorld(seed, workers=workers).run()
        for tree in world.trees:
            if tree.outcome == "acked" and tree.followed:
                check_tries_against_the_record(world, tree.root, seen)
    assert min(seen[it] for it in ("acked", "dropped", "retry", "dead")) > 3, seen
