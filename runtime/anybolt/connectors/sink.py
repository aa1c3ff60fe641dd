"""What the built-in sinks share: they ack a tuple only once its row is safely stored."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from threading import Condition
from typing import Generic, NamedTuple, TypeVar

from anybolt.connectors.system import in_background
from anybolt_client import Batch, ExactSink, Tuple, Unavailable

Item = TypeVar("Item")

_IDLE_SECS = 0.2
_MOST_QUEUED_ROWS = 32_768


class RowFailure(NamedTuple):
    reason: str
    kind: str  # as for `Bolt.fail`


_OUT_OF_ORDER = RowFailure("an earlier tuple has not been written", "retry")
_NOT_COMMITTED = RowFailure("another tuple of its group could not be written", "retry")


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


class Verdicts(NamedTuple):
    """The first verdict on a tuple stands, so a later one may name it again."""

    failed: Mapping[RowFailure, list[Batch | Tuple]]
    acked: list[Batch]


class Group(Generic[Item]):
    """What one commit is to store. No I/O.

    `items` holds the encoded rows. If they are numbered, it holds only those that follow on from
    `after`, the sink's own number, and `last` is the number to store with them.
    """

    def __init__(
        self,
        parts: list[tuple[Batch, Item | Exception]],
        encode: Callable[[Batch], Item],
        acked: int,
    ) -> None:
        self._parts, self._encode = parts, encode
        self.after = acked
        self._select()

    def skip_to(self, number: int) -> None:
        """Leave out the rows up to a number that the store has. A lower one changes nothing."""
        if number > self.after:
            self.after = number
            self._select()

    def number_of(self, row: int) -> int:
        """Rows are counted through all of `items`."""
        for batch in self._to_write:
            if batch.number is not None and row < len(batch):
                return batch.number + row
            row -= len(batch)
        raise IndexError("the group has no such numbered row")

    def verdicts(self, failures: Mapping[int, RowFailure]) -> Verdicts:
        """What to fail, and then what to ack, once the commit has returned `failures`."""
        failed: dict[RowFailure, list[Batch | Tuple]] = defaultdict(list)
        for row, tup in enumerate(chain.from_iterable(self._to_write) if failures else ()):
            if row in failures:
                failed[failures[row]].append(tup)
        for batch, failure in self._refused:
            failed[failure].append(batch)
        if failures and self.last > self.after:
            failed[_NOT_COMMITTED] += self._to_write + self._repeated
        return Verdicts(failed, [batch for batch, _ in self._parts])

    def _select(self) -> None:
        self.items: list[Item] = []
        self.last = self.after
        self._to_write: list[Batch] = []
        self._repeated: list[Batch] = []  # rows that come twice in this group, after a time-out
        self._refused: list[tuple[Batch, RowFailure]] = []
        for batch, encoded in self._parts:
            stored, known = _rows_up_to(batch, self.after), _rows_up_to(batch, self.last)
            if stored < known:
                self._repeated.append(batch[stored:known])
            if known == len(batch):
                continue
            if isinstance(encoded, Exception):  # even past a gap, so that all go in one checkpoint
                self._refused.append((batch, RowFailure(str(encoded), "never")))
            elif batch.after is not None and batch.after > self.last:
                self._refused.append((batch, _OUT_OF_ORDER))
            else:
                self._to_write.append(batch[known:] if known else batch)
                self.items.append(self._encode(self._to_write[-1]) if known else encoded)
                if batch.number is not None:
                    self.last = batch.number + len(batch) - 1


def _rows_up_to(batch: Batch, number: int) -> int:
    return 0 if batch.number is None else max(0, min(len(batch), number + 1 - batch.number))


class Sink(ExactSink, Generic[Item]):
    """A subclass defines `encode` and `commit`, and calls `start` in its `initialize`.

    Its tuples are numbered if `self.sink()` is not None. Otherwise they are written at least once.
    """

    auto_ack = False

    def start(self, patience: float, idle: Callable[[], None] | None = None) -> None:
        """Start the thread that commits. A time-out is extended every `patience` seconds."""
        self._patience, self._extended_at = patience, 0.0
        self._acked = sink.acked if (sink := self.sink()) else 0
        self._highest_sent = sink.last if sink else 0
        self._arriving: list[Batch] = []
        self._groups = GroupCommit[tuple[Batch, Item | Exception]]()
        self._thread = in_background(lambda: self._groups.run(self._commit, self._fail, idle))

    def encode(self, batch: Batch) -> Item:
        """Raises ValueError if any row can never be written. Either thread may call this."""
        raise NotImplementedError

    def write_at_once(self, encoded: Item) -> bool:
        """A chance to write unnumbered rows as they come. True if they need no commit."""
        return False

    def commit(self, group: Group[Item]) -> Mapping[int, RowFailure]:
        """Store `group.items`, and return the rows that fail. Unavailable fails all that is held.

        An exact sink first reads its number, under its lock or in its transaction, and gives it to
        `group.skip_to`. It stores the items and `group.last` together, or nothing if a row fails.
        It may store the rows before the first that fails, and then skips to the last of those.
        """
        raise NotImplementedError

    def check_number(self, stored: int, where: str) -> None:
        """An exact sink calls this with the number that it finds, at its start or later."""
        if stored > self._highest_sent:
            self.abort_run(
                f"{where} already has tuple {stored} from this task, but the state directory knows"
                f" of only {self._highest_sent}, so it is an older copy. Put the newer one back,"
                " or go on from this one, and repeat output, with `anybolt state dump FILE |"
                " anybolt state restore FILE -`, or start again with --fresh"
            )

    def keep_waiting(self) -> None:
        """Call this while the store is slow, so that no tuple times out."""
        if (now := time.monotonic()) - self._extended_at > self._patience:
            self._extended_at = now
            self.extend(self._arriving + [batch for batch, _ in self._groups.held()])

    def drain(self) -> None:
        """Wait until every tuple has its verdict."""
        self._groups.wait()

    def stop(self) -> None:
        """End the thread that commits. This waits for it only briefly."""
        self._groups.close()
        self._thread.join(self._patience)

    def process_columns(self, batch: Batch) -> None:
        if batch.number is not None:
            self._highest_sent = max(self._highest_sent, batch.number + len(batch) - 1)
        if not self._groups.held():
            self._extended_at = time.monotonic()
        for part, encoded in encode_by_halves(batch, self.encode):
            if part.number is not None or self._needs_commit(part, encoded):
                self._groups.add((part, encoded), len(part))
        # Backpressure. It has a limit, since tuples that are still unread cannot be extended.
        self._groups.wait_for_room(self._patience)

    def _needs_commit(self, batch: Batch, encoded: Item | Exception) -> bool:
        self._arriving = [batch]
        try:
            if isinstance(encoded, Exception):
                self.fail(batch, str(encoded), kind="never", alone=True)
            elif self.write_at_once(encoded):
                self.ack(batch)
            else:
                return True
        except Unavailable as error:
            self.fail(batch, str(error), kind="unavailable")
        finally:
            self._arriving = []
        return False

    def _commit(self, parts: list[tuple[Batch, Item | Exception]]) -> None:
        group = Group(parts, self.encode, self._acked)
        failures = self.commit(group)
        self._acked = group.after if failures else group.last
        failed, acked = group.verdicts(failures)
        for (reason, kind), inputs in failed.items():
            self.fail(inputs, reason, kind, alone=kind == "never")
        self.ack(acked)

    def _fail(self, parts: list[tuple[Batch, Item | Exception]], error: Unavailable) -> None:
        for batch, _ in parts:
            self.fail(batch, str(error), kind="unavailable")
