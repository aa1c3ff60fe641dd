"""The times of a bolt's inputs, while they wait to be reported. No I/O."""

import struct
from collections.abc import Iterator
from typing import Any

from anybolt_client._emits import untag


class Times:
    """To save a call for each tuple, `WindowBolt` adds a serial and its time to `pairs`."""

    def __init__(self) -> None:
        self.pairs: list[Any] = []
        self._batches: list[tuple[int, bytes]] = []  # A first serial, and f64s from there on.
        self._late = 0

    def add(self, first: int, packed: bytes) -> None:
        self._batches.append((first, packed))

    def count_late(self, count: int) -> None:
        self._late += count

    def take(self, frame_bytes: int) -> Iterator[dict[str, Any]]:
        """The keys of each `times` message."""
        if not (self.pairs or self._batches):
            return
        batches, self._batches = self._batches, []
        batches += _runs(*untag(self.pairs, 1))
        size = 8 * max(frame_bytes // 16, 1)
        for first, packed in batches:
            for at in range(0, len(packed), size):
                part, start = packed[at : at + size], first + at // 8
                late, self._late = self._late, 0
                yield {"ranges": [start, start + len(part) // 8], "times": part, "late": late}


def _runs(serials: list[int], times: list[float]) -> Iterator[tuple[int, bytes]]:
    if serials and serials == list(range(serials[0], serials[0] + len(serials))):
        yield serials[0], struct.pack(f"<{len(times)}d", *times)
        return
    start = 0
    for stop in range(1, len(serials) + 1):
        if stop == len(serials) or serials[stop] != serials[stop - 1] + 1:
            yield serials[start], struct.pack(f"<{stop - start}d", *times[start:stop])
            start = stop
