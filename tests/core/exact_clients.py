"""The processes of the exactly-once simulation. What they write takes time to reach the worker."""

from array import array
from collections import deque

from anybolt_bridge import messages as m
from anybolt_bridge.columns import Column
from anybolt_bridge.values import pack, unpack

LINES = 8  # for each task of the source
# An atom is a source's task, a line and a word. These are bad at the bolt that each names.
CRASHES_SPLIT, BAD_FOR_SPLIT, BAD_FOR_BATCH, BAD_FOR_SINK = "0.3", "1.5", "0.6.1", "1.2.0"


def ranges_of(serials):
    ranges = []
    for serial in sorted(serials):
        m.add_to_ranges(ranges, serial)
    return ranges


class Process:
    marks_steps = is_exact = names_origins = False

    def __init__(self, world, worker, executor, states):
        self.world, self.worker, self.executor, self.rng = world, worker, executor, world.rng
        self.alive = self.heard = True
        self.pipe, self.free_at, self.read_at = deque(), 0.0, 0.0
        self.memory = {task: {} for task in executor.tasks}
        for state in states:
            self.memory[state.task].update(zip(state.keys.values(), state.values.values()))
        self.begin()

    def begin(self):
        pass

    def hear(self, command):
        stall = self.rng.uniform(1, 3) if self.world.chance(0.01) else 0
        self.free_at = max(self.free_at, self.world.now) + self.world.delay(0.02) + stall
        self.world.at(self.free_at, self.handle, command)

    def handle(self, command):
        if self.alive and not isinstance(command, m.State):
            getattr(self, f"on_{type(command).__name__.lower()}", lambda _: None)(command)
            self.say(m.Sync(1))

    def on_tuples(self, tuples):
        rows = zip(*[column.values() for column in tuples.columns])
        for serial, row in enumerate(rows, tuples.first):
            if self.alive:
                self.world.note_arrival(tuples, row[-1])
                self.process(tuples.task, serial, *row[:-1])

    def say(self, event):
        if self.alive:
            self.pipe.append(event)
            gap = self.world.delay(0.04) if self.rng.random() < 0.25 else 0
            self.read_at = max(self.read_at, self.world.now) + gap
            self.world.at(self.read_at, self.be_read)

    def be_read(self):
        if self.heard and self.world.chance(0.004):  # at any point, with the rest of it unsent
            self.worker.lose(self)
        if self.heard and (event := self.pipe.popleft()) == "crash":
            self.worker.lose(self)
        elif self.heard:
            self.executor.process.heard(self.world.now)
            self.worker.engine.received(self.executor, event, self.world.now)

    def emit(self, task, rows, parents=None):
        """Each row gets one more value, by which its receiver can check their order."""
        rows = [(*row, next(self.world.order)) for row in rows]
        emit = m.Emit(task, "default", len(rows), [Column(pack(it)) for it in zip(*rows)])
        if parents and len(parents) == 1:
            emit.base, emit.repeats = parents[0], array("I", [len(rows)]).tobytes()
        elif parents:
            emit.base, emit.parents = 0, array("I", parents).tobytes()
            emit.sizes, emit.repeats = (array("I", [len(it)]).tobytes() for it in (parents, rows))
        self.say(emit)

    def save(self, task, changes):
        """In a message for each key, as for a change that is too large for one."""
        self.memory[task].update(changes)
        for key, value in changes.items():
            self.say(m.State(task, Column(pack([key])), Column(pack([unpack(pack(value))]))))

    def fail(self, serial, kind="retry"):
        self.say(m.Fail([serial, serial + 1], "simulated", kind, alone=True))

    def is_flaky(self):
        return self.world.chance(0.05)


class Source(Process):
    marks_steps = True

    def on_next(self, command):
        index = self.world.index_of(command.task)
        position = self.memory[command.task].get("position", 0)
        if lines := range(position, min(position + min(command.count, 2), LINES)):
            self.emit(command.task, [(f"{index}.{line}",) for line in lines])
            self.save(command.task, {"position": lines.stop})
            self.say(m.Step())
        else:
            self.say(m.Done(command.task))


class Split(Process):
    """As one of Storm's clients: it emits as it goes, and is not deterministic."""

    def process(self, task, serial, line):
        for word in range(2):
            self.emit(task, [(f"{line}.{word}", self.rng.getrandbits(32))], [serial])
            if line == CRASHES_SPLIT:
                self.say("crash")
                self.alive = False
            if line == BAD_FOR_SPLIT or self.is_flaky():
                self.fail(serial, "never" if line == BAD_FOR_SPLIT else "retry")
                return
        ack = m.Ack([serial, serial + 1])
        if self.world.chance(0.02):  # late, or too late
            self.world.at(self.world.now + self.rng.uniform(0.5, 3), self.say, ack)
        elif not self.world.faults and self.rng.random() < 0.3:
            self.world.at(self.world.now + self.rng.uniform(0, 0.2), self.say, ack)
        else:
            self.say(ack)


class Batcher(Process):
    """It anchors each emit to several inputs, and then settles those in any order."""

    def begin(self):
        self.held = []

    def process(self, task, serial, atom, nonce):
        self.held.append((serial, atom, nonce))
        if len(self.held) >= 4:
            self.on_flush(None)
        elif len(self.held) == 1:
            delay = self.rng.uniform(1, 3) if self.world.chance(0.05) else 0.1
            self.world.at(self.world.now + delay, self.on_flush, None)

    def on_flush(self, _):
        held, self.held = self.held, []
        for group in filter(None, (held[::2], held[1::2])):
            atoms = [[atom, nonce] for _, atom, nonce in group]
            self.emit(self.executor.tasks[0], [(atoms,)], [serial for serial, *_ in group])
        self.rng.shuffle(held)
        for serial, atom, _ in held:
            if atom == BAD_FOR_BATCH:
                self.fail(serial, "never")
            elif self.is_flaky():
                self.fail(serial, "unavailable" if self.rng.random() < 0.1 else "retry")
            else:
                self.say(m.Ack([serial, serial + 1]))


class Count(Process):
    """Each atom goes into its state, with a count, and then out: at once, or in a later step."""

    marks_steps = True

    def begin(self):
        self.unacked = []

    def process(self, task, serial, atoms):
        if self.is_flaky():  # and the call is undone
            self.fail(serial)
            return
        state, changes, rows = self.memory[task], {}, []
        for count, (atom, nonce) in enumerate(atoms, state.get("count", 0) + 1):
            changes |= {"count": count, atom: [*state.get(atom, ()), nonce]}
            rows.append((atom, nonce, self.world.index_of(task), count))
        if self.rng.random() < 0.3:
            changes["later"] = [*state.get("later", ()), *rows]
        else:
            self.emit(task, rows, [serial])
        self.save(task, changes)
        self.say(m.Step([serial, serial + 1]))
        self.unacked.append(serial)
        delay = self.rng.uniform(1, 3) if self.world.chance(0.03) else self.rng.uniform(0, 0.2)
        self.world.at(self.world.now + delay * (self.rng.random() < 0.4), self.settle, serial)

    def settle(self, serial):
        if self.is_flaky():  # too late to undo anything
            self.fail(serial)
        else:
            self.say(m.Ack([serial, serial + 1]))
        if self.rng.random() < 0.3:
            self.on_cleanup(None)

    def on_cleanup(self, _):
        for task, state in self.memory.items():
            if state.get("later"):
                self.emit(task, state["later"])
                self.save(task, {"later": []})
                self.say(m.Step())


class Sink(Process):
    is_exact = True

    def begin(self):
        self.acked = {
            it: self.executor.recorded.seen_by_sink(it).acked_number for it in self.executor.tasks
        }

    def own_number(self, task):
        return max(self.world.numbers[task], self.acked[task])

    def has_written(self, task, number):
        return number <= self.own_number(task)

    def would_leave_gap(self, task, after):
        return after > self.own_number(task)

    def write(self, task, number, row):
        self.world.written.append(row)
        self.world.numbers[task] = number

    def on_tuples(self, tuples):
        rows = zip(*[column.values() for column in tuples.columns])
        for at, row in enumerate(rows):
            serial, number = tuples.first + at, tuples.number + at
            if self.has_written(tuples.task, number):
                self.say(m.Ack([serial, serial + 1]))
            elif row[0] == BAD_FOR_SINK:
                self.fail(serial, "never")
            elif self.would_leave_gap(tuples.task, number - 1 if at else tuples.after):
                self.say(m.Fail([serial, serial + 1], "a gap"))
            elif self.is_flaky():
                self.fail(serial, self.rng.choice(["retry", "unavailable"]))
            else:
                self.write(tuples.task, number, row[:-1])
                self.say(m.Ack([serial, serial + 1]))


PROCESSES = {"source": Source, "split": Split, "batch": Batcher, "count": Count, "sink": Sink}
