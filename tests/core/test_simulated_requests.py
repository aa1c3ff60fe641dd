"""Under every fault, a coordinated bolt's answer is made of one whole try of one request."""

from collections import Counter

import pytest

from anybolt.topology.model import Component, Input, Topology
from anybolt_bridge import messages as m
from anybolt_bridge.columns import Column
from anybolt_bridge.values import pack
from core.simulation import TIMEOUT, Client, World

PIECES = 4
UNIQUE = 10**9


class Gatherer(Client):
    """`fan` cuts a request into pieces, `gather` lists its share, and `join` puts them together."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.left = dict.fromkeys(self.executor.tasks, 20)
        self.pieces = {}

    def emit(self, task, count, **anchors):
        uids = [self.world.new_tuple("spout") for _ in range(count)]
        ids = [uid % self.world.ids for uid in uids]
        self.say(m.Emit(task, "default", count, [Column(pack(ids)), Column(pack(uids))], **anchors))
        return uids

    def process(self, tuples):
        rows = zip(*[column.values() for column in tuples.columns])
        for serial, (request, *values) in enumerate(rows, tuples.first):
            for value in self.outputs(tuples.stream, request, values):
                columns = [Column(pack([request])), Column(pack([value]))]
                self.say(m.Emit(tuples.task, "default", 1, columns, base=serial))
            if self.executor.name == "fan" and self.world.chance(0.1):
                self.say(m.Fail([serial, serial + 1], "simulated"))
            else:
                self.say(m.Ack([serial, serial + 1]))

    def outputs(self, stream, request, values):
        if self.executor.name == "fan":
            return [values] * PIECES
        if stream == "default":
            self.pieces.setdefault(request, []).extend(values[0])
            return []
        pieces = self.pieces.pop(request, [])
        if stream == "__finish" and self.executor.name == "join":
            self.world.answers.append(pieces)
        return [pieces] if stream == "__finish" and self.executor.name == "gather" else []


class Requests(World):
    client_type = Gatherer

    def __init__(self, seed, ids, retried):
        self.ids, self.retried, self.answers = ids, retried, []
        super().__init__(seed, workers=1 + seed % 3)

    def make_topology(self):
        keys = {"streams": {"default": ("id", "uid")}, "command": ("simulated",)}
        retries = {"topology.max.retries": 30 if self.retried else None}
        components = {"spout": Component(name="spout", role="spout", config=retries, **keys)}
        for name, tasks in [("fan", 2), ("gather", 2), ("join", 1)]:
            above = (Input(source=list(components)[-1], grouping="shuffle"),)
            sizes = {"parallelism": tasks, "tasks": tasks}
            components[name] = Component(
                name=name, role="bolt", inputs=above, coordinated=name != "fan", **sizes, **keys
            )
        config = {"topology.message.timeout.secs": TIMEOUT, "topology.subprocess.timeout.secs": 3}
        return Topology(name="requests", directory="/", components=components, config=config)

    def start_worker(self, worker):
        self.incarnations.setdefault(worker, -1)  # so that the first is not taken for a restart
        super().start_worker(worker)

    def crash_worker(self, worker):
        if self.retried or self.ids == UNIQUE:  # other spouts may not reuse a failed id
            super().crash_worker(worker)

    def is_done(self, uid):
        return [uid] * PIECES in self.answers

    def check_end(self):
        if self.retried:  # otherwise a run does not wait for its last aborts
            super().check_end()


@pytest.mark.parametrize("retried", [True, False])
@pytest.mark.parametrize("ids", [3, UNIQUE], ids=["twins", "unique"])
def test_no_answer_is_mixed_or_short(ids, retried):
    seen = Counter()
    for seed in range(45):
        world = Requests(seed, ids, retried).run()
        assert all(list(Counter(it).values()) == [PIECES] for it in world.answers), seed
        seen += world.seen
    assert min(seen["ack"], seen["crash"], seen["broken link"]) > 0
