"""Flow control: the queue in front of an executor, and how much it may be sent."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from anybolt.core.arrays import Indexes, Refs
from anybolt.core.batch import Batch
from anybolt_bridge.messages import MAX_ROWS

WORK_SECS = 0.1
_MOST_TUPLES = 32_768
_MOST_BYTES = 4 << 20
_MEMORY_SECS = 0.3
_OVERFULL_TUPLES = 1024
_RESTART_SECS = 1.0


class Pace:
    """A credit that starts at one tuple and at most doubles, up to WORK_SECS of measured work.

    Time spent waiting for a slower bolt downstream counts as work. So every credit upstream of a
    bottleneck settles at the bottleneck's rate, and queues stay short in time.
    """

    def __init__(self) -> None:
        self.credit = 1
        self._since = 0.0
        self._tuples = self._seconds = self._bytes = 0.0

    @property
    def secs_per_tuple(self) -> float:
        return self._seconds / self._tuples if self._tuples else 0.0

    def start(self, now: float) -> None:
        """There is work again, after a time with none."""
        self._since = now

    def finished(self, count: int, row_bytes: float, now: float) -> None:
        elapsed, self._since = now - self._since, now
        fading = math.exp(-elapsed / _MEMORY_SECS)
        self._tuples = self._tuples * fading + count
        self._bytes = self._bytes * fading + count * row_bytes
        self._seconds = self._seconds * fading + elapsed
        in_time = WORK_SECS * self._tuples / (self._seconds + 1e-9)
        in_space = _MOST_BYTES * self._tuples / (self._bytes + 1)
        self.credit = int(min(self.credit + count, in_time, in_space, _MOST_TUPLES)) or 1


class Inbox:
    """For an executor of this worker or, when `worker` is another, for the link to one."""

    def __init__(self, component: str, worker: int) -> None:
        self.component = component
        self.worker = worker
        self.queue: deque[Batch] = deque()
        self.pace = Pace()
        self.queued = 0
        self.unread = 0  # sent, but not yet known to have been read
        self._queued_bytes = 0.0
        self._row_bytes = 0.0
        self._cursor = 0  # rows of the first batch that have gone
        self._spare = 0  # room while a process restarts, so that its senders need not pause

    @property
    def full(self) -> bool:
        """Senders get no more input."""
        return self.queued > max(self.pace.credit, self._spare) or self._queued_bytes > _MOST_BYTES

    @property
    def overfull(self) -> bool:
        """Senders are not even read from."""
        return (
            self.queued > max(4 * self.pace.credit, 2 * self._spare, _OVERFULL_TUPLES)
            or self._queued_bytes > 4 * _MOST_BYTES
        )

    @property
    def is_empty(self) -> bool:
        return not self.queued and not self.unread

    @property
    def can_send(self) -> bool:
        return bool(self.queue) and self.unread < self.pace.credit

    def has_any_from(self, time: float) -> bool:
        """Whether it still has a tuple that had come by then."""
        return bool(self.queue) and self.queue[0].queued_at <= time

    def put(self, batch: Batch, now: float) -> None:
        if not self.queued and not self.unread:
            self.pace.start(now)
        self.queue.append(batch)
        self.queued += batch.rows.count
        self._queued_bytes += batch.rows.size

    def take(self, most: int = MAX_ROWS) -> Batch:
        """The first batch, unopened if it fits the credit, or else its next piece."""
        batch, start = self.queue[0], self._cursor
        left = batch.rows.count - start
        # Halves, so that the executor has the next piece at hand when it ends one.
        count = left if left <= self.pace.credit else (self.pace.credit + 1) // 2
        count = min(count, most)
        if count == left:
            self.queue.popleft()
        self._cursor = 0 if count == left else start + count
        if count != batch.rows.count:
            batch = batch.take(slice(start, start + count))
        self.queued -= count
        self._queued_bytes = self._queued_bytes - batch.rows.size if self.queued else 0.0
        self._row_bytes = batch.rows.row_bytes
        self.unread += count
        return batch

    def bypassed(self, batch: Batch, now: float) -> None:
        """This went to the executor from somewhere else, and takes up credit too."""
        if not self.unread:
            self.pace.start(now)
        self._row_bytes = batch.rows.row_bytes
        self.unread += batch.rows.count

    def was_read(self, count: int, now: float) -> None:
        self._spare = max(self._spare - count, 0)
        self.unread = max(self.unread - count, 0)
        self.pace.finished(count, self._row_bytes, now)

    def reset(self, now: float) -> None:
        """The reader is a new one."""
        self.unread = 0
        self._spare = max(self._spare, int(self.pace.credit * _RESTART_SECS / WORK_SECS))
        self.pace = Pace()
        self.pace.start(now)

    def queued_before(self, time: float) -> list[Refs]:
        """The trees of the tuples that have waited here since before then."""
        return [
            batch.refs[0 if index else self._cursor :]
            for index, batch in enumerate(self.queue)
            if batch.queued_at < time
        ]

    def waiting(self) -> list[tuple[Batch, Indexes | None]]:
        """Each queued batch, with its rows if some have gone."""
        batches: list[tuple[Batch, Indexes | None]] = [(batch, None) for batch in self.queue]
        if self._cursor:
            batches[0] = self.queue[0], np.arange(self._cursor, self.queue[0].count)
        return batches

    def discard(self, unwanted: Callable[[Batch], bool], now: float) -> list[Batch]:
        batches = self.drain() if any(map(unwanted, self.queue)) else []
        for batch in batches:
            if not unwanted(batch):
                Inbox.put(self, batch, now)  # a subclass has filtered it once already
        return list(filter(unwanted, batches))

    def drain(self) -> list[Batch]:
        batches = list(self.queue)
        if self._cursor:
            batches[0] = batches[0].take(slice(self._cursor, None))
        self.queue.clear()
        self.queued, self._queued_bytes, self._cursor = 0, 0.0, 0
        return batches
