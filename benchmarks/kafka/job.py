"""Each contender reads text records of about 100 bytes, and writes them in capitals."""

import os
import sys
import tempfile
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.harness import ANYBOLT, Topology, execute, expect, save

_HERE = Path(__file__).resolve().parent
sys.path.append(str(_HERE.parents[1] / "tests"))  # the tests know how to get and start these

from kafka_broker import Broker  # noqa: E402
from support import wait_until  # noqa: E402
from third_party import _environment  # noqa: E402

QUIX_VERSION = "3.28.1"
PARTITIONS = 4

Command = Callable[[str, Path], Sequence[object]]  # given the target topic and a scratch folder


class Job:
    """Each contender runs one whole process, checks it, and returns its records a second."""

    def __init__(self, broker: Broker, records: int) -> None:
        if any(name.startswith("Quix__") for name in os.environ):
            raise RuntimeError("unset the Quix__ variables: they make Quix Streams use its cloud")
        self._broker, self._records = broker, records
        self._source = broker.create_topic(f"source-{uuid.uuid4().hex}", PARTITIONS)
        broker.fill(self._source, map(_record, range(records)))

    def on_anybolt(self, api: str, exact: bool = True) -> float:
        def command(target: str, scratch: Path) -> Sequence[object]:
            return [*ANYBOLT, "run", save(self._topology(api, exact, target), scratch)]

        return self._rate(command)

    def on_quix(self, guarantee: str, commit_interval: float, commit_every: int) -> float:
        python = _environment("quixstreams", f"quixstreams=={QUIX_VERSION}")
        return self._rate_of(python, "on_quix.py", guarantee, commit_interval, commit_every)

    def in_a_plain_loop(self) -> float:
        return self._rate_of(sys.executable, "plain_loop.py")

    def _topology(self, api: str, exact: bool, target: str) -> Topology:
        fields, at = ["key", "value"], {"brokers": self._broker.address}
        read = at | {"topics": [self._source], "group": target, "stop_at_end": True}
        write = {"use": "write_kafka", "with": at | {"topic": target}}
        function, classes = f"{_HERE / 'functions.py'}:upper", [str(_HERE / "upper.py"), api]
        upper = {"python": function if api == "function" else classes, "stateless": True}
        return {
            **({"state": "state"} if exact else {}),
            "spouts": {"in": {"use": "read_kafka", "with": read, "fields": fields}},
            "bolts": {
                "upper": upper | {"fields": fields, "inputs": [{"from": "in"}]},
                "out": write | {"inputs": [{"from": "upper"}]},
            },
        }

    def _rate_of(self, python: object, program: str, *more: object) -> float:
        start = [python, _HERE / program, self._broker.address, self._source]
        return self._rate(lambda target, scratch: [*start, target, self._records, *more])

    def _rate(self, command: Command) -> float:
        target = self._broker.create_topic(f"target-{uuid.uuid4().hex}", PARTITIONS)
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
            seconds = execute(command(target, Path(scratch)), Path(scratch)).seconds
        self._check(target)
        self._broker.delete_topic(target)
        return self._records / seconds

    def _check(self, target: str) -> None:
        """Each record is there once for a `read_committed` reader, and the group is at the end."""
        broker, records = self._broker, self._records
        expect(sum(filter(None, broker.committed(target, self._source))), records)
        # A broker shows a transaction only a moment after it has answered the commit.
        messages = wait_until(lambda: len(found := broker.read(target)) >= records and found)
        written = sorted((message.key(), message.value()) for message in messages)
        expect(written, [(key, value.upper()) for key, value in map(_record, range(records))])


def _record(number: int) -> tuple[bytes, bytes]:
    return b"k%09d" % number, b"event %09d of a stream, " % number * 3
