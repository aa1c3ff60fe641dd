"""The tuples that an executor has been sent and has not settled."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import Edges, Indexes, Refs, counting, grown, split_by
from anybolt.core.batch import Batch
from anybolt.core.records import Origin

Places = slice | Indexes

# What a held tuple counts for on top of its values, so that tiny tuples reach the cap too.
OVERHEAD_BYTES = 200
_COLUMNS = (
    "_serials",
    "refs",
    "edges",
    "since",
    "status",
    "judged_at",
    "_firsts",
    "_bytes",
)

# A tuple with a verdict stays held until it is known what becomes of its step.
GONE, OPEN, ACKED, FAILED = range(4)


class Arrival(NamedTuple):
    """What event time needs to know of a batch."""

    task: int
    origin: Origin | None
    queued_at: float


class Held:
    """A table sorted by serial. Settled entries stay as gaps until the table is full or empty.

    An entry's edge is XORed with those of the tuples anchored to it. So its ack, in one update,
    takes it out of the tree and puts them in. Place 0 stands for any serial that is not held.
    """

    def __init__(self) -> None:
        self._notes_arrivals = False
        self.clear()

    def note_arrivals(self) -> None:
        self._notes_arrivals = True

    def clear(self) -> None:
        self._serials = np.zeros(1, np.int64)
        self.refs: Refs = np.zeros(1, np.uint64)
        self.edges: Edges = np.zeros(1, np.uint64)
        self.since = np.zeros(1)  # when it was sent, or last given more time
        self.status = np.zeros(1, np.int8)
        self.judged_at = np.zeros(1)  # when it got that status
        self._firsts = np.zeros(1, np.int64)  # the first serial of its batch
        self._batches: dict[int, Batch] = {}  # those that may have to go again, by first serial
        self.arrivals: dict[int, Arrival] = {}  # likewise by first serial
        self.origins: Counter[Origin | None] = Counter()  # of those
        self._left: dict[int, int] = {}  # how many tuples of each batch are still held
        self._bytes = np.zeros(1, np.float32)
        self._end = 1
        self._unbroken_from = 1  # from this serial on, there is an entry for each
        self.next_serial = 1
        self.count = 0
        self.size = 0.0

    @property
    def extent(self) -> int:
        """All places are below this."""
        return self._end

    @property
    def keeps_values(self) -> bool:
        return bool(self._batches)

    def add(self, batch: Batch, keep_values: bool, now: float) -> int:
        """Return the first of the new serials."""
        count, first = batch.rows.count, self.next_serial
        if self._end + count > len(self.status):
            self._make_room(count)
        new = slice(self._end, self._end + count)
        if count == 1:
            self._serials[self._end] = first
        else:
            np.add(counting(count), first, out=self._serials[new])
        self.refs[new] = batch.refs
        self.edges[new] = batch.edges
        self.since[new] = now
        self.status[new] = OPEN
        self._firsts[new] = first
        self._bytes[new] = weight = int(batch.rows.row_bytes) + OVERHEAD_BYTES
        self._end += count
        self.next_serial += count
        self.count += count
        self.size += count * weight
        if keep_values:
            self._batches[first], self._left[first] = batch, count
        if self._notes_arrivals:
            self.arrivals[first] = Arrival(batch.task, batch.origin, batch.queued_at)
            self._left[first] = count
            self.origins[batch.origin] += 1
        return first

    def place_of(self, serial: int) -> int:
        """Its place, even if that is a gap by now, or 0."""
        if self._unbroken_from <= serial < self.next_serial:
            return serial + self._end - self.next_serial
        place = min(int(self._serials[: self._end].searchsorted(serial)), self._end - 1)
        return place if self._serials.item(place) == serial else 0

    def in_range(self, start: int, stop: int) -> Places:
        """The places of those serials in the range that are held."""
        if start >= self._unbroken_from and start <= stop <= self.next_serial:
            shift = self._end - self.next_serial
            low, high = start + shift, stop + shift
        else:
            low, high = self._serials[: self._end].searchsorted((start, stop)).tolist()
        high = max(low, high)
        if self.count == self._end - 1 and low:  # there are no gaps
            return slice(low, high)
        live = self.status[low:high]
        return slice(low, high) if np.count_nonzero(live) == high - low else live.nonzero()[0] + low

    def in_ranges(self, ranges: list[int]) -> Places:
        if len(ranges) == 2:
            return self.in_range(*ranges)
        bounds = self._serials[: self._end].searchsorted(ranges)
        if not len(bounds):
            return slice(0, 0)
        low, span = bounds.min(), int(np.ptp(bounds)) + 1
        starts, stops = bounds[::2] - low, np.maximum(bounds[1::2], bounds[::2]) - low
        depth = (np.bincount(starts, minlength=span) - np.bincount(stops, minlength=span)).cumsum()
        live = self.status[low : low + span - 1] != GONE
        places: Indexes = ((depth[:-1] > 0) & live).nonzero()[0] + low
        return places

    def of_serials(self, serials: NDArray[np.int64]) -> Indexes:
        """The place of each serial, or 0."""
        if not len(serials):
            return serials
        if serials.min() >= self._unbroken_from and serials.max() < self.next_serial:
            places = serials + (self._end - self.next_serial)
        else:
            places = self._serials[: self._end].searchsorted(serials).clip(max=self._end - 1)
            places *= self._serials[places] == serials
        places *= self.status[places] != GONE
        return places

    def everything(self) -> Indexes:
        places: Indexes = (self.status[: self._end] != GONE).nonzero()[0]
        return places

    def serials(self, places: Places) -> NDArray[np.int64]:
        return self._serials[places]

    def firsts(self, places: Places) -> NDArray[np.int64]:
        """For each, the first serial of its batch."""
        return self._firsts[places]

    def serial_at(self, place: int) -> int:
        return int(self._serials[place])

    def having(self, status: int) -> Indexes:
        return np.flatnonzero(self.status[: self._end] == status)

    def first_open(self) -> int:
        """The lowest serial that has no verdict, or else the next."""
        place = (self.status[: self._end] == OPEN).argmax()
        return int(self._serials[place]) if place else self.next_serial

    def set_status(self, places: Places, status: int, now: float) -> None:
        self.status[places] = status
        self.judged_at[places] = now

    def by_batch(self, places: Indexes) -> Iterator[tuple[Batch, Indexes, Indexes]]:
        """Each kept batch among these places, with its share of them and their rows in it."""
        for first, at in split_by(self._firsts[places]) if len(places) else ():
            if batch := self._batches.get(first):
                yield batch, places[at], self._serials[places[at]] - first

    def batches_of(self, places: Places) -> list[Batch]:
        firsts = np.unique(self._firsts[places]).tolist()
        return [self._batches[first] for first in firsts if first in self._batches]

    def add_children(self, places: Places, edges: Edges) -> Refs:
        """Note the edges of tuples that are anchored to these. Return the anchors' trees."""
        if isinstance(places, slice):
            self.edges[places] ^= edges
            return self.refs[places].copy()
        np.bitwise_xor.at(self.edges, places, edges)
        return self.refs[places]

    def renew(self, places: Places, now: float) -> Refs:
        """Start their time-outs again, and return their trees."""
        self.since[places] = now
        return self.refs[places]

    def remove(self, places: Places) -> tuple[Refs, Edges]:
        """The arrays are good only until the next `add`."""
        refs, edges = self.refs[places], self.edges[places]
        self.status[places] = GONE
        self.count -= len(refs)
        if self.count:
            if len(refs):
                self._forget(places)
        else:
            self._end, self._unbroken_from, self.size = 1, self.next_serial, 0.0
            if self._left:
                for table in self._batches, self.arrivals, self.origins, self._left:
                    table.clear()
        return refs, edges

    def _forget(self, places: Places) -> None:
        firsts, sizes = self._firsts[places], self._bytes[places]
        if isinstance(places, slice) and firsts.item(0) == firsts.item(-1):  # all of one batch
            self.size -= len(sizes) * sizes.item(0)
            self._count_off(firsts.item(0), len(firsts))
            return
        self.size -= float(np.add.reduce(sizes, dtype=np.float64))
        for first, at in split_by(firsts) if self._left else ():
            self._count_off(first, len(firsts[at]))

    def _count_off(self, first: int, count: int) -> None:
        if first in self._left:
            self._left[first] -= count
            if not self._left[first]:
                self._forget_batch(first)

    def _forget_batch(self, first: int) -> None:
        del self._left[first]
        self._batches.pop(first, None)
        if arrival := self.arrivals.pop(first, None):
            self.origins[arrival.origin] -= 1
            if not self.origins[arrival.origin]:
                del self.origins[arrival.origin]

    def _make_room(self, needed: int) -> None:
        kept: Places = slice(self._end - self.count, self._end)
        if not self.status[kept].all():  # mostly it is the newest that are left
            kept = self.everything()
        size = max(len(self.status), 2 * (self.count + needed), 1024)
        self._end = 1 + self.count
        for name in _COLUMNS:
            column = getattr(self, name)
            column[1 : self._end] = column[kept]
            if size > len(column):
                setattr(self, name, grown(column[: self._end], size))
        unbroken = self._serials[1 : self._end] - counting(self.count)
        self._unbroken_from = self.next_serial - int(
            np.count_nonzero(unbroken == self.next_serial - self.count)
        )
