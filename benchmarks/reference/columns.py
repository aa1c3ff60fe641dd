"""The reference workload's bolts, a batch at a time. The argument picks one."""

import json
import sys
from pathlib import Path
from typing import Any

from anybolt_client import Batch, Bolt


class Split(Bolt):
    def process_columns(self, batch: Batch) -> None:
        words: list[str] = []
        repeats = []
        for line in batch.column("line"):
            found = line.split()
            words += found
            repeats.append(len(found))
        self.emit_columns([words], repeats=repeats)


class Count(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.totals: dict[str, int] = {}

    def process_columns(self, batch: Batch) -> None:
        words, totals, counts = batch.column("word"), self.totals, []
        for word in words:
            totals[word] = total = totals.get(word, 0) + 1
            counts.append(total)
        self.emit_columns([words, counts])


class CountInState(Bolt):
    def process_columns(self, batch: Batch) -> None:
        words, totals, counts = batch.column("word"), self.state, []
        for word in words:
            totals[word] = total = totals.get(word, 0) + 1
            counts.append(total)
        self.emit_columns([words, counts])


class Report(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.output = Path(conf["bench.output"])
        self.totals: dict[str, int] = {}

    def process_columns(self, batch: Batch) -> None:
        self.totals.update(zip(batch.column("word"), batch.column("count")))

    def cleanup(self) -> None:
        self.output.write_text(json.dumps(self.totals))


if __name__ == "__main__":
    {"split": Split, "count": Count, "state": CountInState, "report": Report}[sys.argv[1]]().run()
