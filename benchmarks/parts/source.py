"""A spout of `bench.count` tracked tuples: a number, a key, and whatever `bench.shape` adds."""

from collections.abc import Sequence
from typing import Any

from anybolt_client import Spout

KEYS = [f"key{number * 7919 % 10_007}" for number in range(1 << 17)]
SHAPES: dict[str, list[Any]] = {
    "wide": [*range(6), *(f"some text {n}" for n in range(6)), 0.5, 1e9, True, None, "", 2**40],
    "large": ["x" * 1_000_000],
    "non-ascii": ["Größe 東京 привет 🙂 " * 3],
    "nested": [{"user": {"id": 7, "tags": ["a", "b"]}, "scores": [1.5, 2.5]}],
}


class Source(Spout):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.count, self.shape = conf["bench.count"], conf.get("bench.shape")
        self.emitted = self.acked = 0

    def next_columns(self, count: int) -> None:
        numbers = range(self.emitted, min(self.emitted + count, self.count))
        if not numbers:
            self.done()
            return
        start = self.emitted % (len(KEYS) // 2)
        keys = KEYS[start : start + len(numbers)]
        if self.shape == "unique":
            keys = list(map(hex, numbers))
        extras = [[value] * len(numbers) for value in SHAPES.get(self.shape, [])]
        columns = [list(map(str, numbers))] if self.shape == "text" else [numbers, keys, *extras]
        self.emit_columns(columns, ids=numbers)
        self.emitted = numbers.stop

    def ack_many(self, ids: Sequence[int]) -> None:
        self.acked += len(ids)

    def cleanup(self) -> None:
        if self.acked != self.count:
            self.abort_run(f"{self.acked} of {self.count} were acked")


if __name__ == "__main__":
    Source().run()
