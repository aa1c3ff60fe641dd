"""The reference workload, for Storm and anybolt alike. The first argument picks a class.

It runs on pystorm, or on the storm.py in the folder that a second argument names.
The spouts do the measuring, and write `result.json` in the folder `bench.folder`.
"""

# pystorm ships no types, and lives in an environment of its own.
# mypy: allow-subclassing-any, disable-error-code="import-not-found"

import itertools
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

if sys.argv[2:]:
    sys.path.append(sys.argv[2])
    from on_storm_py import Bolt, Spout
else:
    from pystorm import Bolt, Spout

Conf = dict[str, Any]

_WARM_UP = "warm-up:"  # before each word that does not count
_LINES_PER_TURN = 20  # Storm waits for a spout's answer to each `next`


def _publish(folder: Path, name: str, content: object) -> None:
    (folder / f"{name}.part").write_text(json.dumps(content))
    (folder / f"{name}.part").rename(folder / name)


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _join(conf: Conf) -> Path:
    """Have this process counted among the components."""
    folder = Path(conf["bench.folder"])
    (folder / f"{os.getpid()}.pid").touch()
    return folder


class Sentences(Spout):
    def initialize(self, conf: Conf, context: Conf) -> None:
        self.folder = _join(conf)
        self.lines = Path(conf["bench.input"]).read_text("utf-8").splitlines()
        self.warm_up_secs = conf["bench.warm.up.secs"]
        self.warm_until = float("inf")
        self.warm_up_lines = itertools.cycle(self.lines)
        self.warm_up_ids = itertools.count(-1, -1)
        self.numbers = iter(range(len(self.lines)))
        self.pending = self.acked = self.failed = 0
        self.began: list[float] | None = None

    def next_tuple(self) -> None:
        if self.began is None:
            if time.monotonic() < self.warm_until:
                self.warm_up()
                return
            if self.pending:
                return
            self.began = self.clocks()
        for number in itertools.islice(self.numbers, _LINES_PER_TURN):
            self.emit([self.lines[number]], tup_id=number)

    def warm_up(self) -> None:
        for line in itertools.islice(self.warm_up_lines, _LINES_PER_TURN):
            marked = " ".join([_WARM_UP + word for word in line.split()])
            self.emit([marked], tup_id=next(self.warm_up_ids))
            self.pending += 1

    def ack(self, number: int) -> None:
        if self.began is None:
            self.pending -= 1
            self.warm_until = min(self.warm_until, time.monotonic() + self.warm_up_secs)
            return
        self.acked += 1
        if self.acked == len(self.lines):
            spent = [now - then for now, then in zip(self.clocks(), self.began)]
            _publish(self.folder, "result.json", [*spent, self.failed])
            self.emit([True], stream="end")

    def fail(self, number: int) -> None:
        if self.began is None:
            self.pending -= 1
        else:
            self.failed += 1
            self.emit([self.lines[number]], tup_id=number)

    def clocks(self) -> list[float]:
        """Wall time, and the CPU time of all components and of their host."""
        pids = [int(path.stem) for path in self.folder.glob("*.pid")]
        return [time.monotonic(), sum(map(_cpu_seconds, pids)), _cpu_seconds(os.getppid())]


class Split(Bolt):
    def initialize(self, conf: Conf, context: Conf) -> None:
        _join(conf)

    def process(self, tup: Any) -> None:
        for word in tup.values[0].split():
            self.emit([word])


class Count(Bolt):
    def initialize(self, conf: Conf, context: Conf) -> None:
        _join(conf)
        self.totals: dict[str, int] = {}

    def process(self, tup: Any) -> None:
        word = tup.values[0]
        self.totals[word] = total = self.totals.get(word, 0) + 1
        self.emit([word, total])


class Report(Bolt):
    def initialize(self, conf: Conf, context: Conf) -> None:
        self.folder = _join(conf)
        self.totals: dict[str, int] = {}

    def process(self, tup: Any) -> None:
        if tup.stream == "end":
            real = {word: n for word, n in self.totals.items() if not word.startswith(_WARM_UP)}
            _publish(self.folder, "counts.json", real)
        else:
            word, total = tup.values
            self.totals[word] = total


class Paced(Spout):
    """Emits at a steady rate from the first ack on, and times the tuples after the warm-up."""

    def initialize(self, conf: Conf, context: Conf) -> None:
        self.folder = Path(conf["bench.folder"])
        self.rate = conf["bench.rate"]
        self.skipped = int(conf["bench.warm.up.secs"] * self.rate) + 1
        self.total = self.skipped + int(conf["bench.secs"] * self.rate)
        self.began: float | None = None
        self.sent_at: list[float] = []
        self.latencies: list[float] = []

    def next_tuple(self) -> None:
        due = 1 if self.began is None else int((time.monotonic() - self.began) * self.rate)
        for number in range(len(self.sent_at), min(due, self.total)):
            self.sent_at.append(time.monotonic())
            self.emit([number], tup_id=number)

    def ack(self, number: int) -> None:
        now = time.monotonic()
        self.began = self.began or now
        if number >= self.skipped:
            self.latencies.append(now - self.sent_at[number])
            if len(self.latencies) == self.total - self.skipped:
                _publish(self.folder, "result.json", self.latencies)

    def fail(self, number: int) -> None:
        self.emit([number], tup_id=number)


class Relay(Bolt):
    def process(self, tup: Any) -> None:
        self.emit(tup.values)


if __name__ == "__main__":
    globals()[sys.argv[1]]().run()
