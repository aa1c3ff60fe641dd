"""The reference workload's bolts, a tuple at a time. The argument picks one."""

import json
import sys
from pathlib import Path
from typing import Any

from anybolt_client import Bolt, Tuple


class Split(Bolt):
    def process(self, tup: Tuple) -> None:
        for word in tup.values[0].split():
            self.emit([word])


class Count(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.totals: dict[str, int] = {}

    def process(self, tup: Tuple) -> None:
        word = tup.values[0]
        self.totals[word] = total = self.totals.get(word, 0) + 1
        self.emit([word, total])


class CountInState(Bolt):
    def process(self, tup: Tuple) -> None:
        word = tup.values[0]
        self.state[word] = total = self.state.get(word, 0) + 1
        self.emit([word, total])


class Report(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.output = Path(conf["bench.output"])
        self.totals: dict[str, int] = {}

    def process(self, tup: Tuple) -> None:
        word, total = tup.values
        self.totals[word] = total

    def cleanup(self) -> None:
        self.output.write_text(json.dumps(self.totals))


if __name__ == "__main__":
    {"split": Split, "count": Count, "state": CountInState, "report": Report}[sys.argv[1]]().run()
