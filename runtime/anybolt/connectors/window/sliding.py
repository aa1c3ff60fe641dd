"""Putting sliding windows together from their panes. No I/O."""

import numpy as np

from anybolt.connectors.window.panes import NO_PANE
from anybolt.connectors.window.summary import Summary
from anybolt.connectors.window.table import Array, Groups, Table, joined
from anybolt.connectors.window.values import key_codes
from anybolt.core.arrays import spans

ROWS_AT_ONCE = 1 << 15  # about how many one call takes on, when windows close


def merged(summary: Summary, rows: Table, consume: bool = False) -> Table:
    """One row for each number in `place` and each key, in order of number."""
    if len(rows) == 1:
        return rows
    numbers = rows.place[0] - rows.place[0].min()
    if int(numbers.max()) * len(rows) >= 2**62:
        numbers = np.unique(numbers, return_inverse=True)[1]
    labels = numbers * len(rows) + key_codes(rows.keys, len(rows))
    order = labels.argsort()
    return summary.merge(rows[order], Groups.of_equal(labels[order]), consume)


class _Level:
    """A queue of rows, in order of the number in their `place`."""

    def __init__(self, like: Table) -> None:
        self._buffer, self._head, self._tail = like[:0].padded(0), 0, 0

    @property
    def rows(self) -> Table:
        return self._buffer[self._head : self._tail]

    def find(self, numbers: Array | list[int]) -> Array:
        return self._buffer.place[0][self._head : self._tail].searchsorted(numbers)

    def append(self, rows: Table) -> None:
        if self._tail + len(rows) > len(self._buffer):
            kept = self.rows
            self._buffer = (kept if len(kept) else rows[:0]).padded(2 * len(kept) + len(rows))
            self._head, self._tail = 0, len(kept)
        self._buffer[self._tail : self._tail + len(rows)] = rows
        self._tail += len(rows)

    def drop_before(self, number: int) -> None:
        head = self._head + int(self.find([number])[0])
        self._buffer.release(slice(self._head, head))
        self._head = head


class PaneTree:
    """The panes that can get no more tuples, as a segment tree.

    Node n of level h sums up the 2 ** h panes from n * 2 ** h. A window is at most two nodes of
    each level, so its cost grows with the logarithm of its width.
    """

    def __init__(self, summary: Summary, stride: int, width: int) -> None:
        self._summary, self._stride, self._width = summary, stride, width
        self._levels: list[_Level] = []
        self._used: Array = np.empty(0, np.int64)  # the panes that have rows
        self.reach = NO_PANE  # It has all the panes before this one.

    def __len__(self) -> int:
        return sum(map(len, self.panes()))

    def panes(self) -> list[Table]:
        return [self._levels[0].rows] if len(self._used) else []

    def extend(self, rows: Table | None, reach: int) -> None:
        if rows is not None:
            if not self._levels:
                self._levels = [_Level(rows) for _ in range(self._width.bit_length())]
            self._levels[0].append(rows)
            self._used = np.append(self._used, np.unique(rows.place[0]))
        for height, (lower, upper) in enumerate(zip(self._levels, self._levels[1:]), 1):
            start, stop = lower.find([2 * (self.reach >> height), 2 * (reach >> height)])
            if start < stop:
                pairs = lower.rows[start:stop]
                upper.append(merged(self._summary, pairs.at(pairs.place[0] >> 1)))
        self.reach = reach

    def windows_from(self, first: int) -> tuple[Table | None, int]:
        """Take the next complete windows, as many as suit a call. Say where they stop."""
        stop = max(first, (self.reach - self._width) // self._stride + 1)
        numbers = self._with_rows(first, stop)
        rows = None
        if len(numbers):
            nodes = self._nodes(numbers)
            sizes = np.cumsum(sum(counts for _, _, counts in nodes))
            count = int(sizes.searchsorted(4 * ROWS_AT_ONCE)) + 1
            if count < len(numbers) or len(numbers) == ROWS_AT_ONCE:
                stop = int(numbers[:count][-1]) + 1
            parts = [
                level.rows[spans(starts[:count], counts[:count])].at(
                    np.repeat(numbers[:count], counts[:count])
                )
                for level, starts, counts in nodes
                if counts[:count].any()
            ]
            rows = merged(self._summary, joined(parts))
        self._drop_before(stop * self._stride)
        return rows, stop

    def _with_rows(self, first: int, stop: int) -> Array:
        """The first windows in this range that are not empty."""
        stops = np.clip(self._used // self._stride + 1, first, stop)
        starts = (self._used - self._width) // self._stride + 1
        starts = np.clip(starts, np.append(first, stops[:-1])[: len(stops)], stops)
        counts = np.diff(np.minimum(np.cumsum(stops - starts), ROWS_AT_ONCE), prepend=0)
        return spans(starts, counts)

    def _nodes(self, numbers: Array) -> list[tuple[_Level, Array, Array]]:
        """For each side of each level, where each window's rows start, and how many they are."""
        nodes = []
        low = numbers * self._stride
        high = low + self._width
        for level in self._levels:
            for node, edge in ((low, low), (high - 1, high)):
                if (is_used := (low < high) & (edge & 1 == 1)).any():
                    starts = level.find(node)
                    nodes.append((level, starts, (level.find(node + 1) - starts) * is_used))
            low, high = (low + 1) >> 1, high >> 1
        return nodes

    def _drop_before(self, pane: int) -> None:
        self._used = self._used[self._used.searchsorted(pane) :]
        if not len(self._used):
            self._levels = []
        for height, level in enumerate(self._levels):
            level.drop_before(pane >> height)
