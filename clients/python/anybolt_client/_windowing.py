"""Which windows a tuple belongs to, and which have ended. No I/O.

Window number n covers n * slide up to n * slide + size.
"""

import math
from typing import Any, NamedTuple

from anybolt_client.errors import NeverRetry

_MOST_WINDOWS = 2**53  # Past it, a float cannot tell one window from the next.
_MOST_OVERLAP = 10_000
_ROUNDING = 1e-9


class Grid(NamedTuple):
    by: str
    size: float
    slide: float

    def bounds(self, number: int) -> tuple[float, float]:
        return number * self.slide, number * self.slide + self.size

    def covering(self, at: float) -> range:
        """The windows that hold this moment. All before them have ended by then."""
        last = math.floor(at / self.slide)
        if abs(last) >= _MOST_WINDOWS:
            raise NeverRetry(f"the time {at} is out of range")
        overlap = self.size / self.slide
        if abs(overlap - round(overlap)) < _ROUNDING:
            return range(last - round(overlap) + 1, last + 1)
        return range(min(math.floor((at - self.size) / self.slide) + 1, last), last + 1)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and value == value


def mistake_in(grid: Grid, lateness: float, idle_secs: float) -> str | None:
    by, size, slide = grid
    if by not in ("clock", "count", "time"):
        return f'`by` must be "clock", "count" or "time", not {by!r}'
    for name, value in (("size", size), ("slide", slide)):
        if not (_is_number(value) and 0 < value < math.inf):
            return f"`{name}` must be a positive number, not {value!r}"
        if by == "count" and type(value) is not int:
            return f"`{name}` counts tuples, so it must be a whole number, not {value!r}"
    if slide > size:
        return "`slide` cannot exceed `size`: tuples between windows would be dropped"
    if size / slide > _MOST_OVERLAP:
        return f"`size` can be at most {_MOST_OVERLAP} times `slide`"
    if not (_is_number(lateness) and 0 <= lateness < math.inf):
        return f"`lateness` must be a number from 0, not {lateness!r}"
    if lateness and by != "time":
        return '`lateness` needs `by` to be "time"'
    if not (_is_number(idle_secs) and idle_secs > 0):
        return f"`idle_secs` must be a positive number, not {idle_secs!r}"
    return None
