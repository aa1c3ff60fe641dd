"""`as_time` for a whole column at once. No I/O."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anybolt_client import NeverRetry, as_time

EXACT_IN_A_FLOAT = 2**53  # A float holds every integer up to here.
_FEW = 24  # So few texts are quicker one by one.
_USUAL_TEXT = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.(\d{1,9}))?(?:Z|([+-])\d\d:\d\d)?"


class Times(NamedTuple):
    # Equal to what `as_time` gives: int64, float64, or objects if neither holds them all. A row
    # with no time has 0.
    exact: NDArray[Any]
    mistakes: dict[int, str]  # for each row with no time, why

    def packed(self) -> bytes:
        """As `report_times` takes them."""
        floats = self.exact.astype("<f8")
        if self.mistakes:
            floats[list(self.mistakes)] = np.nan
        return floats.tobytes()


def times_in(column: list[Any], field: str) -> Times:
    """The time of each row. `field` is for the reasons."""
    kinds = set(map(type, column))
    if kinds == {str} and len(column) > _FEW:
        text = "".join(column)
        if text.isascii() and text.isdigit():
            with suppress(OverflowError, ValueError):
                if max(map(len, column)) < 20:
                    return Times(np.array(list(map(int, column)), np.int64), {})
        elif text.isascii():
            column, kinds = _parse_usual_texts(column, text)
    if kinds == {int}:
        with suppress(OverflowError):
            return Times(np.fromiter(column, np.int64, len(column)), {})
    elif kinds <= {int, float}:
        with suppress(OverflowError):
            floats = np.fromiter(column, np.float64, len(column))
            if np.abs(floats).max(initial=0) < (EXACT_IN_A_FLOAT if int in kinds else 1e29):
                return Times(floats, {})
    return _one_by_one(column, field)


def _one_by_one(column: list[Any], field: str) -> Times:
    times, mistakes = [], {}
    for row, value in enumerate(column):
        try:
            times.append(as_time(value))
        except NeverRetry as error:
            times.append(0)
            mistakes[row] = f"field {field!r}: {error}"
    integers = [time for time in times if type(time) is int]
    largest = max(map(abs, integers), default=0)
    if len(integers) == len(times) and largest < 2**63:
        return Times(np.array(times, np.int64), mistakes)
    return Times(np.array(times, np.float64 if largest < EXACT_IN_A_FLOAT else object), mistakes)


def _parse_usual_texts(column: list[str], text: str) -> tuple[list[Any], set[type]]:
    """The column with seconds in place of most RFC 3339 texts, and the types that it then has."""
    letters = np.frombuffer(text.encode(), np.uint8)
    lengths = np.fromiter(map(len, column), np.int64, len(column))
    starts = np.cumsum(lengths) - lengths
    seconds = np.full(len(column), np.nan)
    for length in np.flatnonzero(np.bincount(np.minimum(lengths, 40))[:40]):
        rows = np.flatnonzero(lengths == length)
        if len(rows) > _FEW and (layout := re.fullmatch(_USUAL_TEXT, column[rows[0]])):
            whole = len(rows) == len(column)
            table = letters if whole else letters[starts[rows, None] + np.arange(length)]
            seconds[rows] = _seconds(table.reshape(-1, length), layout)
    parsed, rest = seconds.tolist(), np.flatnonzero(np.isnan(seconds)).tolist()
    for row in rest:
        parsed[row] = column[row]
    return parsed, {float, str} if rest else {float}


def _seconds(table: NDArray[np.uint8], layout: re.Match[str]) -> NDArray[np.float64]:
    """Unix seconds for each row of letters, or NaN if it is not laid out like the first."""
    digits = np.ascontiguousarray(table.T) - np.uint8(ord("0"))
    is_digit = digits[:, 0] < 10
    sound = (digits[is_digit] < 10).all(0) & (digits[~is_digit] == digits[~is_digit, :1]).all(0)

    def number(start: int, stop: int) -> NDArray[np.int64]:
        total: NDArray[np.int64] = digits[start].astype(np.int64)
        for at in range(start + 1, stop):
            total = total * 10 + digits[at]
        return total

    year, month, day, hour, minute, second = (
        number(start, start + (2 if start else 4)) for start in (0, 5, 8, 11, 14, 17)
    )
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    sound &= (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    sound &= (hour < 24) & (minute < 60) & (second < 60)
    seconds = ((days.astype(np.int64) * 24 + hour) * 60 + minute) * 60 + second
    if sign := layout[2]:
        at = layout.end(2)
        hours, minutes = number(at, at + 2), number(at + 3, at + 5)
        sound &= (hours < 24) & (minutes < 60)
        seconds -= (hours * 3600 + minutes * 60) * (1 if sign == "+" else -1)
    micros = seconds * 10**6
    if fraction := layout[1]:  # Like `datetime`, it keeps six digits.
        kept = min(len(fraction), 6)
        micros += number(20, 20 + kept) * 10 ** (6 - kept)
    return np.where(sound & (np.abs(micros) < EXACT_IN_A_FLOAT), micros / 10**6, np.nan)
