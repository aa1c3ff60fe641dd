"""A spout that emits at a steady rate, and bolts that take the time. The argument picks one.

`time.monotonic` is one clock for all processes of a machine.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from anybolt_client import Bolt, Spout, Tuple


class Paced(Spout):
    keeps_position = True

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.gap, self.due = 1 / conf["bench.rate"], 0.0

    def next_tuple(self) -> None:
        if (now := time.monotonic()) >= self.due:
            self.due = max(self.due + self.gap, now + self.gap / 2)
            self.state["n"] = n = self.state.get("n", 0) + 1
            self.emit([n, now])


class Victim(Bolt):
    """It counts its input in state, and says which process did so."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.pid = os.getpid()

    def process(self, tup: Tuple) -> None:
        self.state["count"] = count = self.state.get("count", 0) + 1
        self.emit([count, self.pid])


class Witness(Bolt):
    """It notes when each tuple came, and makes a file for each process of the victim."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.arrivals: list[list[Any]] = []
        self.seen_pid = None

    def process(self, tup: Tuple) -> None:
        self.arrivals.append([time.monotonic(), *tup.values])
        if tup.component == "victim" and tup["pid"] != self.seen_pid:
            self.seen_pid = tup["pid"]
            Path(f"victim-{self.seen_pid}.pid").touch()

    def cleanup(self) -> None:
        Path(f"{self.component_name}.json").write_text(json.dumps(self.arrivals))


if __name__ == "__main__":
    globals()[sys.argv[1]]().run()
