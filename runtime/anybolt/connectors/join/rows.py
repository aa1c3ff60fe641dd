"""Tuples of one side of a join, as arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from anybolt.connectors.time_columns import EXACT_IN_A_FLOAT
from anybolt_client import StateError, canonical_key

Mask: TypeAlias = NDArray[np.bool_]
Places: TypeAlias = NDArray[np.int64]
Points: TypeAlias = NDArray[np.complex128]

_OWN_CANONICAL_FORM = {str, int, bytes, type(None)}


class Rows(NamedTuple):
    # A hash of the key, and the time. numpy orders complex numbers by one part and then the other,
    # so a row's possible partners are neighbours. Hashes differ between processes: never store one.
    points: Points
    cells: NDArray[np.object_]  # a line of exact times, one of keys, and one for each field

    @property
    def size(self) -> int:
        return len(self.points)

    @property
    def floats(self) -> NDArray[np.float64]:
        return self.points.imag

    @property
    def times(self) -> NDArray[np.object_]:
        return self.cells[0, :]

    @property
    def keys(self) -> NDArray[np.object_]:
        return self.cells[1, :]

    @property
    def columns(self) -> NDArray[np.object_]:
        return self.cells[2:]

    def take(self, places: Places) -> "Rows":
        return Rows(self.points[places], self.cells.take(places, axis=1))

    def part(self, start: int, stop: int) -> "Rows":
        return Rows(self.points[start:stop], self.cells[:, start:stop])


class Keys(NamedTuple):
    canonical: list[Any]  # equal and hashable for rows that have the same key
    null: list[int]  # the rows whose key holds a null
    mistakes: dict[int, str]  # for each row whose key cannot be compared, why


def keys_in(columns: dict[str, list[Any]]) -> Keys:
    """`columns` has those of the key's fields."""
    parts, null, mistakes = [], [], {}
    for field, column in columns.items():
        kinds = set(map(type, column))
        if type(None) in kinds:
            null += [row for row, value in enumerate(column) if value is None]
        parts.append(column if kinds <= _OWN_CANONICAL_FORM else column[:])
        for row, value in enumerate(() if parts[-1] is column else column):
            try:
                parts[-1][row] = canonical_key(value)
            except StateError:
                parts[-1][row] = None
                mistakes[row] = (
                    f"field {field!r}: {value!r:.80} cannot be part of a join's key: "
                    "use text, bytes, a number or a list of those"
                )
    for row in null if mistakes else ():  # It is never compared.
        mistakes.pop(row, None)
    return Keys(parts[0] if len(parts) == 1 else list(zip(*parts)), null, mistakes)


def rows_of(times: NDArray[Any], keys: list[Any], columns: Sequence[list[Any]]) -> Rows:
    count = len(keys)
    rows = Rows(np.empty(count, np.complex128), np.empty((2 + len(columns), count), object))
    rows.points.real = np.fromiter(map(hash, keys), np.int64, count) & (EXACT_IN_A_FLOAT - 1)
    rows.points.imag = rows.cells[0] = times
    for at, column in enumerate([keys, *columns], 1):
        rows.cells[at] = np.fromiter(column, object, count)  # Lists in it stay whole.
    return rows


def enlarged(array: NDArray[Any], used: int, capacity: int) -> NDArray[Any]:
    """A longer array that starts with the same `used` items, along its last axis."""
    longer = np.empty((*array.shape[:-1], capacity), array.dtype)
    longer[..., :used] = array[..., :used]
    return longer
