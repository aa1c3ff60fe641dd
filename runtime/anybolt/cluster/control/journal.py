"""The latest lines of a run's log, kept for whoever asks."""

import time
from collections import deque
from itertools import islice, takewhile

from msgspec import Struct

from anybolt.cluster.control.result import Result
from anybolt.core.effects import Level
from anybolt.topology.flux_advice import followable
from anybolt.topology.mask import Mask
from anybolt.worker.log import Log

KEPT_LINES = 10_000
_KEPT_CHARACTERS = 4_000  # of one line


class LogLine(Struct):
    number: int  # from 1
    time: float
    level: Level
    text: str
    tags: dict[str, object]  # `component` and `task`, for what is about one


class LogTail(Struct):
    lines: list[LogLine]
    result: Result | None = None  # with the last of them


class Journal(Log):
    def __init__(self, log: Log, mask: Mask, flux_file: str | None) -> None:
        super().__init__()
        self._log = log
        self._mask = mask
        self._flux_file = flux_file
        self._count = 0
        self._said_once: set[tuple[object, object]] = set()
        self.lines: deque[LogLine] = deque(maxlen=KEPT_LINES)

    def write(self, level: Level, text: str, **tags: object) -> None:
        if topic := tags.pop("once", None):  # for its component, however many workers say it
            if (tags["component"], topic) in self._said_once:
                return
            self._said_once.add((tags["component"], topic))
        if level in ("warning", "error"):
            text = followable(text, self._flux_file)
        text = self._mask(text)
        self._log.write(level, text, **tags)
        if level != "debug":
            self._count += 1
            kept = text if len(text) <= _KEPT_CHARACTERS else text[:_KEPT_CHARACTERS] + "…"
            self.lines.append(LogLine(self._count, time.time(), level, kept, tags))

    def recent(self, last: int | None, after: int) -> list[LogLine]:
        newer = takewhile(lambda line: line.number > after, reversed(self.lines))
        return list(islice(newer, None if last is None else min(last, KEPT_LINES)))[::-1]
