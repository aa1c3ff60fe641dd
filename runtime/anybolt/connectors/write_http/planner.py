"""Groups numbered rows into requests, and says which may leave. No I/O.

A receiver knows a request by its key, so rows that may have arrived together must never be sent in
another grouping. Hence a request leaves only once it is stored, and so do the halves of one that
was refused. A later process takes the stored requests as they are, whatever its own options.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from heapq import heappop, heappush
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

_MOST_BODY_BYTES = 4 << 20  # unless one row is longer. `read_http` takes this much by default
_MOST_BYTES_AHEAD = 16 << 20
_first = attrgetter("first")


class Stage(Enum):
    UNSTORED = auto()
    READY = auto()
    SENT = auto()
    ACCEPTED = auto()
    REFUSED = auto()
    DROPPED = auto()  # nobody waits for it


@dataclass(slots=True, eq=False)
class Request:
    """Rows with consecutive numbers."""

    first: int
    last: int
    body: bytes  # one JSON object, or an array with a line for each
    refusal: str | None = None
    stage: Stage = Stage.UNSTORED
    is_tried: bool = False  # this process has sent its rows
    doubted_at: float = -math.inf  # when it last may have arrived with no answer heard

    def __lt__(self, other: "Request") -> bool:
        return self.first < other.first

    def key(self, sink_id: str) -> str:
        """With the checksum, numbers that an older copy of the state gives again hide no rows."""
        return f"{sink_id}-{self.first}-{self.last}-{crc32(self.body):08x}"

    def rows(self) -> list[bytes]:
        return self.body[1:-1].split(b",\n") if self.body.startswith(b"[") else [self.body]


def _array(first: int, rows: list[bytes]) -> Request:
    return Request(first, first + len(rows) - 1, b"[%b]" % b",\n".join(rows))


def _how_many_fit(rows: list[bytes]) -> int:
    """In one array, where each takes two more bytes. The first always does."""
    if sum(map(len, rows)) + 2 * len(rows) <= _MOST_BODY_BYTES:
        return len(rows)
    return bisect_right(list(accumulate(len(it) + 2 for it in rows)), _MOST_BODY_BYTES) or 1


class Changes(NamedTuple):
    """To be stored together. Each request replaces any earlier one with the same first row."""

    requests: list[Request]
    done: int


class Planner:
    def __init__(
        self, batch: int, concurrency: int, done: int = 0, stored: Iterable[Request] = ()
    ) -> None:
        self._batch, self._concurrency = batch, concurrency
        self.done = done  # no row up to this number is needed again
        self._requests = sorted(it for it in stored if it.last > done)
        for request in self._requests:
            request.stage = Stage.READY if request.refusal is None else Stage.REFUSED
        self._unsent = [it for it in self._requests if it.refusal is None]  # a heap
        self._unsent_bytes = sum(len(it.body) for it in self._unsent)
        self._unstored: list[Request] = []
        self._loose: list[bytes] = []  # the last rows, which are too few for a full request
        self._last = self._requests[-1].last if self._requests else done
        self._offered = done  # a stored row past this may be a dead letter by now
        self.in_flight = 0

    @property
    def has_unstored(self) -> bool:
        return bool(self._unstored)

    @property
    def is_busy(self) -> bool:
        return bool(self.in_flight or self._unsent)

    def has_room(self, ahead: float) -> bool:
        """Whether fewer requests wait than two for each place, and `ahead` more."""
        spare = len(self._unsent) - 2 * self._concurrency
        return spare < 0 or (spare < ahead and self._unsent_bytes < _MOST_BYTES_AHEAD)

    def add(self, first: int, rows: list[bytes]) -> None:
        """Rows come in order, and any may come again."""
        self._offered = max(self._offered, first + len(rows) - 1)
        if first > self._last + 1:
            self._close()
            self._last = first - 1
        if not (rows := rows[self._last + 1 - first :]):
            return
        start, size = self._last + 1 - len(self._loose), self._batch
        self._last += len(rows)
        if size == 1:
            self._append([Request(number, number, row) for number, row in enumerate(rows, start)])
            return
        rows, at = self._loose + rows, 0
        while (count := _how_many_fit(rows[at : at + size])) == size or at + count < len(rows):
            self._append([_array(start + at, rows[at : at + count])])
            at += count
        self._loose = rows[at:]

    def add_unsendable(self, number: int, reason: str) -> None:
        self._offered = max(self._offered, number)
        if number > self._last:
            self._close()
            self._last = number
            self._requests.append(request := Request(number, number, b"", reason, Stage.REFUSED))
            self._unstored.append(request)

    def skip(self, first: int, last: int) -> None:
        """These rows are dead letters, and will not come again."""
        if self._last - len(self._loose) < last:
            self._close()
        start = bisect_right(self._requests, first - 1, key=_first)
        for request in self._requests[start : bisect_right(self._requests, last, key=_first)]:
            if request.last <= last and request.stage in (Stage.UNSTORED, Stage.READY):
                request.stage = Stage.DROPPED

    def fill_free_place(self) -> None:
        """Make a request of too few rows, unless it would only have to wait."""
        if self.in_flight + len(self._unsent) < self._concurrency:
            self._close()

    def request_of(self, number: int) -> Request | None:
        if at := bisect_right(self._requests, number, key=_first):
            request = self._requests[at - 1]
            return request if number <= request.last else None
        return None

    def forget(self, done: int) -> None:
        self.done = max(self.done, done)
        del self._requests[: bisect_right(self._requests, self.done, key=attrgetter("last"))]

    def drop_untried(self) -> None:
        """For rows that come again under other numbers."""
        self._loose = []
        self._requests = [it for it in self._requests if it.is_tried]
        self._unsent = sorted(it for it in self._unsent if it.is_tried)
        self._unsent_bytes = sum(len(it.body) for it in self._unsent)

    # Storing

    def changes(self) -> Changes:
        return Changes(self._unstored.copy(), self.done)

    def stored(self, changes: Changes) -> None:
        del self._unstored[: len(changes.requests)]
        for request in changes.requests:
            if request.stage is Stage.UNSTORED:
                request.stage = Stage.READY

    # Sending

    def take(self) -> Request | None:
        """The earliest request that is not on its way, if it may leave."""
        while self._unsent and self.in_flight < self._concurrency:
            request = self._unsent[0]
            if request.stage is Stage.UNSTORED or request.first > self._offered:
                break
            self._unsent_bytes -= len(heappop(self._unsent).body)
            if request.stage is Stage.READY:
                request.stage, request.is_tried = Stage.SENT, True
                self.in_flight += 1
                return request
        return None

    def accepted(self, request: Request) -> None:
        self.in_flight -= 1
        request.stage, request.body = Stage.ACCEPTED, b""

    def put_back(self, request: Request) -> None:
        """It is to go again, even if it was refused."""
        self.in_flight -= request.stage is Stage.SENT
        request.stage, request.refusal = Stage.READY, None
        self._queue(request)

    def refused(self, request: Request, reason: str) -> None:
        """Several rows go again in halves, so that only the bad ones are given up."""
        self.in_flight -= 1
        if request.first == request.last or request.last <= self.done:
            request.stage, request.refusal = Stage.REFUSED, reason
            return
        rows, first = request.rows(), request.first
        middle = len(rows) // 2
        halves = [_array(first, rows[:middle]), _array(first + middle, rows[middle:])]
        at = bisect_right(self._requests, first, key=_first)
        self._requests[at - 1 : at] = halves
        self._unstored += halves
        for half in halves:
            half.is_tried = True
            self._queue(half)

    def _close(self) -> None:
        if self._loose:
            self._append([_array(self._last + 1 - len(self._loose), self._loose)])
            self._loose = []

    def _append(self, requests: list[Request]) -> None:
        self._requests += requests
        self._unstored += requests
        for request in requests:
            self._queue(request)

    def _queue(self, request: Request) -> None:
        heappush(self._unsent, request)
        self._unsent_bytes += len(request.body)
