"""The reference workload's split and count, a tuple at a time, of which one may raise errors.

One call in `bench.one.in` of the bolt `bench.failing` raises, and its retry succeeds. Words are
alike, so the split marks those on which the count may fail.
"""

import sys
from pathlib import Path
from typing import Any

from anybolt_client import Bolt, Tuple


class Failing(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.one_in = conf["bench.one.in"]
        self.is_failing = conf["bench.failing"] == sys.argv[1]
        self.totals = self.state if conf["bench.stored"] else {}
        self.lines = self.words = 0
        self.spent: set[object] = set()

    def fail_once(self, key: object) -> None:
        if self.is_failing and key not in self.spent:
            self.spent.add(key)
            raise RuntimeError("not yet")

    def cleanup(self) -> None:
        Path(f"failed-{self.task_id}.json").write_text(str(len(self.spent)))


class Split(Failing):
    def process(self, tup: Tuple) -> None:
        line = tup.values[0]
        if line not in self.spent:
            self.lines += 1
            if not self.lines % self.one_in:
                self.fail_once(line)
        words, one_in = self.words, self.one_in
        for word in line.split():
            words += 1
            self.emit([word, 0 if words % one_in else words])
        self.words = words


class Count(Failing):
    def process(self, tup: Tuple) -> None:
        word, mark = tup.values
        if mark:
            self.fail_once(mark)
        self.totals[word] = total = self.totals.get(word, 0) + 1
        self.emit([word, total])


if __name__ == "__main__":
    {"split": Split, "count": Count}[sys.argv[1]]().run()
