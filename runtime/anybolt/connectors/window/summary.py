"""From tuples to a table, and from a table to results. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from anybolt.connectors.window.aggregates import Aggregate, Best, aggregate
from anybolt.connectors.window.table import Array, Groups, Table, array_of, objects
from anybolt.connectors.window.values import Mistakes, checked_keys, key_of_each

Columns = list[list[Any]]


class Summary:
    """What `by` and `compute` ask for, whatever the kind of window."""

    def __init__(self, by: Sequence[str], computed: Sequence[tuple[str, str | None]]) -> None:
        self._by = by
        self._fields = [field for _, field in computed]
        self._aggregates = [aggregate(name, field) for name, field in computed]

    def read(self, columns: Mapping[str, list[Any]], times: Array, mistakes: Mistakes) -> Table:
        """A row for each tuple, with no place yet. Leave out those in `mistakes` afterwards."""
        keys = [array_of(*checked_keys(columns[field], field, mistakes)) for field in self._by]
        parts = []
        for each, field in zip(self._aggregates, self._fields):
            parts += each.read([] if field is None else columns[field], times, mistakes)
        return Table([], keys, parts)

    def merge(self, rows: Table, groups: Groups, consume: bool = False) -> Table:
        """A row for each group, in the place of its first. With `consume`, `rows` is spoilt."""
        if len(groups.starts) == len(rows):
            return rows
        parts = []
        for each, columns in self._with_columns(rows):
            parts += each.merge(columns, groups, consume)
        keys = [key_of_each(column, groups) for column in rows.keys]
        return Table([column[groups.starts] for column in rows.place], keys, parts)

    def results(self, rows: Table, starts: list[Any], ends: list[Any]) -> Columns:
        computed = [each.results(columns) for each, columns in self._with_columns(rows)]
        return [*(column.tolist() for column in rows.keys), starts, ends, *computed]

    def _with_columns(self, rows: Table) -> Iterator[tuple[Aggregate, list[Array]]]:
        at = 0
        for each in self._aggregates:
            yield each, rows.parts[at : at + each.width]
            at += each.width


class Keeping(Summary):
    """For `keep`. Each kept tuple is a result: its key, start and end, and then its `fields`."""

    def __init__(self, by: Sequence[str], ranking: tuple[str, str], fields: Sequence[str]) -> None:
        super().__init__(by, [ranking])
        name, field = ranking
        self._aggregates = [Best(field, np.minimum if name == "min" else np.maximum)]
        self._carried = fields

    def read(self, columns: Mapping[str, list[Any]], times: Array, mistakes: Mistakes) -> Table:
        rows = super().read(columns, times, mistakes)
        tuples = map(list, zip(*(columns[field] for field in self._carried)))
        rows.parts.append(np.fromiter(tuples, object, len(times)))
        return rows

    def results(self, rows: Table, starts: list[Any], ends: list[Any]) -> Columns:
        *heads, kept = super().results(rows, starts, ends)
        width, values = len(self._carried), list(chain.from_iterable(kept))
        counts = np.fromiter(map(len, kept), np.int64, len(kept)) // width
        heads = [objects(column).repeat(counts).tolist() for column in heads]
        return [*heads, *(values[at::width] for at in range(width))]
