"""Which values are equal as keys, and which comes first. No I/O."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from anybolt.connectors.window.table import Array, Groups
from anybolt_bridge.values import pack
from anybolt_client import StateError, canonical_key

Mistakes = dict[int, str]  # by row, why it is a dead letter

_PLAIN_KEYS = frozenset({str, bytes, int, bool, type(None)})
_NUMBERS = frozenset({bool, int, float})


def checked_keys(values: list[Any], field: str, mistakes: Mistakes) -> tuple[list[Any], set[type]]:
    """The values with null for each that cannot be a key, and their types."""
    kinds = set(map(type, values))
    if kinds <= _PLAIN_KEYS:
        return values, kinds
    values = values.copy()
    for row, value in enumerate(values):
        if type(value) not in _PLAIN_KEYS and not (type(value) is float and value == value):
            try:
                canonical_key(value)
            except StateError:
                why = "is not text, a number, a boolean, null or a list of those"
                mistakes.setdefault(row, f"field {field!r}: {value!r:.80} {why}")
                values[row] = None
    return values, set(map(type, values))


def hashable(values: list[Any]) -> list[Any]:
    return [canonical_key(value) if type(value) is list else value for value in values]


def key_codes(columns: Sequence[Array], length: int) -> Array:
    """For each row a number under `length`, which is equal where the keys are."""
    if not columns:
        return np.zeros(length, np.int64)
    codes = _column_codes(columns[0])
    for column in columns[1:]:
        codes = np.unique(codes * length + _column_codes(column), return_inverse=True)[1]
    return codes


def _column_codes(column: Array) -> Array:
    if column.dtype == np.int64 and len(column):  # Ids are often near enough to be their own codes.
        least = int(column.min())
        if int(column.max()) - least < len(column):
            return column - least
    return _codes(column.tolist())


def _codes(values: list[Any]) -> Array:
    first_rows: dict[Any, int] = {}
    try:
        return np.fromiter(map(first_rows.setdefault, values, count()), np.int64, len(values))
    except TypeError:
        return _codes(hashable(values))


def key_of_each(column: Array, groups: Groups) -> Array:
    """1, 1.0 and true are one key. Which is shown must not depend on which came first."""
    if column.dtype == object:
        kinds = set(map(type, column.tolist()))
        if list in kinds or len(kinds & _NUMBERS) > 1:
            return extreme(column, groups, np.minimum)
    return column[groups.starts]


def extreme(values: Array, groups: Groups, pick: np.ufunc) -> Array:
    """The least or greatest of each group, by `np.minimum` or `np.maximum`."""
    best: Array
    if values.dtype != object:
        best = pick.reduceat(values, groups.starts)
        return best
    listed = values.tolist()
    kinds = set(map(type, listed))
    if kinds == {str} or (kinds <= {int, float} and (values == values).all()):
        best = pick.reduceat(values, groups.starts)
        if len(kinds) > 1:  # Of equal numbers, `_rank` has the integer first.
            kind = int if pick is np.minimum else float
            ties = (values == best[groups.of_row]).nonzero()[0].tolist()
            rows = [row for row in ties if type(listed[row]) is kind]
            best[groups.of_row[rows]] = values[rows]
        return best
    best, choose = values[groups.starts], min if pick is np.minimum else max
    for group, start, stop in groups.shared():
        best[group] = choose(listed[start:stop], key=_rank)
    return best


def _rank(value: Any) -> tuple[Any, ...]:
    """An order for all values: numbers, text, and then the rest."""
    kind = type(value)
    if kind in _NUMBERS and value == value:
        return 0, value, kind is not bool, kind is float
    return (1, value) if kind is str else (2, pack(value))
