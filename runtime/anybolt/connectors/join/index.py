"""Finds a table's rows by key and time."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from anybolt.connectors.join.rows import Mask, Places, Points, enlarged
from anybolt.core.arrays import spans

_GROWTH = 4
_SMALLEST_RUN = 256


class Index:
    """Points in sorted runs, as in a log-structured merge tree.

    Each run is several times as long as the next, so there are few, and a point is seldom moved.
    """

    def __init__(self) -> None:
        self._points: Points = np.empty(0, np.complex128)
        self._slots: Places = np.empty(0, np.int64)  # where the table has each point's row
        self._edges = [0]  # of the runs

    def append(self, points: Points) -> None:
        """These are for the table's next slots."""
        edges = self._edges
        start, stop = edges[-1], edges[-1] + len(points)
        if stop > len(self._points):
            self._points = enlarged(self._points, start, 2 * stop)
            self._slots = enlarged(self._slots, start, 2 * stop)
        self._points[start:stop], self._slots[start:stop] = points, np.arange(start, stop)
        while len(edges) > 1 and edges[-1] - edges[-2] < max(
            _GROWTH * (stop - edges[-1]), _SMALLEST_RUN
        ):
            edges.pop()
        self._sort_up_to(stop)

    def keep(self, kept: Mask) -> None:
        """The table has closed up the slots that are not kept."""
        places = np.flatnonzero(kept[self._slots[: self._edges[-1]]])
        self._points = self._points[places]
        self._slots = (np.cumsum(kept) - 1)[self._slots[places]]
        self._edges = [0]
        if len(places):
            self._sort_up_to(len(places))

    def _sort_up_to(self, stop: int) -> None:
        points, slots = self._points[self._edges[-1] : stop], self._slots[self._edges[-1] : stop]
        order = np.argsort(points, kind="stable")  # It merges what is sorted already.
        points[:], slots[:] = points[order], slots[order]
        self._edges.append(stop)

    def find(self, points: Points, reach: NDArray[np.float64]) -> tuple[Places, Places]:
        """The start and size of the range within reach, for each point and each run."""
        order = np.argsort(points)  # Searches in order are much kinder to the cache.
        low, high = (points - 1j * reach)[order], (points + 1j * reach)[order]
        starts, sizes = np.zeros((2, len(points), len(self._edges) - 1), np.int64)
        for number, (start, stop) in enumerate(pairwise(self._edges)):
            run = self._points[start:stop]
            firsts = run.searchsorted(low)
            hits = np.flatnonzero(run.real[np.minimum(firsts, len(run) - 1)] == low.real)
            starts[order[hits], number] = start + firsts[hits]
            sizes[order[hits], number] = run.searchsorted(high[hits], "right") - firsts[hits]
        return starts, sizes

    def slots(self, starts: Places, sizes: Places) -> Places:
        """Those in ranges that `find` gave, point by point."""
        return self._slots[spans(starts.ravel(), sizes.ravel())]
