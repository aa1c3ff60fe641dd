import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from anybolt_spec.cases.registry import bolt_case
from anybolt_spec.errors import CannotRun, Gone, Violation
from anybolt_spec.events import Input, Verdict
from anybolt_spec.handshake import Sink
from anybolt_spec.roles import BoltHost
from anybolt_spec.text import raw

_case = partial(bolt_case, needs="program offer exact-sinks", since=2)

_ENDS_THE_RUN = 78
_PAST_32_BITS = 1 << 32


class _Store:
    """One task's file, as TEST_PROGRAM.md describes it. Each tuple's value is its number."""

    def __init__(self, host: BoltHost, task: int) -> None:
        self._host = host
        self._task = task
        self.sink: Sink = (host.offer().sinks or {})[str(task)]
        self._path = Path(host.setting.conf["test.folder"], self.sink.id)

    def write(self, *numbers: int) -> None:
        """Write as another process of the same sink would have."""
        self._host.transcript.add("kit", f"another process has stored {list(numbers)}")
        with self._path.open("a") as file:
            print(json.dumps({"number": numbers[-1], "values": numbers}), file=file)
        self.sink.last = max(self.sink.last, numbers[-1])

    def deliver(
        self, first: int, last: int, after: int | None = None, do: str = "write"
    ) -> list[Input]:
        host = self._host
        delivery = host.tuples(*[[do, n] for n in range(first, last + 1)], task=self._task)
        host.wire.number(delivery, first, first - 1 if after is None else after)
        return host.feed([*delivery, host.wire.signal("flush")], may_exit=do == "raise").inputs

    def expect(self, numbers: list[int], rule: str | None = None) -> None:
        """The file holds just these tuples, and each line has the number of its last one."""
        lines = self._lines()
        values = [value for _, values in lines for value in values]
        self._host.expect(values == numbers, f"{numbers} in the file {self.sink.id}", values, rule)
        for number, values in lines:
            if values:
                expected = f"the number {values[-1]} with the tuples {values}"
                self._host.expect(number == values[-1], expected, number, "K1")

    def expect_taken(
        self, inputs: list[Input], numbers: list[int], rule: str | None = None
    ) -> None:
        for each in inputs:
            self._host.expect(
                each.is_acked, f"an ack for number {each.values[1]}", each.verdict, rule
            )
        self.expect(numbers, rule)

    def _lines(self) -> list[tuple[Any, list[Any]]]:
        data = self._path.read_bytes() if self._path.is_file() else b""
        try:
            return [
                (line["number"], [*line["values"]]) for line in map(json.loads, data.splitlines())
            ]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise CannotRun(
                f"the sink's file is not as TEST_PROGRAM.md says: {raw(data)}"
            ) from None


def _be_sink(host: BoltHost) -> None:
    host.program_role = "exact-sink"
    folder = host.folder / "sinks"
    folder.mkdir()
    host.setting.conf["test.folder"] = str(folder)


def _stores(host: BoltHost) -> list[_Store]:
    _be_sink(host)
    return [_Store(host, task) for task in host.offer_checkpoints().tasks]


def start(host: BoltHost) -> None:
    host.start()
    host.require(host.reply.exact, "sinks")


@_case("sinks/writes", "K1", "Stores each task's tuples with their number, under its id")
def writes(host: BoltHost) -> None:
    stores = _stores(host)
    start(host)
    for store in stores:
        store.expect_taken(store.deliver(1, 3), [1, 2, 3])
        store.expect_taken(store.deliver(4, 4), [1, 2, 3, 4])


@_case("sinks/failed-write", "K1", "Does not ack what it could not store")
def failed_write(host: BoltHost) -> None:
    store, *_ = _stores(host)
    start(host)
    (failed,) = store.deliver(1, 1, do="raise")
    host.expect(not failed.is_acked, "a fail, or an exit", failed.verdict)
    if not host.link.is_closed:
        store.expect_taken(store.deliver(1, 2), [1, 2])


@_case("sinks/ordinary-bolt", "K1", "Does not say `exact` for a bolt that stores no number")
def ordinary_bolt(host: BoltHost) -> None:
    host.offer_checkpoints()
    host.start()
    host.expect(not host.reply.exact, "an acceptance without `exact`", host.reply)


@_case("sinks/repeats", "K2", "Acks what it has stored, and writes only the rest")
def repeats(host: BoltHost) -> None:
    store, *_ = _stores(host)
    store.write(1, 2, 3, 4)
    start(host)
    store.expect_taken(store.deliver(1, 2), [1, 2, 3, 4])
    store.expect_taken(store.deliver(3, 6), [1, 2, 3, 4, 5, 6])
    store.expect_taken(store.deliver(6, 6), [1, 2, 3, 4, 5, 6])


@_case("sinks/acked", "K2", "Goes by `acked` when its stored number is lower, or missing")
def acked(host: BoltHost) -> None:
    stores = _stores(host)
    stores[0].write(1)
    own = _PAST_32_BITS
    for store in stores:
        store.sink.acked = store.sink.last = own
    start(host)
    for store, stored in zip(stores, ([1], [])):
        store.expect_taken(store.deliver(own - 1, own + 1), [*stored, own + 1])


@_case("sinks/gap", "K3", "Fails tuples that come after one that it has not stored")
def gap(host: BoltHost) -> None:
    store, *_ = _stores(host)
    start(host)
    store.expect_taken(store.deliver(1, 1), [1], "K1")
    # A library may take any fail of a single tuple for one that is `alone`.
    for each in [*store.deliver(3, 4), *store.deliver(5, 5)]:
        expected = f"a `retry` without `alone` for number {each.values[1]}, since 2 is missing"
        host.expect(each.verdict and each.verdict.is_blameless, expected, each.verdict)
    store.expect([1])
    store.expect_taken(store.deliver(2, 4), [1, 2, 3, 4])


@_case("sinks/dead-letters", "K3", "Passes over the numbers of dead letters")
def dead_letters(host: BoltHost) -> None:
    store, *_ = _stores(host)
    start(host)
    store.expect_taken(store.deliver(2, 3, after=0), [2, 3])
    store.expect_taken(store.deliver(7, 8, after=3), [2, 3, 7, 8])


@_case("sinks/other-writer", "K4", "Sees what another process has stored since its last write")
def other_writer(host: BoltHost) -> None:
    store, *_ = _stores(host)
    start(host)
    store.expect_taken(store.deliver(1, 1), [1], "K1")
    store.write(2, 3)
    store.expect_taken(store.deliver(2, 4), [1, 2, 3, 4])


@_case("sinks/older-copy", "K5", "Ends the run if it has stored more than was ever sent")
def older_copy(host: BoltHost) -> None:
    store, *_ = _stores(host)
    store.write(1, 2, 3)
    store.sink.acked = store.sink.last = 2
    expected = f"an exit with status {_ENDS_THE_RUN}"
    with suppress(Gone):
        start(host)
        store.deliver(3, 3)
    verdicts = host.since(0, Verdict)
    host.expect(
        host.link.is_closed and not any(it.verb == "ack" for it in verdicts), expected, verdicts
    )
    if not host.exits() or host.link.process.returncode != _ENDS_THE_RUN:
        raise Violation(host.rule, expected, f"the status {host.link.process.returncode}")


@_case("sinks/not-offered", "N1", "Does not say `exact` unless `sinks` were offered")
def not_offered(host: BoltHost) -> None:
    _be_sink(host)
    with suppress(Gone):  # it may well refuse to run
        host.start()
    if host.has_replied:
        host.expect(not host.reply.exact, "an acceptance without `exact`", host.reply)
