"""Traces of simulated runs, against the simulation's own record of who had what."""

import json
from collections import Counter

import pytest

from anybolt.core.observe.observers import Observers
from anybolt.core.observe.tracer import MOST_CHILDREN, TraceRequest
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
    for words in ("a retry, after: bolt", "failed it after", "still holds it", "it timed out"):
        assert words in text
