"""Engines, a lifecycle and made-up clients on one simulated clock, with faults from one seed."""

import heapq
import itertools
import random
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from anybolt.core.effects import Abort, Kill, WriteDeadLetters
from anybolt.core.engine import Engine
from anybolt.core.executors.process import Phase
from anybolt.core.lifecycle import Lifecycle
from anybolt.placement.scheduler import schedule
from anybolt.topology.model import Component, Input, Topology
from anybolt_bridge import messages as m
from anybolt_bridge.columns import Column
from anybolt_bridge.values import pack

TIMEOUT = 2.0
FAULTS_END = 4.0
GROUPINGS = ["shuffle", "fields", "partial_key", "all", "global", "local_or_shuffle", "none"]


def random_topology(rng):
    components = {}

    def add(name, role, **more):
        parallelism = rng.randint(1, 2)
        components[name] = Component(
            name=name,
            role=role,
            streams={"default": ("uid", "key")},
            parallelism=parallelism,
            tasks=parallelism + rng.randint(0, 1),
            command=("simulated",),
            **more,
        )

    for index in range(rng.randint(1, 2)):
        config = {
            "topology.max.retries": rng.choice([None, 1, 3]),
            "topology.max.spout.pending": rng.choice([None, None, 2]),
        }
        add(f"spout{index}", "spout", config=config)
    for index in range(rng.randint(1, 4)):
        sources = rng.sample(list(components), min(len(components), rng.choice([1, 1, 2])))
        inputs = [Input(source=it, grouping=rng.choice(GROUPINGS), by=("key",)) for it in sources]
        add(f"bolt{index}", "bolt", inputs=tuple(inputs))
    config = {"topology.message.timeout.secs": TIMEOUT, "topology.subprocess.timeout.secs": 3}
    return Topology(name="simulated", directory="/", components=components, config=config)


def u32s(numbers):
    return array("I", numbers).tobytes()


@dataclass
class Copy:
    """One delivery of a tuple, as the naive model sees it."""

    component: str
    task: int
    acked: bool = False
    children: list = field(default_factory=list)


class Client:
    def __init__(self, world, worker, executor):
        self.world, self.worker, self.executor = world, worker, executor
        self.rng = world.rng
        self.alive = True
        self.free_at = 0.0
        self.held = {}  # serial -> Copy
        self.roots = {}  # serial -> uid
        self.left = {task: world.rng.randint(1, 5) for task in executor.tasks}

    def hear(self, command):
        stall = self.rng.uniform(1, 4) if self.world.chance(0.01) else 0
        self.free_at = max(self.free_at, self.world.now) + self.rng.uniform(0, 0.01) + stall
        self.world.at(self.free_at, self.handle, command)

    def say(self, event):
        if self.alive:
            self.executor.process.heard(self.world.now)
            self.world.engines[self.worker].received(self.executor, event, self.world.now)

    def handle(self, command):
        if self.alive and self.world.chance(0.01):
            self.world.crash(self)
        if not self.alive:
            return
        if isinstance(command, m.Tuples):
            self.process(command)
        elif isinstance(command, m.Next):
            self.next(command)
        elif isinstance(command, m.Ack | m.Fail):
            for serial in m.serials_in(command.ranges):
                self.world.judge(self.roots[serial], isinstance(command, m.Ack))
        elif isinstance(command, m.Flush):
            self.settle(list(self.held))
        self.say(m.Sync(1))

    def emit(self, task, count, **anchors):
        uids = [self.world.new_tuple(self.executor.name) for _ in range(count)]
        columns = [Column(pack(uids)), Column(pack([self.rng.randrange(5) for _ in uids]))]
        self.say(m.Emit(task, "default", count, columns, **anchors))
        return uids

    def next(self, command):
        if count := min(self.left[command.task], command.count):
            first = len(self.roots) + 1
            self.left[command.task] -= count
            self.roots.update(enumerate(self.emit(command.task, count, first=first), first))
        else:
            self.say(m.Done(command.task))

    def process(self, tuples):
        for serial, uid in enumerate(tuples.columns[0].values(), tuples.first):
            self.held[serial] = copy = Copy(self.executor.name, tuples.task)
            self.world.copies[uid].append(copy)
        self.settle(self.rng.sample(list(self.held), self.rng.randint(0, len(self.held))))
        self.world.at(self.world.now + self.rng.uniform(0, 0.3), self.settle, list(self.held))

    def settle(self, serials):
        serials = [serial for serial in serials if serial in self.held]
        if not serials or not self.alive:
            return
        self.emit_anchored(serials)
        acks = []
        for serial in sorted(serials):
            copy, ranges = self.held.pop(serial), [serial, serial + 1]
            if self.world.chance(0.06):
                kind = self.rng.choice(["retry"] * 6 + ["never", "unavailable"])
                self.say(m.Fail(ranges, "simulated", kind, self.rng.random() < 0.5))
                if self.rng.random() < 0.3:
                    self.say(m.Ack(ranges))
            elif self.world.chance(0.02):  # late, or too late
                self.world.at(self.world.now + self.rng.uniform(1, 3), self.ack_late, copy, ranges)
            elif self.world.chance(0.01):  # more time, and then it is forgotten
                self.say(m.Extend(ranges))
            else:
                copy.acked = True
                m.add_to_ranges(acks, serial)
        if acks:
            self.say(m.Ack(acks))

    def ack_late(self, copy, ranges):
        copy.acked = self.alive
        self.say(m.Ack(ranges))

    def emit_anchored(self, serials):
        sets = [
            self.rng.sample(serials, min(len(serials), self.rng.choice([0, 1, 1, 1, 2, 3])))
            for _ in range(self.rng.randint(0, min(len(serials), 3)))
        ]
        repeats = [self.rng.randint(0, 2) for _ in sets]
        if not sum(repeats):
            return
        anchors = {"base": 1, "parents": u32s(serial - 1 for it in sets for serial in it)}
        if any(len(it) != 1 for it in sets):
            anchors["sizes"] = u32s(map(len, sets))
        if set(repeats) != {1}:
            anchors["repeats"] = u32s(repeats)
        uids = iter(self.emit(self.executor.tasks[0], sum(repeats), **anchors))
        for parents, repeat in zip(sets, repeats):
            children = list(itertools.islice(uids, repeat))
            for serial in parents:
                self.held[serial].children += children


class World:
    client_type = Client

    def __init__(self, seed, workers=None, faults=True):
        self.rng = rng = random.Random(seed)
        self.faults = faults
        self.topology = self.make_topology()
        self.assignment = schedule(self.topology, workers or rng.choice([1, 1, 2, 3]))
        self.lifecycle = Lifecycle(self.topology)
        self.now = 1.0
        self.agenda, self.order = [], itertools.count()
        self.senders, self.copies = [], defaultdict(list)
        self.verdicts, self.buried, self.seen = {}, set(), Counter()
        self.clients = {}
        self.incarnations = Counter()
        self.link_epochs, self.link_free_at = Counter(), Counter()
        self.engines = {}
        for worker in range(self.assignment.workers):
            self.start_worker(worker)

    def make_topology(self):
        return random_topology(self.rng)

    def chance(self, probability):
        return self.faults and self.now < FAULTS_END and self.rng.random() < probability

    def at(self, time, call, *arguments):
        heapq.heappush(self.agenda, (time, next(self.order), call, arguments))

    # The naive model

    def new_tuple(self, sender):
        self.senders.append(sender)
        return len(self.senders) - 1

    def bury(self, uid, receiver):
        if receiver is None:
            self.buried.add(uid)
        else:
            task = self.topology.task_ids()[receiver[0]][receiver[1]]
            self.copies[uid].append(Copy(receiver[0], task, acked=True))

    def is_done(self, uid):
        """Every bolt that should have had it has acked a copy whose own children are done."""
        done = [
            (copy.component, copy.task)
            for copy in self.copies[uid]
            if copy.acked and all(map(self.is_done, copy.children))
        ]
        tasks = self.topology.task_ids()
        return all(
            (all if subscription.grouping == "all" else any)(
                (bolt.name, task) in done for task in tasks[bolt.name]
            )
            for bolt, subscription in self.topology.subscribers(self.senders[uid])
        )

    def judge(self, uid, acked):
        assert uid not in self.verdicts, "a root got two verdicts"
        self.verdicts[uid] = acked
        self.seen["ack" if acked else "fail"] += 1
        if acked and uid not in self.buried:
            assert self.is_done(uid), "a root was acked before its tree was done"
        if not acked:
            spout = self.topology.components[self.senders[uid]]
            assert spout.config["topology.max.retries"] is None, "the worker should have retried"

    # Processes, workers and links

    def start_worker(self, worker):
        self.incarnations[worker] += 1
        engine = self.engines[worker] = Engine(
            self.topology,
            self.assignment,
            worker=worker,
            incarnation=self.incarnations[worker],
            randomness=np.random.SFC64(self.rng.getrandbits(32)),
            make_custom=None,
        )
        for executor in engine.graph.executors:
            self.start_client(engine, worker, executor)

    def start_client(self, engine, worker, executor):
        if self.engines[worker] is engine and executor.process.phase is not Phase.GONE:
            self.clients[executor] = self.client_type(self, worker, executor)
            engine.start(executor, (), self.now)

    def crash(self, client):
        self.seen["crash"] += 1
        engine = self.engines[client.worker]
        self.clients.pop(client.executor).alive = False
        engine.lost(client.executor, "crashed", self.now)
        restart_at = self.now + self.rng.uniform(0, 0.2)
        self.at(restart_at, self.start_client, engine, client.worker, client.executor)

    def break_link(self, one, other):
        self.seen["broken link"] += 1
        self.link_epochs[frozenset((one, other))] += 1
        self.engines[one].peer_lost(other, self.now)
        self.engines[other].peer_lost(one, self.now)

    def crash_worker(self, worker):
        self.seen["dead worker"] += 1
        for executor in self.engines[worker].graph.executors:
            if client := self.clients.pop(executor, None):
                client.alive = False
        self.start_worker(worker)
        for other in self.engines.keys() - {worker}:
            self.engines[other].peer_replaced(worker)
            self.break_link(worker, other)

    def send(self, origin, target, message):
        delay = self.rng.uniform(0.2, 2.5) if self.chance(0.01) else self.rng.uniform(0, 0.01)
        arrival = max(self.link_free_at[origin, target], self.now + delay)
        self.link_free_at[origin, target] = arrival
        link = frozenset((origin, target))
        self.at(arrival, self.arrive, link, self.link_epochs[link], target, message)

    def arrive(self, link, epoch, target, message):
        if epoch == self.link_epochs[link]:
            self.engines[target].from_peer(message, self.now)

    def step(self, worker, engine):
        wake_at = engine.step(self.now)
        for executor in engine.graph.executors:
            for command in executor.outbox:
                self.clients[executor].hear(command)
            executor.outbox.clear()
        for target, message in engine.outbox.take_messages():
            self.send(worker, target, message)
        for effect in engine.outbox.effects:
            assert not isinstance(effect, Abort), effect
            if isinstance(effect, Kill):
                self.crash(self.clients[effect.executor])
                wake_at = self.now
            elif isinstance(effect, WriteDeadLetters):
                self.seen["dead letter"] += 1
                for uid in effect.letters.rows.unpacked().columns[0].values():
                    self.bury(uid, effect.letters.envelope.receiver)
                self.at(self.now + 0.02, engine.dead_letters_written, effect, self.now)
        engine.outbox.effects.clear()
        return wake_at

    def run(self):
        while True:
            statuses = [engine.status(self.now) for engine in self.engines.values()]
            orders = self.lifecycle.review(statuses, self.now)
            if orders.finished:
                break
            wake_at = self.now + (0.02 if all(it.settled for it in statuses) else 0.25)
            for worker, engine in self.engines.items():
                engine.obey(orders, self.now)
                wake_at = min(wake_at, self.step(worker, engine))
            # Several things may happen between two steps, as they do in a busy worker.
            self.now = min(wake_at, self.agenda[0][0] if self.agenda else wake_at) + 0.01
            assert self.now < 120, "the run never ended"
            while self.agenda and self.agenda[0][0] <= self.now:
                _, _, call, arguments = heapq.heappop(self.agenda)
                call(*arguments)
            if len(self.engines) > 1 and not orders.ending:
                if self.chance(0.01):
                    self.break_link(*self.rng.sample(list(self.engines), 2))
                elif self.chance(0.015):
                    self.crash_worker(self.rng.choice(list(self.engines)))
        self.check_end()
        return self

    def check_end(self):
        for client in self.clients.values():
            assert set(client.roots.values()) <= set(self.verdicts), "a root got no verdict"
        for engine in self.engines.values():
            engine.step(self.now + 2 * TIMEOUT)  # joints of trees that failed elsewhere expire
            assert not len(engine.acker.ledger)
            assert not engine.acker.ledger._owners
            for inbox in engine.graph.inboxes.values():
                assert not inbox.queue and not inbox.queued and not inbox.unread
            for executor in engine.graph.executors:
                assert not executor.held.count and not executor.held.size
                assert executor.steps.is_empty and not executor.inputs.waiting
                assert not executor.source.pending and not executor.source.retrier.waiting
