"""Each contender reads text records of about 100 bytes, and writes them in capitals."""

import os
import sys
import tempfile
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.harness import ANYBOLT, execute, expect, save

_HERE = Path(__file__).resolve().parent
sys.path.append(str(_HERE.parents[1] / "tests"))  # the tests know how to get and start these

from kafka_broker import Broker  # noqa: E402
from third_party import _environment  # noqa: E402

QUIX_VERSION = "3.28.1"
PARTITIONS = 4

Command = Callable[[str, Path], Sequence[object]]  # given the target topic and a scratch folder


def contenders(broker: Broker, records: int) -> dict[str, Callable[[], float]]:
    """Each runs one whole process, checks its output and its commits, and returns seconds."""
    if any(name.startswith("Quix__") for name in os.environ):
        raise RuntimeError("unset the Quix__ variables: they make Quix Streams contact its cloud")
    quix = _environment("quixstreams", f"quixstreams=={QUIX_VERSION}")
    source = broker.create_topic(f"source-{uuid.uuid4().hex}", PARTITIONS)
    broker.fill(source, map(_record, range(records)))

    def on_anybolt(api: str, target: str, scratch: Path) -> Sequence[object]:
        fields, at = ["key", "value"], {"brokers": broker.address}
        read = at | {"topics": [source], "group": target, "stop_at_end": True}
        upper = [str(_HERE / "upper.py"), api]
        spouts = {"in": {"use": "read_kafka", "with": read, "fields": fields}}
        write = {"use": "write_kafka", "with": at | {"topic": target}}
        bolts = {
            "upper": {"python": upper, "fields": fields, "inputs": [{"from": "in"}]},
            "out": write | {"inputs": [{"from": "upper"}]},
        }
        return [*ANYBOLT, "run", save({"spouts": spouts, "bolts": bolts}, scratch)]

    def script(python: object, name: str, target: str, scratch: Path) -> Sequence[object]:
        return [python, _HERE / name, broker.address, source, target, records]

    def measure(command: Command) -> float:
        target = broker.create_topic(f"target-{uuid.uuid4().hex}", PARTITIONS)
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
            seconds = execute(command(target, Path(scratch)), Path(scratch)).seconds
        written = sorted((message.key(), message.value()) for message in broker.read(target))
        expect(written, [(key, value.upper()) for key, value in map(_record, range(records))])
        expect(sum(filter(None, broker.committed(target, source))), records)
        broker.delete_topic(target)
        return seconds

    commands: dict[str, Command] = {
        "anybolt, columns": partial(on_anybolt, "columns"),
        "anybolt, tuples": partial(on_anybolt, "tuples"),
        "Quix Streams": partial(script, quix, "on_quix.py"),
        "plain confluent-kafka loop": partial(script, sys.executable, "plain_loop.py"),
    }
    return {name: partial(measure, command) for name, command in commands.items()}


def _record(number: int) -> tuple[bytes, bytes]:
    return b"k%09d" % number, b"event %09d of a stream, " % number * 3
