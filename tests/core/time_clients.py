"""The processes of the event-time simulation. A tuple is a time, a key, a value and a kind."""

import math
import struct
from collections import Counter

from anybolt_bridge import messages as m
from anybolt_bridge.columns import Column
from anybolt_bridge.values import pack
from core.exact_clients import Process, Sink, ranges_of

LATENESS, WITHIN, IDLE_SECS = 5, 8, 3


def pair(one, other):
    left, right = sorted([one, other], key=lambda it: it[3])
    if left[1] == right[1] and left[3] != right[3] and abs(left[0] - right[0]) <= WITHIN:
        return left[0], left[1], left[2] * right[2], "result"
    return None


class Source(Process):
    """It stays with one partition for as long as it likes, whatever it is advised."""

    marks_steps = names_origins = True

    def begin(self):
        self.is_listing, self.listed, self.ended, self.requests = False, set(), set(), []
        self.reading = None
        self.ends = {it: self.world.end_of(it) for it in self.world.partitions}

    def partitions(self, task):
        return self.world.partitions_of(self.executor.name, self.world.index_of(task))

    def end_of(self, partition):
        return self.ends[partition] if self.world.keeps_open else self.world.end_of(partition)

    def is_over(self, task, partition):
        has_all = self.world.keeps_open or self.world.has_ended(partition)
        return has_all and self.memory[task].get(partition, 0) >= self.end_of(partition)

    def on_listorigins(self, _):
        self.is_listing = True

    def on_catchup(self, request):
        self.requests.append((request, {it: self.end_of(it) for it in request.origins}))

    def on_next(self, command):
        task, own = command.task, self.partitions(command.task)
        positions = self.memory[task]
        if self.is_listing and task not in self.listed:
            self.listed.add(task)
            self.say(m.Origins(task, own))
        awaited = {it for _, ends in self.requests for it in ends}
        tended = [it for it in own if it in awaited or not self.world.is_neglected(it)]
        if unread := [it for it in tended if positions.get(it, 0) < self.end_of(it)]:
            if self.reading not in unread or self.rng.random() < 0.03:
                self.reading = self.rng.choice(unread)
            start = positions.get(self.reading, 0)
            stop = min(start + min(command.count, 3), self.end_of(self.reading))
            rows = [row for _, row in self.world.partitions[self.reading][start:stop]]
            columns = [Column(pack(it)) for it in (*zip(*rows), [0] * len(rows))]
            origin = self.reading if self.is_listing else None
            self.say(m.Emit(task, "default", len(rows), columns, origin=origin))
            self.save(task, {self.reading: stop})
            self.say(m.Step())
        self.report(task, own)

    def report(self, task, own):
        over = [it for it in own if self.is_over(task, it)]
        if self.is_listing and (ended := [it for it in over if it not in self.ended]):
            self.ended.update(ended)
            self.say(m.Origins(task, ended=ended))
        for request, ends in list(self.requests):
            if request.task == task and all(
                self.memory[task].get(it, 0) >= ends[it] for it in ends
            ):
                self.requests.remove((request, ends))
                self.say(m.CaughtUp(task, request.id))
        if over == own:
            self.say(m.Done(task))


class PlainSource(Source):
    """Its task is its origin, and it cannot tell where its input ends."""

    names_origins = False


class Relay(Process):
    def process(self, task, serial, *row):
        if row[3] == "poison":
            self.fail(serial)
        elif self.is_flaky():
            self.fail(serial, "unavailable" if self.rng.random() < 0.1 else "retry")
        else:
            if row[3] != "noise":
                self.emit(task, [row], [serial])
            delay = self.rng.uniform(0, 1.5) if self.world.chance(0.03) else 0
            self.world.at(self.world.now + delay, self.say, m.Ack([serial, serial + 1]))


class Mixer(Process):
    """It gathers inputs, and anchors its output to all of them, or each row to its own."""

    def begin(self):
        self.held = []

    def process(self, task, serial, *row):
        self.held.append((serial, row))
        if len(self.held) == 1:
            self.world.at(self.world.now + self.rng.uniform(0, 0.1), self.on_flush, None)

    def on_flush(self, _):
        held, self.held = self.held, []
        if not held:
            return
        task, (serials, rows) = self.executor.tasks[0], zip(*held)
        if self.rng.random() < self.world.mixing:
            self.emit(task, rows, serials)
        else:
            columns = [Column(pack(it)) for it in (*zip(*rows), [0] * len(rows))]
            parents = struct.pack(f"<{len(serials)}I", *serials)
            self.say(m.Emit(task, "default", len(rows), columns, base=0, parents=parents))
        self.say(m.Ack(ranges_of(serials)))


class Window(Process):
    """It sums by key and period. A task's state is one value, which each step replaces."""

    marks_steps, in_order = True, True

    def on_start(self, _):
        lateness = self.world.lateness[self.executor.name]
        self.size, self.latest = self.world.sizes[self.executor.name], -math.inf
        self.say(m.Timing(lateness, IDLE_SECS, self.in_order))
        for state in self.memory.values():
            state.setdefault("open", [])
            state.setdefault("watermark", -math.inf)

    def hear(self, command):
        if isinstance(command, m.Watermark) and self.world.chance(0.3):
            self.free_at = max(self.free_at, self.world.now) + self.rng.uniform(0, 1.5)
        super().hear(command)

    def process(self, task, serial, *row):
        if self.is_flaky():
            self.fail(serial)
            return
        state, ranges = self.memory[task], [serial, serial + 1]
        assert not self.is_closed(row[0], state["watermark"]), f"{self.executor.name}: a late tuple"
        self.add(task, row)
        self.save(task, {"open": state["open"]})
        self.say(m.Times(ranges, struct.pack("<d", row[0])))
        self.say(m.Step(ranges))
        delay = self.rng.uniform(0, 1) if self.world.chance(0.03) else 0
        self.world.at(self.world.now + delay, self.say, m.Ack(ranges))

    def on_watermark(self, watermark):
        for task, state in self.memory.items():
            self.close(task, max(state["watermark"], watermark.time))
            self.say(m.Floor(task, self.floor(state["watermark"])))
            self.world.reached[self.executor.name, task] = state["watermark"]

    def on_cleanup(self, cleanup):
        for task in self.memory if cleanup.finished else ():
            self.close(task, self.memory[task]["watermark"], everything=True)

    def close(self, task, watermark, everything=False):
        state = self.memory[task]
        closed = [it for it in state["open"] if everything or self.has_expired(it[0], watermark)]
        if rows := self.results(closed):
            self.emit(task, rows)
        still_open = [it for it in state["open"] if it not in closed]
        self.save(task, {"open": still_open, "watermark": watermark})
        self.say(m.Step())

    def add(self, task, row):
        self.memory[task]["open"].append(list(row))

    def floor(self, watermark):
        return watermark - watermark % self.size if watermark > -math.inf else watermark

    def is_closed(self, time, watermark):
        return time < self.floor(watermark)

    has_expired = is_closed

    def results(self, rows):
        return sums(rows, self.size)


class Join(Window):
    in_order = False

    def add(self, task, row):
        waiting = self.memory[task]["open"]
        partners = [it for it in waiting if pair(it[:4], row)]
        if partners:
            self.emit(task, [pair(it[:4], row) for it in partners])
        for it in partners:
            it[4] = True
        waiting.append([*row, bool(partners)])

    def floor(self, watermark):
        return watermark - WITHIN

    def is_closed(self, time, watermark):
        return time < watermark

    def has_expired(self, time, watermark):
        return time < self.floor(watermark)

    def results(self, rows):
        return [(*it[:3], "result") for it in rows if not it[4]]


class Results(Sink):
    def is_flaky(self):
        return self.world.chance(0.02)


def sums(rows, size):
    totals = Counter()
    for time, key, value, *_ in rows:
        totals[time - time % size, key] += value
    return [(*window, total, "result") for window, total in sorted(totals.items())]
