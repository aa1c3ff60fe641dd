"""The timed record of one conversation. It keeps the start and the end of a long one."""

import time
from collections import deque
from typing import Literal

from msgspec import Struct

Speaker = Literal["host", "client", "stderr", "kit"]

_FIRST, _LAST = 15, 45


class Line(Struct, array_like=True):
    milliseconds: float
    speaker: Speaker
    text: str


class Transcript:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._first: list[Line] = []
        self._last: deque[Line] = deque(maxlen=_LAST)
        self._count = 0

    def add(self, speaker: Speaker, text: str) -> None:
        line = Line(round((time.monotonic() - self._started) * 1000, 1), speaker, text)
        (self._first if self._count < _FIRST else self._last).append(line)
        self._count += 1

    def lines(self) -> list[Line]:
        left_out = self._count - _FIRST - _LAST
        if left_out <= 0:
            return [*self._first, *self._last]
        gap = Line(self._first[-1].milliseconds, "kit", f"{left_out:,} lines are left out")
        return [*self._first, gap, *self._last]
