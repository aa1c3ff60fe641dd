"""Real engines, life cycle and store on a simulated clock, with every kind of fault from one seed.

source -> split -> batch -> count -> sink, as in exact_clients.py.
"""

import heapq
import itertools
import json
import random
from collections import Counter
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

from anybolt.cluster.links import frames
from anybolt.core.effects import Abort, Kill, SavePart
from anybolt.core.engine import Engine
from anybolt.core.executors.process import Phase
from anybolt.core.lifecycle import Lifecycle, Stage, Status
from anybolt.core.peers import Marker
from anybolt.placement.scheduler import schedule
from anybolt.state import dead_letters
from anybolt.state.errors import StateError
from anybolt.state.store import StateStore, claimed
from anybolt.topology.model import Component, Input, Topology
from anybolt_bridge import messages as m
from core import exact_clients as clients

FAULTS_END = 9.0
FIELDS = {
    "source": ("line",),
    "split": ("atom", "nonce"),
    "batch": ("atoms",),
    "count": ("atom", "nonce", "task", "count"),
    "sink": (),
}
# Where a sync costs nothing, if there is such a place.
SCRATCH = next((it for it in ["/dev/shm"] if Path(it).is_dir()), None)


class KilledError(Exception):
    pass


def random_topology(rng, folder):
    components, inputs = {}, ()
    for name, fields in FIELDS.items():
        components[name] = Component(
            name=name,
            role="bolt" if inputs else "spout",
            streams={"default": (*fields, "order")},
            inputs=inputs,
            parallelism=rng.randint(1, 2),
            tasks=2,
            command=("simulated",),
            stateless=True,
        )
        grouping = rng.choice(["shuffle", "fields"])
        inputs = (Input(source=name, grouping=grouping, by=("order",) * (grouping == "fields")),)
    config = {"topology.message.timeout.secs": 2, "topology.max.retries": 8}
    return Topology(name="exact", directory=folder, components=components, config=config, state="s")


class Worker:
    def __init__(self, world, index, start):
        self.world, self.index, self.epoch = world, index, start.epoch
        self.alive, self.disk_free_at, self.processes = True, 0.0, {}
        self.engine = Engine(
            world.topology,
            world.assignment,
            worker=index,
            incarnation=start.epoch,
            start=start,
            clock_zero=world.clock_zero,
            randomness=np.random.SFC64(world.rng.getrandbits(32)),
            make_custom=None,
        )
        for executor in self.engine.graph.executors:
            world.at(world.now + world.rng.uniform(0, 0.05), self.spawn, executor)

    def on_disk(self, call, *arguments):
        world = self.world
        delay = world.rng.uniform(0, 0.5 if world.chance(0.05) else 0.03)
        self.disk_free_at = max(self.disk_free_at, world.now) + delay
        world.at(self.disk_free_at, lambda: self.alive and call(*arguments))

    def spawn(self, executor):
        if not self.alive or executor.process.phase is Phase.GONE:
            return
        kind, engine = self.world.kinds[executor.name], self.engine
        features = kind.marks_steps, kind.is_exact, kind.names_origins
        engine.greeted(executor, m.Greeted("batch", True, *features), 0)
        self.perform_effects()
        unsaved = {it: engine.unsaved(engine.graph.key_of(it)) for it in executor.tasks}
        self.on_disk(self.load, executor, unsaved)

    def load(self, executor, unsaved):
        key_of, store = self.engine.graph.key_of, self.world.store
        states = [
            change.as_message(task)
            for task in executor.tasks
            for change in [*store.load(key_of(task)), *unsaved[task]]
        ]
        kind = self.world.kinds[executor.name]
        self.processes[executor] = self.world.start_process(kind, self, executor, states)
        self.engine.start(executor, states, self.world.now)

    def lose(self, process):
        world, executor = self.world, process.executor
        if executor.cleaned and not executor.process.condemned:  # that would end a real run
            return
        world.seen["crash"] += 1
        del self.processes[executor]
        process.alive = process.heard = False
        self.engine.lost(executor, "crashed", world.now)
        world.at(world.now + world.rng.uniform(0, 0.1), self.spawn, executor)

    def save(self, part):
        world = self.world
        try:
            with world.killed_while_writing_letters():
                world.store.save(part, world.letters)
        except KilledError:
            world.lose_workers(world.workers)
        except StateError:
            assert self not in world.workers, "the store refused a part of the present epoch"
            world.seen["refused part"] += 1
        else:
            world.at(world.now + world.rng.uniform(0, 0.01), self.saved)

    def saved(self):
        if self.alive:
            self.engine.part_saved(self.world.now)

    def perform_effects(self):
        for effect in self.engine.outbox.take_effects():
            assert not isinstance(effect, Abort), effect
            if isinstance(effect, SavePart):
                self.on_disk(self.save, effect.part)
            elif isinstance(effect, Kill) and effect.executor in self.processes:
                self.world.seen["restart"] += 1
                self.lose(self.processes[effect.executor])

    def step(self):
        wake_at = self.engine.step(self.world.now)
        for executor, process in self.processes.items():
            for command in executor.process.take_outbox():
                process.hear(command)
        self.perform_effects()
        frames_to = {}
        for target, message in self.engine.outbox.take_messages():
            waiting = frames_to.setdefault(target, [[]])
            waiting[-1].append(message)
            waiting += [[]] * isinstance(message, Marker)
        for target, lists in frames_to.items():
            for messages in lists:
                label = frames.Label(self.index, self.epoch, "", (target, self.epoch), 0, 0)
                self.world.send(frames.read(frames.pack(label, messages)))
        return wake_at

    def die(self):
        """A sink may go on for a while, with nobody to hear it."""
        self.alive = False
        for process in self.processes.values():
            process.heard = False
            process.alive &= process.is_exact and self.world.rng.random() < 0.7


class World:
    kinds, clock_zero = clients.PROCESSES, 0.0

    def __init__(self, seed, faults=True):
        self.rng, self.faults = random.Random(seed), faults
        self.now, self.agenda, self.order = 1.0, [], itertools.count()
        self.numbers, self.written, self.seen = Counter(), [], Counter()
        self.link_free_at, self.last_arrivals = Counter(), {}
        self.workers, self.cut_off, self.doubts = [], [], []
        self.rollback_at = None

    def chance(self, probability):
        return self.faults and self.now < FAULTS_END and self.rng.random() < probability

    def delay(self, longest):
        return self.rng.uniform(0, longest)

    def at(self, time, call, *arguments):
        heapq.heappush(self.agenda, (time, next(self.order), call, arguments))

    def index_of(self, task):
        return self.workers[0].engine.graph.key_of(task)[1]

    def make_topology(self, folder):
        return random_topology(self.rng, folder)

    def make_lifecycle(self):
        return Lifecycle(self.topology)

    def start_process(self, kind, *arguments):
        return kind(self, *arguments)

    def note_arrival(self, tuples, order):
        pair = tuples.source, tuples.task
        if tuples.comp == "split" and not self.faults and tuples.first:
            seen = self.last_arrivals.setdefault(pair, [])
            assert order in seen or order > max(seen, default=-1), "tuples changed their order"
            seen.append(order)

    # Links

    def send(self, frame):
        link = frame.label.sender, *frame.label.receiver
        delay = self.delay(1 if self.chance(0.02) else 0.03)
        self.link_free_at[link] = max(self.link_free_at[link], self.now + delay)
        self.at(self.link_free_at[link], self.arrive, frame)

    def receivers(self, label):
        every = [*self.workers, *self.cut_off]
        return [it for it in every if it.alive and (it.index, it.epoch) == label.receiver]

    def arrive(self, frame):
        for worker in self.receivers(frame.label):
            if self.lifecycle.stage is not Stage.CLEANING and self.chance(0.001):
                self.seen["broken link"] += 1
                worker.engine.peer_lost(frame.label.sender, self.now)
                return
            for message in frames.unpack(frame):
                worker.engine.from_peer(message, self.now)

    # The supervisor

    def killed_while_writing_letters(self):
        def write(path, file, lines, starts_line=True):
            whole = self.rng.random() < 0.5
            real(
                path,
                file,
                lines if whole else lines[: self.rng.randint(0, len(lines))],
                starts_line,
            )
            raise KilledError

        real = dead_letters._write
        may_kill = self.lifecycle.stage is not Stage.CLEANING and self.chance(0.15)
        return mock.patch.object(dead_letters, "_write", write) if may_kill else nullcontext()

    def lose_workers(self, lost):
        self.seen["lost worker"] += 1
        for worker in lost:
            worker.die()
        self.rollback_at = self.rollback_at or self.now + self.rng.uniform(0, 0.2)

    def begin_epoch(self):
        """Workers that are cut off do not know, and go on for a while."""
        for worker in self.workers:
            self.doubts += worker.engine.broken_promises
            if worker.alive:
                self.cut_off.append(worker)
                self.at(self.now + self.rng.uniform(0, 0.4), worker.die)
        self.rollback_at = None
        self.lifecycle.roll_back()
        start = self.store.begin_epoch(self.letters)
        self.seen["restored tuples"] += bool(start.in_flight)
        self.workers = [Worker(self, it, start) for it in range(self.assignment.workers)]

    def run_once(self):
        """Return whether the input has ended."""
        self.assignment = schedule(self.topology, self.rng.choice([1, 2, 3]))
        self.lifecycle = lifecycle = self.make_lifecycle()
        self.begin_epoch()
        while True:
            if self.rollback_at and self.now >= self.rollback_at:
                self.begin_epoch()
            statuses = [it.engine.status(self.now) for it in self.workers]
            if any(status.lost_tuples for status in statuses):
                self.lose_workers([])
            orders = lifecycle.review([Status()] if self.rollback_at else statuses, self.now)
            if orders.finished or (self.rollback_at and lifecycle.stage is Stage.CLEANING):
                return orders.exhausted and orders.finished and not lifecycle.stopping
            wake_at = self.now + (0.02 if all(it.settled for it in statuses) else 0.25)
            for worker in [it for it in [*self.workers, *self.cut_off] if it.alive]:
                if worker in self.workers:
                    worker.engine.obey(orders, self.now)
                wake_at = min(wake_at, worker.step())
            self.now = min(wake_at, self.agenda[0][0] if self.agenda else wake_at) + 0.005
            assert self.now < 200, "the run never ended"
            while self.agenda and self.agenda[0][0] <= self.now:
                _, _, call, arguments = heapq.heappop(self.agenda)
                call(*arguments)
            if lifecycle.stage is Stage.RUNNING and self.chance(0.004):
                self.lose_workers([self.rng.choice(self.workers)])
            elif self.chance(0.002):
                self.seen["killed run"] += 1
                self.lose_workers(self.workers)
                return False
            elif not lifecycle.stopping and self.chance(0.001):
                self.seen["stop"] += 1
                lifecycle.stop(self.now, self.rng.uniform(0, 0.3))

    def run(self):
        with ExitStack() as resources:
            folder = resources.enter_context(TemporaryDirectory(dir=SCRATCH))
            self.topology = self.make_topology(folder)
            self.letters = dead_letters.dead_letter_path(self.topology)
            directory = resources.enter_context(claimed(self.topology))
            self.store = resources.enter_context(closing(StateStore(directory, durable=False)))
            while not self.run_once():
                for worker in self.workers:
                    worker.die()
            self.doubts += [text for it in self.workers for text in it.engine.broken_promises]
            self.check()
        return self

    # The result

    def state_of(self, task):
        changes = [it.as_message(0) for it in self.store.load_counted(task)]
        return {k: v for it in changes for k, v in zip(it.keys.values(), it.values.values())}

    def lines(self):
        return {f"{task}.{line}" for task in range(2) for line in range(clients.LINES)}

    def check(self):
        assert not self.doubts, self.doubts
        bad_lines = [clients.CRASHES_SPLIT, clients.BAD_FOR_SPLIT]
        atoms = {f"{line}.{word}" for line in self.lines() - {*bad_lines} for word in range(2)}
        atoms.remove(clients.BAD_FOR_BATCH)
        states = [self.state_of(("count", task)) for task in range(2)]
        counted = Counter(key for it in states for key in it if "." in key for _ in it[key])
        assert counted == Counter(atoms), "the state is wrong"
        assert sum(it.get("count", 0) for it in states) == len(atoms), "the count is wrong"
        written = Counter(atom for atom, *_ in self.written)
        assert written == Counter(atoms - {clients.BAD_FOR_SINK}), "the output is wrong"
        assert all(states[task].get(atom) == [nonce] for atom, nonce, task, _ in self.written), (
            "the output is not that of the state"
        )
        assert len({row[2:] for row in self.written}) == len(self.written), "a count came twice"
        text = self.letters.read_text() if self.letters.exists() else ""
        assert all(line.endswith('"}') for line in text.splitlines()), "a dead letter is torn"
        letters = [json.loads(line) for line in text.splitlines()]
        bad = [("batch", clients.BAD_FOR_BATCH), ("sink", clients.BAD_FOR_SINK)]
        bad += [("split", line) for line in bad_lines]
        found = [(letter["bolt"], letter["tuple"][0]) for letter in letters]
        assert sorted(found) == sorted(bad), "the dead letters are wrong"
        assert not self.store.last_checkpoint().in_flight, "tuples are left in flight"
