"""What the built-in sinks share: they ack a tuple only once its row is safely stored."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from threading import Condition, Thread
from typing import Generic, NamedTuple, TypeVar

from anybolt.connectors.system import in_background
from anybolt_client import Batch, Bolt, Tuple, Unavailable

Item = TypeVar("Item")

_IDLE_SECS = 0.2
_MOST_QUEUED_ROWS = 32_768


class RowFailure(NamedTuple):
    reason: str
    kind: str  # as for `Bolt.fail`


def encode_by_halves(
    batch: Batch, encode: Callable[[Batch], Item]
) -> Iterator[tuple[Batch, Item | Exception]]:
    """The batch in parts, in order. A row that cannot be encoded comes alone, with its error."""
    try:
        encoded: Item | Exception = encode(batch)
    except (ValueError, TypeError, RecursionError) as error:
        encoded = error
    if isinstance(encoded, Exception) and (middle := len(batch) // 2):
        yield from encode_by_halves(batch[:middle], encode)
        yield from encode_by_halves(batch[middle:], encode)
    else:
        yield batch, encoded


class GroupCommit(Generic[Item]):
    """A commit takes all that was added during the last one, so a slow store gets larger groups."""

    def __init__(self) -> None:
        self._changed = Condition()
        self._queued: list[Item] = []
        self._taken: list[Item] = []
        self._queued_rows = 0
        self._closing = False

    def add(self, item: Item, rows: int = 1) -> None:
        with self._changed:
            self._queued.append(item)
            self._queued_rows += rows
            self._changed.notify_all()

    def held(self) -> list[Item]:
        with self._changed:
            return self._taken + self._queued

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._taken and not self._queued)

    def wait_for_room(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._queued_rows < _MOST_QUEUED_ROWS, timeout)

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()

    def run(
        self,
        commit: Callable[[list[Item]], None],
        fail: Callable[[list[Item], Unavailable], None],
        idle: Callable[[], None] | None = None,
    ) -> None:
        """Commit until closed. Call this on a thread of its own."""
        while not self._closing:
            with self._changed:
                self._taken = []
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._queued or self._closing, idle and _IDLE_SECS)
            try:
                if group := self._take():
                    commit(group)
                elif idle:
                    idle()
            except Unavailable as error:
                # A failed sync is reported once, and may have lost what was written during it too.
                fail(self._take(), error)

    def _take(self) -> list[Item]:
        with self._changed:
            self._taken, self._queued, self._queued_rows = self._taken + self._queued, [], 0
            self._changed.notify_all()
            return self._taken


class Sink(Bolt, Generic[Item]):
    """A subclass defines `encode` and `commit`, and calls `start` in its `initialize`."""

    auto_ack = False

    def start(
        self,
        patience: float,
        idle: Callable[[], None] | None = None,
        conceal: Callable[[str], str] = str,
    ) -> Thread:
        """Start the thread that commits. A time-out is extended every `patience` seconds."""
        self.patience, self.extended_at = patience, 0.0
        self.groups = GroupCommit[tuple[Batch, Item]]()
        return in_background(lambda: self.groups.run(self._commit, self._fail, idle), conceal)

    def encode(self, batch: Batch) -> Item:
        """Raises ValueError if any row can never be written."""
        raise NotImplementedError

    def write(self, batch: Batch, encoded: Item) -> None:
        self.groups.add((batch, encoded), len(batch))
        # Backpressure. It has a limit, since tuples that are still unread cannot be extended.
        self.groups.wait_for_room(self.patience)

    def commit(self, group: Sequence[Item]) -> Mapping[int, RowFailure]:
        """Return the group's rows that are not stored. Unavailable fails all that is held."""
        raise NotImplementedError

    def waiting(self) -> list[Batch]:
        return [batch for batch, _ in self.groups.held()]

    def keep_waiting(self) -> None:
        """Call this while the store is slow, so that no tuple times out."""
        if (now := time.monotonic()) - self.extended_at > self.patience:
            self.extended_at = now
            self.extend(self.waiting())

    def process_columns(self, batch: Batch) -> None:
        for part, encoded in encode_by_halves(batch, self.encode):
            if isinstance(encoded, Exception):
                self.fail(part, str(encoded), kind="never", alone=True)
            else:
                self.write(part, encoded)

    def _commit(self, group: list[tuple[Batch, Item]]) -> None:
        batches, parts = zip(*group)
        failures = self.commit(parts)
        failed: dict[RowFailure, list[Tuple]] = defaultdict(list)
        for row, tup in enumerate(chain.from_iterable(batches) if failures else ()):
            if row in failures:
                failed[failures[row]].append(tup)
        for (reason, kind), tuples in failed.items():
            self.fail(tuples, reason, kind, alone=kind == "never")
        self.ack(batches)  # the first verdict on a tuple stands

    def _fail(self, group: list[tuple[Batch, Item]], error: Unavailable) -> None:
        for batch, _ in group:
            self.fail(batch, str(error), kind="unavailable")
