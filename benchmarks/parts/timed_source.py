"""A spout that writes each tuple's seconds from emit to ack to latencies.json."""

import json
import time
from pathlib import Path
from typing import Any

from anybolt_client import Spout


class Timed(Spout):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.count, self.gap = conf["bench.count"], 1 / conf["bench.rate"]
        self.due = 0.0
        self.sent: list[float] = []
        self.latencies: list[float] = []

    def next_tuple(self) -> None:
        now = time.perf_counter()
        if len(self.sent) == self.count:
            self.done()
        elif now >= self.due and (self.gap > 1e-6 or len(self.sent) == len(self.latencies)):
            self.due = (self.due or now) + self.gap
            self.sent.append(now)
            self.emit(["a line of text"], tup_id=len(self.sent) - 1)

    def ack(self, tup_id: int) -> None:
        self.latencies.append(time.perf_counter() - self.sent[tup_id])

    def cleanup(self) -> None:
        Path("latencies.json").write_text(json.dumps(self.latencies))


Timed().run()
