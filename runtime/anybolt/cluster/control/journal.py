"""The latest lines of a run's log, kept for whoever asks."""

import time
from collections import deque
from itertools import islice, takewhile

from msgspec import Struct

from anybolt.cluster.control.result import Result
from anybolt.core.effects import Level
from anybolt.topology.flux_advice import followable
from anybolt.topology.model import Secrets, Topology
from anybolt.topology.secrets import mask_for
from anybolt.worker.log import Log

KEPT_LINES = 10_000
_KEPT_CHARACTERS = 4_000  # of one line


class LogLine(Struct):
    number: int  # from 1
    time: float
    level: Level
    text: str
    tags: dict[str, object]  # `component` and `task` if it is about one, and an event's `kind`


class LogTail(Struct):
    lines: list[LogLine]
    result: Result | None = None  # with the last of them


class Journal(Log):
    def __init__(self, log: Log, topology: Topology) -> None:
        super().__init__()
        self.sink, self._name, self.format = log, topology.name, log.format
        self._flux_file = topology.flux_file
        self._secrets = topology.secrets
        self._mask = mask_for(topology.secrets)
        self._count = 0
        self._said_once: set[tuple[object, object]] = set()
        self.lines: deque[LogLine] = deque(maxlen=KEPT_LINES)

    def hide_too(self, secrets: Secrets) -> None:
        """Those of a topology that may take this one's place."""
        listed = tuple({*self._secrets.listed, *secrets.listed})
        self._secrets = Secrets(listed, self._secrets.labels | secrets.labels)
        self._mask = mask_for(self._secrets)

    def shown(self, problem: str) -> str:
        """In the terms of the topology's file, and with no secret."""
        return self._mask(followable(problem, self._flux_file))

    def write(self, level: Level, text: str, **tags: object) -> None:
        if topic := tags.pop("once", None):  # for its component, however many workers say it
            if (tags["component"], topic) in self._said_once:
                return
            self._said_once.add((tags["component"], topic))
        text = self.shown(text) if level in ("warning", "error") else self._mask(text)
        if "reason" in tags:
            tags["reason"] = self._mask(str(tags["reason"]))[:_KEPT_CHARACTERS]
        self.sink.write(level, text, topology=self._name, **tags)
        if level != "debug":
            self._count += 1
            kept = text if len(text) <= _KEPT_CHARACTERS else text[:_KEPT_CHARACTERS] + "…"
            self.lines.append(LogLine(self._count, time.time(), level, kept, tags))

    def recent(self, last: int | None, after: int) -> list[LogLine]:
        newer = takewhile(lambda line: line.number > after, reversed(self.lines))
        return list(islice(newer, None if last is None else min(last, KEPT_LINES)))[::-1]
