"""Which pane a time is in, and where windows begin and end. No I/O.

A pane is a stretch of time that has no window's edge inside it. Window number n is made of the
`width` panes from number n * `stride`.
"""

from typing import Protocol

import numpy as np

from anybolt.connectors.time_columns import EXACT_IN_A_FLOAT
from anybolt.connectors.window.table import Array
from anybolt_client import Grid, NeverRetry

NO_PANE = -(2**62)  # for a time that is out of range


class Panes(Protocol):
    stride: int
    width: int

    def of(self, times: Array) -> Array: ...

    def bounds(self, number: int) -> tuple[float, float]: ...

    def first_open_at(self, watermark: float) -> int:
        """The first window that has not ended by then."""


class EvenPanes:
    """If `size` is no multiple of `slide`, an end falls between each two starts."""

    def __init__(self, size: float, slide: float) -> None:
        self._grid = grid = Grid(size, slide)
        self._slides, self._rest = divmod(grid.scaled_size, grid.scaled_slide)
        self.stride = 2 if self._rest else 1
        self.width = 2 * self._slides + 1 if self._rest else self._slides
        self.bounds, self.first_open_at = grid.bounds, grid.first_open_at

    def of(self, times: Array) -> Array:
        grid, slide = self._grid, self._grid.scaled_slide
        reach = float(np.abs(times.astype(np.float64, copy=False)).max()) * grid.scale + slide
        if times.dtype == np.int64 and grid.scale == 1 and reach / 2**52 < slide < 2**63:
            numbers, into = np.divmod(times, slide)
            return 2 * numbers + (into >= self._rest) if self._rest else numbers
        if times.dtype != np.float64 or max(reach, grid.scale) >= EXACT_IN_A_FLOAT / 4:
            return np.array([self._of_one(time) for time in times.tolist()], np.int64)
        # The edges are worked out as `Grid` does. The division may be one out.
        guess = np.floor(times / grid.slide)
        guess -= guess * slide / grid.scale > times
        guess += (guess + 1) * slide / grid.scale <= times
        if self._rest:
            guess = 2 * guess + ((guess * slide + self._rest) / grid.scale <= times)
        return guess.astype(np.int64)

    def _of_one(self, time: float) -> int:
        try:
            numbers = self._grid.covering(time)
        except NeverRetry:
            return NO_PANE
        return 2 * numbers[-1] + (len(numbers) == self._slides) if self._rest else numbers[-1]
