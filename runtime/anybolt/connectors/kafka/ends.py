"""Finds where partitions end, for the lag and for a window that is about to stop waiting."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from confluent_kafka import Consumer, KafkaException

from anybolt.connectors.kafka.offsets import Partition
from anybolt.connectors.system import in_background

_RETRY_SECS = 0.1
_POLL_SECS = 1.0
_WATCH_SECS = 1.0

LookUp = Callable[[Consumer, Collection[Partition]], dict[Partition, int]]


@dataclass(slots=True)
class Ends:
    partitions: list[Partition]
    offsets: dict[Partition, int] | None = None  # None until a broker has answered


class EndWatch:
    """Keeps the ends fresh, with one question open at a time. It never waits."""

    def __init__(self, ask: Callable[[list[Partition]], Ends]) -> None:
        self.offsets: dict[Partition, int] = {}
        self._ask = ask
        self._open: Ends | None = None
        self._asked_at = -_WATCH_SECS

    def look(self, partitions: list[Partition], now: float) -> None:
        if self._open and self._open.offsets is not None:
            self.offsets, self._open = self._open.offsets, None
        if partitions and not self._open and now - self._asked_at >= _WATCH_SECS:
            self._open, self._asked_at = self._ask(partitions), now

    def waited_secs(self, now: float) -> float:
        return now - self._asked_at if self._open else 0.0


class EndFinder:
    """It has its own thread, so that a slow or absent broker holds up no fetch.

    It has its own consumer too, since one lets in only one thread at a time.
    """

    def __init__(self, consumer: Consumer, look_up: LookUp) -> None:
        self._consumer = consumer
        self._look_up = look_up
        self._asked: SimpleQueue[Ends] = SimpleQueue()
        self._unanswered: list[Ends] = []
        in_background(self._run)

    def ask(self, partitions: list[Partition]) -> Ends:
        self._asked.put(ends := Ends(partitions))
        return ends

    def _run(self) -> None:
        while True:
            self._consumer.poll(0)  # for its logs and errors
            with suppress(Empty):
                while True:
                    self._unanswered.append(self._asked.get(not self._unanswered, _POLL_SECS))
            try:
                self._answer()
            except KafkaException:
                time.sleep(_RETRY_SECS)

    def _answer(self) -> None:
        wanted = {partition for ends in self._unanswered for partition in ends.partitions}
        found = self._look_up(self._consumer, wanted)
        for ends in self._unanswered:
            ends.offsets = found
        self._unanswered.clear()
