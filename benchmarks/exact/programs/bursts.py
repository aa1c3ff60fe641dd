"""A spout that fills a bolt's state, and then times bursts of changes, one after another.

It hears an ack once the tuple's tree is done and a checkpoint covers that.
"""

import json
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from anybolt_client import Spout

BURST, STRIDE = 10_000, 7919
_BURSTS_PER_LOOK = 20


def _ask_store(query: str) -> int:
    with closing(sqlite3.connect("file:state/state.sqlite?mode=ro", uri=True)) as store:
        return store.execute(query).fetchone()[0] or 0


class Bursts(Spout):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.keys, self.least = conf["bench.keys"], conf["bench.bursts"]
        self.emitted = self.acked = self.last_filling = self.oldest = 0
        self.began: float | None = None
        self.seconds: list[float] = []
        self.waiting: list[str] = []

    def next_columns(self, count: int) -> None:
        if self.emitted < self.keys:
            stop = min(self.emitted + count, self.keys)
            self._emit([f"key{n}" for n in range(self.emitted, stop)])
            return
        if self.acked == self.emitted and not self.waiting:
            if self._is_enough():
                self.done()
                return
            numbers = range(self.emitted, self.emitted + BURST)
            self.waiting = [f"key{n * STRIDE % self.keys}" for n in numbers]
            self.began = time.perf_counter()
        if keys := self.waiting[:count]:
            del self.waiting[:count]
            self._emit(keys)

    def ack_many(self, ids: Sequence[int]) -> None:
        self.acked += len(ids)
        if self.began and self.acked == self.emitted and not self.waiting:
            self.seconds.append(time.perf_counter() - self.began)

    def cleanup(self) -> None:
        Path("bursts.json").write_text(json.dumps(self.seconds))

    def _emit(self, keys: list[str]) -> None:
        self.emit_columns([keys, [1] * len(keys)], range(self.emitted, self.emitted + len(keys)))
        self.emitted += len(keys)

    def _is_enough(self) -> bool:
        """It goes on until a merge of all the keys has ended."""
        if not self.seconds:
            self.last_filling = _ask_store("SELECT max(id) FROM changes")
        if len(self.seconds) < self.least or len(self.seconds) % _BURSTS_PER_LOOK:
            return False
        # A merge drops the oldest changes first. While it does, each look finds another.
        before, self.oldest = self.oldest, _ask_store("SELECT min(id) FROM changes WHERE id > 0")
        return self.oldest == before and self.oldest > self.last_filling


if __name__ == "__main__":
    Bursts().run()
