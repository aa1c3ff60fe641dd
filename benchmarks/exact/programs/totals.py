"""Each key's running total, kept in state in three ways. The argument picks a class."""

import json
import sys
from pathlib import Path
from typing import Any

from anybolt_client import Batch, Bolt, Cell, Spout, Tuple

STRIDE = 7919  # a prime, so the keys come round in turn, out of order


class Amounts(Spout):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.count, self.keys, self.emitted = conf["bench.count"], conf["bench.keys"], 0
        self.names = [f"key{n * STRIDE % self.keys}" for n in range(self.keys)]

    def next_columns(self, count: int) -> None:
        start = self.emitted % self.keys
        count = min(count, self.count - self.emitted)
        names = self.names[start : start + count]
        while len(names) < count:
            names += self.names[: count - len(names)]
        if numbers := range(self.emitted, self.emitted + count):
            self.emit_columns([names, numbers], ids=numbers)
            self.emitted += count
        else:
            self.done()


class Check(Bolt):
    total = 0

    def process_columns(self, batch: Batch) -> None:
        self.total += sum(batch.column("sum"))

    def cleanup(self) -> None:
        Path("check.json").write_text(json.dumps(self.total))


def integer(key: str, amount: int, state: Cell) -> tuple[str, int]:
    state.value = total = (state.value or 0) + amount
    return key, total


def in_place(key: str, amount: int, state: Cell) -> tuple[str, int]:
    if (seen := state.value) is None:
        seen = state.value = {"n": 0, "sum": 0, "last": 0}
    seen["n"] += 1
    seen["sum"] += amount
    seen["last"] = amount
    return key, seen["sum"]


_NONE = {"n": 0, "sum": 0}


def anew(key: str, amount: int, state: Cell) -> tuple[str, int]:
    seen = state.value or _NONE
    total = seen["sum"] + amount
    state.value = {"n": seen["n"] + 1, "sum": total, "last": amount}
    return key, total


class Integer(Bolt):
    def process(self, tup: Tuple) -> None:
        key, amount = tup.values
        self.state[key] = total = self.state.get(key, 0) + amount
        self.emit([key, total])


class InPlace(Bolt):
    def process(self, tup: Tuple) -> None:
        key, amount = tup.values
        if (seen := self.state.get(key)) is None:
            seen = self.state[key] = {"n": 0, "sum": 0, "last": 0}
        seen["n"] += 1
        seen["sum"] += amount
        seen["last"] = amount
        self.emit([key, seen["sum"]])


class Anew(Bolt):
    def process(self, tup: Tuple) -> None:
        key, amount = tup.values
        seen = self.state.get(key, _NONE)
        total = seen["sum"] + amount
        self.state[key] = {"n": seen["n"] + 1, "sum": total, "last": amount}
        self.emit([key, total])


class IntegerColumns(Bolt):
    def process_columns(self, batch: Batch) -> None:
        state, keys, totals = self.state, batch.column("key"), []
        for key, amount in zip(keys, batch.column("amount")):
            state[key] = total = state.get(key, 0) + amount
            totals.append(total)
        self.emit_columns([keys, totals])


class InPlaceColumns(Bolt):
    def process_columns(self, batch: Batch) -> None:
        state, keys, totals = self.state, batch.column("key"), []
        for key, amount in zip(keys, batch.column("amount")):
            if (seen := state.get(key)) is None:
                seen = state[key] = {"n": 0, "sum": 0, "last": 0}
            seen["n"] += 1
            seen["sum"] += amount
            seen["last"] = amount
            totals.append(seen["sum"])
        self.emit_columns([keys, totals])


class AnewColumns(Bolt):
    def process_columns(self, batch: Batch) -> None:
        state, keys, totals = self.state, batch.column("key"), []
        for key, amount in zip(keys, batch.column("amount")):
            seen = state.get(key, _NONE)
            totals.append(total := seen["sum"] + amount)
            state[key] = {"n": seen["n"] + 1, "sum": total, "last": amount}
        self.emit_columns([keys, totals])


if __name__ == "__main__":
    globals()[sys.argv[1]]().run()
