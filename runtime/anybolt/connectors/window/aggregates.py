"""What `compute` can work out. No I/O.

An aggregate keeps a few columns. It makes a row of them from each tuple, merges groups of rows, and
turns a row into a result. Neither the order nor the grouping of merges changes that result.
"""

import math
from itertools import chain
from typing import Any, Protocol

import numpy as np

from anybolt.connectors.time_columns import EXACT_IN_A_FLOAT
from anybolt.connectors.window.table import Array, Groups, array_of, objects
from anybolt.connectors.window.values import Mistakes, checked_keys, extreme, hashable

_NULL = type(None)


class Aggregate(Protocol):
    width: int  # how many columns it keeps

    def read(self, values: list[Any], times: Array, mistakes: Mistakes) -> list[Array]: ...

    def merge(self, columns: list[Array], groups: Groups, consume: bool) -> list[Array]:
        """With `consume`, it may reuse the objects in the rows that it is given."""

    def results(self, columns: list[Array]) -> list[Any]: ...


class Count:
    width = 1

    def __init__(self, field: str | None) -> None:
        self._counts_all = field is None

    def read(self, values: list[Any], times: Array, mistakes: Mistakes) -> list[Array]:
        if self._counts_all:
            return [np.ones(len(times), np.int64)]
        return [_not_null(values).astype(np.int64)]

    def merge(self, columns: list[Array], groups: Groups, consume: bool) -> list[Array]:
        return [np.add.reduceat(columns[0], groups.starts)]

    def results(self, columns: list[Array]) -> list[Any]:
        return list(columns[0].tolist())


class Sum:
    """It keeps a count, and the exact sum as a whole number times 2 ** -shift.

    The shift is 0 if all were integers. Nothing is rounded until the result.
    """

    width = 3

    def __init__(self, field: str, is_mean: bool = False) -> None:
        self._field, self._is_mean = field, is_mean

    def read(self, values: list[Any], times: Array, mistakes: Mistakes) -> list[Array]:
        present, numbers = _numbers(values, self._field, mistakes)
        shifts = np.zeros(len(numbers), np.int64)
        if numbers.dtype == np.float64:
            numbers, shifts = _as_fractions(numbers)
        elif numbers.dtype == object:
            floats = np.array([type(number) is float for number in numbers.tolist()])
            numbers[floats], shifts[floats] = _as_fractions(numbers[floats].astype(np.float64))
        return [present.astype(np.int64), numbers, shifts * present]

    def merge(self, columns: list[Array], groups: Groups, consume: bool) -> list[Array]:
        counts, wholes, shifts = columns
        common = np.maximum.reduceat(shifts, groups.starts)
        if common.any():
            wholes = wholes.astype(object) << (common[groups.of_row] - shifts).astype(object)
        elif wholes.dtype != object and _largest(wholes) * len(wholes) >= 2**63:
            wholes = wholes.astype(object)
        totals = np.add.reduceat(wholes, groups.starts)
        return [np.add.reduceat(counts, groups.starts), totals, common]

    def results(self, columns: list[Array]) -> list[Any]:
        counts, wholes, shifts = columns
        if not shifts.any():
            if not self._is_mean:
                return _or_null(wholes, counts > 0)
            if wholes.dtype != object and _largest(wholes) < EXACT_IN_A_FLOAT:
                return _or_null(wholes / np.maximum(counts, 1), counts > 0)
        return list(map(self._result, counts.tolist(), wholes.tolist(), shifts.tolist()))

    def _result(self, count: int, whole: int, shift: int) -> float | None:
        if not count:
            return None
        if not (shift or self._is_mean):
            return whole
        divisor = (count if self._is_mean else 1) << shift
        try:
            return whole / divisor
        except OverflowError:
            return whole // divisor


class Extreme:
    """It keeps whether there is a value, and the least or greatest."""

    width = 2

    def __init__(self, field: str, pick: np.ufunc) -> None:
        self._field, self._pick = field, pick

    def read(self, values: list[Any], times: Array, mistakes: Mistakes) -> list[Array]:
        return list(_numbers(values, self._field, mistakes))

    def merge(self, columns: list[Array], groups: Groups, consume: bool) -> list[Array]:
        present, *rest = columns
        if present.all():
            return [present[groups.starts], *self._best(rest, groups)]
        found = np.logical_or.reduceat(present, groups.starts)
        merged = [column[groups.starts] for column in rest]
        if found.any():
            bests = self._best([column[present] for column in rest], groups.among(present))
            for column, best in zip(merged, bests):
                column[found] = best
        return [found, *merged]

    def _best(self, columns: list[Array], groups: Groups) -> list[Array]:
        return [extreme(columns[0], groups, self._pick)]

    def results(self, columns: list[Array]) -> list[Any]:
        return _or_null(columns[1], columns[0])


class ByTime(Extreme):
    """It keeps the value's time too. Values decide a tie, since order of arrival is chance."""

    width = 3

    def read(self, values: list[Any], times: Array, mistakes: Mistakes) -> list[Array]:
        present, values, kinds = _without_nulls(values)
        return [present, array_of(values, kinds), times]

    def _best(self, columns: list[Array], groups: Groups) -> list[Array]:
        values, times = columns
        best = self._pick.reduceat(times, groups.starts)
        tied = times == best[groups.of_row]
        return [extreme(values[tied], groups.among(tied), self._pick), best]


class Distinct:
    """It keeps the values, as a set or a tuple."""

    width = 1

    def __init__(self, field: str) -> None:
        self._field = field

    def read(self, values: list[Any], times: Array, mistakes: Mistakes) -> list[Array]:
        values, kinds = checked_keys(values, self._field, mistakes)
        if list in kinds:
            values = hashable(values)
        if _NULL in kinds:
            return [objects([() if value is None else (value,) for value in values])]
        return [np.fromiter(zip(values), object, len(values))]

    def merge(self, columns: list[Array], groups: Groups, consume: bool) -> list[Array]:
        cells, merged = columns[0].tolist(), columns[0][groups.starts]
        for group, start, stop in groups.shared():
            parts = cells[start:stop]
            # Copying a large set for each batch would take quadratic time.
            largest = max(parts, key=len) if consume else None
            merged[group] = union = largest if type(largest) is set else set()
            union.update(*parts)
        return [merged]

    def results(self, columns: list[Array]) -> list[Any]:
        return list(map(len, columns[0].tolist()))


class Best(Extreme):
    """For `keep`. It also has the values of all the tuples that tie, in one list."""

    width = 3

    def merge(self, columns: list[Array], groups: Groups, consume: bool) -> list[Array]:
        present, numbers, tuples = columns
        found, best = super().merge([present, numbers], groups, consume)
        is_tied = present & (numbers == best[groups.of_row])
        tied, ties = tuples[is_tied], groups.among(is_tied)
        cells, kept = tied.tolist(), tied[ties.starts]
        for group, start, stop in ties.shared():
            *others, longest = sorted(cells[start:stop], key=len)
            # Copying a long list for each batch would take quadratic time.
            kept[group] = values = longest if consume else longest.copy()
            values += chain.from_iterable(others)
        merged = tuples[groups.starts]
        merged[found] = kept
        return [found, best, merged]

    def results(self, columns: list[Array]) -> list[Any]:
        present, _, tuples = columns
        return [values if found else [] for found, values in zip(present.tolist(), tuples.tolist())]


def aggregate(name: str, field: str | None) -> Aggregate:
    if field is None or name == "count":
        return Count(field)
    if name in ("sum", "mean"):
        return Sum(field, is_mean=name == "mean")
    if name in ("min", "max"):
        return Extreme(field, np.minimum if name == "min" else np.maximum)
    if name in ("first", "last"):
        return ByTime(field, np.minimum if name == "first" else np.maximum)
    return Distinct(field)


def _not_null(values: list[Any]) -> Array:
    return np.array([value is not None for value in values], bool)


def _without_nulls(values: list[Any]) -> tuple[Array, list[Any], set[type]]:
    """Which rows have a value, the values with a zero for each null, and their types."""
    kinds = set(map(type, values))
    if _NULL not in kinds:
        return np.ones(len(values), bool), values, kinds
    kinds.remove(_NULL)
    zero = 0.0 if kinds == {float} else 0
    filled = [zero if value is None else value for value in values]
    return _not_null(values), filled, kinds | {type(zero)}


def _numbers(values: list[Any], field: str, mistakes: Mistakes) -> tuple[Array, Array]:
    present, values, kinds = _without_nulls(values)
    numbers = array_of(values, kinds)
    if numbers.dtype != object:
        return present, numbers
    wrong = [
        row
        for row, value in enumerate(values)
        if type(value) is not int and not (type(value) is float and math.isfinite(value))
    ]
    if not wrong:
        return present, numbers
    for row in wrong:
        mistakes.setdefault(row, f"field {field!r}: {values[row]!r:.80} {_fault(values[row])}")
    numbers[wrong] = None
    numbers[~present] = None
    return _numbers(numbers.tolist(), field, mistakes)


def _fault(value: Any) -> str:
    if type(value) is str:
        return (
            "is text, not a number. A script gives numbers with `stdout: json`, and"
            " `format: csv` with `types`"
        )
    return "is not a finite number"


def _as_fractions(floats: Array) -> tuple[Array, Array]:
    """Whole numbers and shifts of at least 1."""
    fractions, exponents = np.frexp(floats)
    wholes, shifts = (fractions * 2.0**53).astype(np.int64), 53 - exponents.astype(np.int64)
    if (shifts < 1).any():
        wholes = wholes.astype(object) << np.maximum(1 - shifts, 0).astype(object)
    return wholes, np.maximum(shifts, 1)


def _largest(integers: Array) -> int:
    return max(int(integers.max()), -int(integers.min()))


def _or_null(values: Array, present: Array) -> list[Any]:
    if not present.all():
        values = values.astype(object)
        values[~present] = None
    return list(values.tolist())
