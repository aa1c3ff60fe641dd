"""Panes that follow the clocks of a time zone. Times are Unix seconds."""

import math
from bisect import bisect_left
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from anybolt.connectors.window.panes import NO_PANE, EvenPanes
from anybolt.connectors.window.spec import DAY
from anybolt.connectors.window.table import Array

# About the years 200 to 9800, which leaves `datetime` room for the longest window.
_EARLIEST, _LATEST = -55 * 10**9, 247 * 10**9


class LocalDays:
    """Windows of whole days. A day starts when its date is first seen on the clock."""

    def __init__(self, size: int, slide: int, zone: str) -> None:
        self._zone, self._days = ZoneInfo(zone), EvenPanes(size // DAY, slide // DAY)
        self.stride, self.width = self._days.stride, self._days.width
        self._start_of = lru_cache(1024)(self._find_start)

    def of(self, times: Array) -> Array:
        days = _by_stretches(times, self._day_at)
        valid = days != NO_PANE
        return np.where(valid, self._days.of(days * valid), NO_PANE)

    def bounds(self, number: int) -> tuple[float, float]:
        first, stop = self._days.bounds(number)
        return self._start_of(first), self._start_of(stop)

    def first_open_at(self, watermark: float) -> int:
        return self._days.first_open_at(self._day_at(_in_range(watermark))[0])

    def _day_at(self, second: int) -> tuple[int, int]:
        """Its number, and when it ends."""
        day = (second + _offset(self._zone, second)) // DAY
        while self._start_of(day + 1) <= second:  # The clocks have gone back over midnight.
            day += 1
        return day, self._start_of(day + 1)

    def _find_start(self, day: int) -> int:
        midnight = datetime(1970, 1, 1, tzinfo=self._zone) + timedelta(day)
        first, second = (int(midnight.replace(fold=fold).timestamp()) for fold in (0, 1))
        # They are the wrong way round if the clocks jumped over midnight.
        return first if first <= second else _change(self._zone, second, first)


class PartsOfDays:
    """A window starts whenever the clock shows a multiple of `size`, or jumps forward over one.

    So an hour that comes twice is two windows. A window's number is its start.
    """

    stride = width = 1

    def __init__(self, size: int, zone: str) -> None:
        self._size, self._zone = size, ZoneInfo(zone)

    def of(self, times: Array) -> Array:
        return _by_stretches(times, self.bounds)

    def bounds(self, number: int) -> tuple[int, int]:
        return self._start(number), self._end(number)

    def first_open_at(self, watermark: float) -> int:
        return self._start(_in_range(watermark))

    def _start(self, second: int) -> int:
        offset = _offset(self._zone, second)
        start = second - (second + offset) % self._size
        if _offset(self._zone, start) == offset:
            return start
        change = _change(self._zone, start, second)
        return change if self._is_edge(change) else self._start(change - 1)

    def _end(self, second: int) -> int:
        offset = _offset(self._zone, second)
        end = second + self._size - (second + offset) % self._size
        if _offset(self._zone, end) == offset:
            return end
        change = _change(self._zone, second, end)
        return change if self._is_edge(change) else self._end(change)

    def _is_edge(self, second: int) -> bool:
        before, after = (at + _offset(self._zone, at) for at in (second - 1, second))
        return after % self._size == 0 or after // self._size > before // self._size


def _offset(zone: ZoneInfo, second: int) -> int:
    return (datetime.fromtimestamp(second, zone).utcoffset() or timedelta()) // timedelta(seconds=1)


def _change(zone: ZoneInfo, before: int, after: int) -> int:
    """The first second with a new offset, between two that differ in it."""
    old = _offset(zone, before)
    return before + bisect_left(range(before, after), True, key=lambda at: _offset(zone, at) != old)


def _in_range(time: float) -> int:
    return math.floor(min(max(time, _EARLIEST), _LATEST))


def _by_stretches(times: Array, find: Callable[[int], tuple[int, int]]) -> Array:
    """Label each time. `find` gives the label of a second, and until when that label holds."""
    floats = times.astype(np.float64, copy=False)
    valid = (floats >= _EARLIEST) & (floats < _LATEST)
    ordered = np.sort(floats[valid])
    labels, ends, at = [], [], 0
    while at < len(ordered):
        label, end = find(math.floor(ordered[at]))
        labels.append(label)
        ends.append(float(end))
        at = int(ordered.searchsorted(ends[-1]))
    found = np.array([*labels, NO_PANE], np.int64)[np.searchsorted(ends, floats, "right")]
    return np.where(valid, found, NO_PANE)
