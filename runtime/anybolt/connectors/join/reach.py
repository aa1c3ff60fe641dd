"""Which times are near enough to pair.

Times are compared as they were written, so 0.7 and 0.8 are within 0.1, and nanoseconds all count.
Floats settle every case that is clear of their rounding, and decimals settle the rest.
"""

from decimal import MAX_PREC, Context, Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anybolt.connectors.join.rows import Mask, Rows
from anybolt.connectors.time_columns import EXACT_IN_A_FLOAT

_ROUNDING = 2.0**-50  # More than a few operations can lose, as a share of their operands.
_subtract = Context(prec=MAX_PREC).subtract


def _as_written(number: float) -> Decimal:
    return Decimal(repr(number) if number % 1 else number)


class Reach:
    def __init__(self, within: float, lateness: float) -> None:
        self._within, self._lateness = within, lateness
        self._exact = _as_written(within)

    def at_most(self, floats: NDArray[np.float64]) -> NDArray[np.float64]:
        """No partner of each time is further from it than this, even after rounding."""
        return self._within + self._error(floats)

    def pairs(self, one: Rows, other: Rows) -> Mask:
        """Whether each row is near enough to the one in the same place."""
        gaps = np.abs(one.floats - other.floats)
        near, unsure = self._judge(gaps, one.floats)
        for at, first, second in zip(unsure, one.times[unsure], other.times[unsure]):
            near[at] = first == second or self._covers(min(first, second), max(first, second))
        return near

    def back_to(self, time: float, rows: Rows) -> Mask:
        """Whether each row could have a partner at this time or before."""
        near, unsure = self._judge(rows.floats - float(time), rows.floats)
        near[unsure] = [self._covers(time, each) for each in rows.times[unsure]]
        return near

    def horizon(self, watermark: float) -> float:
        """Rows before this can have no partner that is still to come."""
        terms = watermark, self._within, self._lateness
        scale = sum(map(abs, terms))
        is_exact = scale < EXACT_IN_A_FLOAT and not any(term % 1 for term in terms)
        # The watermark is a rounded difference itself, so it may be a little too high.
        return watermark - self._within - (0 if is_exact else scale * _ROUNDING)

    def _error(self, floats: NDArray[np.float64]) -> NDArray[np.float64]:
        return (np.abs(floats) + self._within) * _ROUNDING

    def _judge(self, gaps: NDArray[np.float64], floats: NDArray[np.float64]) -> tuple[Mask, Any]:
        """Which gaps seem small enough, and the places of those that are too close to call."""
        excess = gaps - self._within
        return excess <= 0, np.flatnonzero(np.abs(excess) <= self._error(floats))

    def _covers(self, earlier: float, later: float) -> bool:
        return _subtract(_as_written(later), _as_written(earlier)) <= self._exact
