"""The supervisor's real jobs for dead letters, with no process, thread or clock around them."""

import json
from dataclasses import dataclass
from types import SimpleNamespace

from anybolt.cluster import wire
from anybolt.cluster.supervisor import verbs
from anybolt.cluster.supervisor.letter_desk import LetterDesk


def line(value, fields=("word",), **keys):
    source = {"bolt": "picky", "task": 0, "from": "words"} if "spout" not in keys else {}
    values = [value] + [0] * (len(fields) - 1)
    letter = {"stream": "default", "fields": fields, "tuple": values, "reason": "it failed"}
    return json.dumps(source | letter | {"time": "then"} | keys).encode() + b"\n"


@dataclass
class Call:
    over: bool = False
    answered: bool = False
    value: object = None

    def answer(self, value):
        self.over, self.answered, self.value = True, True, wire.decode(wire.encode(value))


class Pool:
    """Each slot has `ask`."""

    def __init__(self, topology, assignment, slots):
        self.topology, self.assignment, self.slots = topology, assignment, slots

    def ask_all(self, verb, **arguments):
        return [slot.ask(verb, arguments, 0) for slot in self.slots]


class Run:
    """A `JobContext`."""

    name = "t"

    def __init__(self, pool, lifecycle, clock):
        self.pool, self.lifecycle, self.poller = pool, lifecycle, clock
        self.rounds, self.logged, self.letters = SimpleNamespace(count=0), [], LetterDesk()
        self.log = SimpleNamespace(write=lambda level, text, **tags: self.logged.append(tags))

    def aside(self, work):
        yield None
        result = work()
        yield None
        return result

    def start(self, verb, **arguments):
        return verbs.parse(verb, arguments).carry_out(self)

    def step(self, job):
        """Return its answer, once it has one."""
        self.rounds.count += 1
        try:
            next(job)
        except StopIteration as end:
            return end.value
