"""Rows held as numpy columns, and groups of them. No I/O."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]  # of bools, int64, float64, or objects for all else


@dataclass(slots=True)
class Table:
    """Each row sums up some tuples of one key. Rows can be merged in any order."""

    place: list[Array]  # where in time: a pane's number, or a start and an end
    keys: list[Array]
    parts: list[Array]  # the columns of each aggregate in turn

    def __len__(self) -> int:
        return len(self.place[0])

    def __getitem__(self, rows: slice | Array) -> "Table":
        return Table(*([column[rows] for column in kind] for kind in self.kinds))

    def __setitem__(self, rows: slice | Array, given: "Table") -> None:
        for kind, others in zip(self.kinds, given.kinds):
            for at, other in enumerate(others):
                if kind[at].dtype != other.dtype:
                    kind[at] = kind[at].astype(object, copy=False)
                kind[at][rows] = other

    @property
    def kinds(self) -> tuple[list[Array], ...]:
        return self.place, self.keys, self.parts

    def at(self, *place: Array) -> "Table":
        return Table(list(place), self.keys, self.parts)

    def padded(self, length: int) -> "Table":
        """A copy, with room at its end."""
        more = length - len(self)
        return Table(
            *([np.append(it, np.zeros(more, it.dtype)) for it in kind] for kind in self.kinds)
        )

    def release(self, rows: slice | Array) -> None:
        """Let go of the objects in rows that are no longer used."""
        for column in (*self.keys, *self.parts):
            if column.dtype == object:
                column[rows] = None


def joined(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    kinds = zip(*(table.kinds for table in tables))
    return Table(*([_joined(columns) for columns in zip(*kind)] for kind in kinds))


def _joined(columns: Sequence[Array]) -> Array:
    # numpy would turn integers into floats.
    is_mixed = len({column.dtype for column in columns}) > 1
    return np.concatenate(columns, dtype=object if is_mixed else None)


def objects(values: Sequence[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def array_of(values: list[Any], kinds: set[type]) -> Array:
    """The quickest form that keeps each value as it is. `kinds` are their types."""
    if kinds == {int}:
        with suppress(OverflowError):
            return np.fromiter(values, np.int64, len(values))
    elif kinds == {float}:
        floats = np.fromiter(values, np.float64, len(values))
        if np.isfinite(floats).all():
            return floats
    return objects(values)


class Groups:
    """Runs of rows that belong together."""

    def __init__(self, is_first: Array) -> None:
        self._is_first = is_first
        self.starts = is_first.nonzero()[0]

    @classmethod
    def of_equal(cls, labels: Array) -> "Groups":
        is_first = np.ones(len(labels), bool)
        is_first[1:] = labels[1:] != labels[:-1]
        return cls(is_first)

    @cached_property
    def of_row(self) -> Array:
        numbers: Array = np.cumsum(self._is_first) - 1
        return numbers

    def shared(self) -> list[tuple[int, int, int]]:
        """The number, start and stop of each that has several rows."""
        stops = np.append(self.starts[1:], len(self._is_first))
        numbers = (stops - self.starts > 1).nonzero()[0]
        return list(zip(numbers.tolist(), self.starts[numbers].tolist(), stops[numbers].tolist()))

    def among(self, chosen: Array) -> "Groups":
        """Those of the rows in this mask. A group with none of them drops out."""
        return Groups.of_equal(self.of_row[chosen])
