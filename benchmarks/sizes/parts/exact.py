"""A spout with a position, running totals in state, and an exact sink. An argument picks a class.

The sink keeps its number in memory, so that anybolt is timed and not a database.
"""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from anybolt_client import Batch, Bolt, ExactSink, NeverRetry, Spout, Tuple


class Keys(Spout):
    keeps_position = True

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.keys = Path("keys.txt").read_text().split("\n")

    def next_tuple(self) -> None:
        if (n := self.state.get("next", 0)) == len(self.keys):
            self.done()
        else:
            self.emit([n, self.keys[n]])
            self.state["next"] = n + 1


def count(key: str, state: Any) -> tuple[int, str]:
    state.value = (state.value or 0) + 1
    return state.value, key


def refuse(n: int, key: str) -> tuple[int, str]:
    if not os.environ.get("BENCH_MENDED"):
        raise NeverRetry(f"no price for {key}")
    return n, key


class Count(Bolt):
    def process(self, tup: Tuple) -> None:
        key = tup["key"]
        self.state[key] = total = self.state.get(key, 0) + 1
        self.emit([total, key])


class Append(ExactSink):
    number = 0

    def transaction(self) -> nullcontext[None]:
        return nullcontext()

    def stored_number(self, name: str) -> int:
        return self.number

    def store(self, batch: Batch, name: str, number: int) -> None:
        with open("out", "a") as file:
            file.write("".join(map("{}\t{}\n".format, *batch.columns)))
        self.number = number


if __name__ == "__main__":
    globals()[sys.argv[1]]().run()
