"""Bolts that pass tuples on, and one that adds up their numbers. The argument picks one."""

import sys
import time
from pathlib import Path
from typing import Any

from anybolt_client import Batch, Bolt, Tuple


class Relay(Bolt):
    def process(self, tup: Tuple) -> None:
        self.emit(tup.values)


class Columns(Bolt):
    def process_columns(self, batch: Batch) -> None:
        self.emit_columns(batch.columns)


class Direct(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.targets = [int(it) for it, name in context["task->component"].items() if name == "sum"]

    def process_columns(self, batch: Batch) -> None:
        targets = self.targets * (len(batch) // len(self.targets) + 1)
        self.emit_columns(batch.columns, direct_task=targets[: len(batch)])


class Streams(Bolt):
    def process(self, tup: Tuple) -> None:
        self.emit(tup.values, stream="odd" if tup.values[0] % 2 else "even")


class Flaky(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.every = conf["bench.fail.every"]
        self.failed: set[int] = set()

    def process(self, tup: Tuple) -> None:
        number = tup.values[0]
        if number % self.every == 1 and number not in self.failed:
            self.failed.add(number)
            self.fail(tup, f"not yet: {number}")
        else:
            self.emit(tup.values)


class Pairs(Bolt):
    """Joins each tuple with the next, anchored to both."""

    auto_ack = False
    waiting: Tuple | None = None

    def process(self, tup: Tuple) -> None:
        if self.waiting is None:
            self.waiting = tup
            return
        pair, self.waiting = [self.waiting, tup], None
        self.emit([pair[0].values[0] + tup.values[0], tup.values[1]], anchors=pair)
        self.ack(pair)


class Slow(Bolt):
    def process(self, tup: Tuple) -> None:
        time.sleep(0.01)
        self.emit(tup.values)


class Remember(Bolt):
    def process(self, tup: Tuple) -> None:
        self.state[tup.values[1]] = tup.values[0]
        self.emit(tup.values)

    def cleanup(self) -> None:
        Path("keys.json").write_text(str(len(self.state)))


class SumEach(Bolt):
    total = 0

    def process(self, tup: Tuple) -> None:
        self.total += tup.values[0]

    def cleanup(self) -> None:
        Path(f"sum-{self.task_id}.json").write_text(str(self.total))


class Sum(SumEach):
    def process_columns(self, batch: Batch) -> None:
        numbers = batch.column(0)
        self.total += sum(map(int, numbers) if isinstance(numbers[0], str) else numbers)


class ByNumber:
    """A custom grouping."""

    def prepare(self, context: dict[str, Any], stream: str, tasks: list[int]) -> None:
        self.tasks = tasks

    def choose_tasks(self, source_task: int, values: list[Any]) -> list[int]:
        return [self.tasks[values[0] % len(self.tasks)]]


if __name__ == "__main__":
    globals()[sys.argv[1]]().run()
