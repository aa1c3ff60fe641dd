"""A worker, a disk, a network and a receiver around the sink's logic, all driven by one seed."""

import json
import random
from collections import Counter, deque
from dataclasses import dataclass

from anybolt.connectors.write_http.answers import Answer, Meaning, answer_to
from anybolt.connectors.write_http.dispatch import Dispatch
from anybolt.connectors.write_http.held import Numbered, Unnumbered
from anybolt.connectors.write_http.planner import Planner, Request

LOST = Answer(Meaning.OUTAGE, "no answer", leaves_doubt=True)


def answer(status, wait=None):
    return Answer(Meaning.ACCEPTED) if status == 200 else answer_to(status, str(status), wait, ())


@dataclass
class Delivery:
    """Stands for the client's Batch."""

    serials: list
    number: int | None = None
    after: int | None = None

    def __len__(self):
        return len(self.serials)

    def __getitem__(self, part):
        return Delivery(self.serials[part])


class Simulation:
    """Each step is one thing that can happen, so a crash can come between any two.

    The receiver forgets a key that it has refused, and may accept that request the next time.
    """

    def __init__(self, seed, numbered):
        self.rng = rng = random.Random(seed)
        self.numbered, self.count, self.now = numbered, rng.randint(1, 80), 0.0
        numbers = range(1, self.count + 1)
        # Without numbers, equal tuples are the hard case. With them, each is told from the rest.
        self.values = {n: n if numbered else rng.randint(1, self.count) for n in numbers}
        self.bad = {it for it in self.values.values() if rng.random() < 0.06}
        self.unsendable = {it for it in self.values.values() if rng.random() < 0.02}
        self.trouble = rng.choice([0.0, 0.05, 0.3])
        self.bodies, self.accepted, self.received = {}, set(), []
        self.refused, self.given_up = set(), set()  # alone by chance, and by the worker
        self.journal, self.done = {}, 0
        self.network = []  # requests outlive the process that sent them
        self.saved = set(), set(), 0  # the last checkpoint
        self.lose_run()

    def run(self):
        usual = [self.deliver, self.read, self.send, self.judge, self.hear, self.checkpoint]
        usual += [self.begin_write, self.write, self.end_write, self.receive, self.tick]
        faults = [self.lose_process, self.lose_run, self.time_out] if self.numbered else []
        for step in range(100_000):
            if len(self.acked) + len(self.dead) == self.count:
                while self.network:
                    self.receive()
                return
            self.trouble *= step < 3000
            is_fault = faults and self.rng.random() < self.trouble / 8
            self.rng.choice(faults if is_fault else usual)()
        raise AssertionError("it is stuck")

    def check(self):
        sent = Counter(self.values[n] for n in self.acked)
        received = Counter(self.received)
        assert sent <= received <= sent + Counter(self.given_up & self.dead)
        hopeless = self.bad | self.unsendable | self.refused | self.given_up
        assert {self.values[n] for n in self.dead} <= hopeless

    # The worker

    def lose_run(self):
        acked, dead, self.acked_number = self.saved
        self.acked, self.dead, self.held, self.serial = set(acked), set(dead), {}, 0
        self.lose_process()

    def checkpoint(self):
        self.saved = set(self.acked), set(self.dead), self.acked_number

    def deliver(self):
        if self.numbered and (self.dead != self.saved[1] or (self.has_failed and self.held)):
            return
        if self.has_failed:
            self.has_failed, self.sent = False, self.acked_number
        away = self.acked | self.dead | set(self.held.values())
        if not (waiting := [n for n in self.values if n not in away]):
            return
        numbers = waiting[: self.rng.choice([1, 2, 7, 30])]
        if self.numbered:
            numbers = [n for at, n in enumerate(numbers) if n == waiting[0] + at]
        elif self.rng.random() < 0.3:
            numbers = [self.rng.choice(waiting)]
        if hopeless := [at for at, n in enumerate(numbers) if self.values[n] in self.unsendable]:
            numbers = numbers[: hopeless[0] or 1]
        serials = list(range(self.serial, self.serial + len(numbers)))
        self.serial += len(numbers)
        self.held |= zip(serials, numbers)
        place = (numbers[0], min(self.sent, numbers[0] - 1)) if self.numbered else ()
        self.sent = max(self.sent, numbers[-1])
        self.inward.append((Delivery(serials, *place), [self.values[n] for n in numbers]))

    def hear(self):
        if not self.outward:
            return
        tuples, kind, _ = self.outward.popleft()
        for number in filter(None, (self.held.pop(it, None) for it in tuples.serials)):
            self.has_failed |= kind is not None
            if kind is None:
                self.acked.add(number)
                self.acked_number = max(self.acked_number, number)
            elif kind == "never":
                self.dead.add(number)

    def time_out(self):
        if len(self.held) == 1 and not self.has_failed:  # as if it had run out of retries
            self.given_up.update(self.held.values())
            self.dead.update(self.held.values())
        for serial in list(self.held)[: self.rng.randint(1, 20)]:
            del self.held[serial]
            self.has_failed = True

    # The sink

    def lose_process(self):
        self.held.clear()
        self.inward, self.outward, self.has_failed = deque(), deque(), True
        self.changes, self.is_written = None, False
        self.field = self.rng.choice("ab")  # the options may be other ones
        sizes = self.rng.choice([1, 3, 8, 50]), self.rng.choice([1, 2, 5])
        stored = [Request(*it) for it in self.journal.values()]
        self.planner = planner = Planner(*sizes, max(self.done, self.acked_number), stored)
        held = Numbered(planner) if self.numbered else Unnumbered(planner, 1e9)
        self.dispatch = Dispatch(planner, held, 1.0)

    def read(self):
        if self.inward:
            delivery, values = self.inward.popleft()
            rows = [json.dumps({self.field: it}).encode() for it in values]
            self.dispatch.add(delivery, ValueError() if values[0] in self.unsendable else rows)

    def send(self):
        for request in self.dispatch.take_requests(self.now):
            self.network.append((self.dispatch, request, request.key("id"), request.body))

    def judge(self):
        self.outward += self.dispatch.take_verdicts(self.now)

    def tick(self):
        self.now += 0.5
        self.dispatch.held.tidy(self.now)

    def begin_write(self):
        self.changes = self.changes or self.planner.changes()

    def write(self):
        if self.changes and self.numbered and not self.is_written:
            self.done = self.changes.done
            self.journal = {key: it for key, it in self.journal.items() if it[1] > self.done}
            for it in self.changes.requests:
                self.journal[it.first] = it.first, it.last, it.body, it.refusal
        self.is_written = bool(self.changes)

    def end_write(self):
        if self.is_written:
            self.planner.stored(self.changes)
            self.changes, self.is_written = None, False

    # The receiver

    def receive(self):
        if not self.network:
            return
        sender, request, key, body = self.network.pop(self.rng.randrange(len(self.network)))
        assert self.bodies.setdefault(key.rpartition("-")[0], body) == body
        events = json.loads(body)
        values = [
            it for event in ([events] if type(events) is dict else events) for it in event.values()
        ]
        if self.rng.random() < self.trouble:
            result = self.rng.choice([LOST, answer(429, 2.0), answer(503), answer(409, 0.0)])
        elif key in self.accepted:
            result = answer(200)
        elif self.bad.intersection(values):
            result = answer(self.rng.choice([400, 409, 422]))
        elif self.is_sole_try(key, sender) and self.rng.random() < self.trouble:
            result = answer(413)
            self.refused.update(values if len(values) == 1 else ())
        else:
            self.accepted.add(key)
            self.received += values
            result = LOST if self.rng.random() < self.trouble else answer(200)
        if sender is self.dispatch:
            sender.answered(request, result, self.now)

    def is_sole_try(self, key, sender):
        """No sender could cope if one of two tries that overlap were accepted, and one refused."""
        return sender is self.dispatch and all(it[2] != key for it in self.network)
