"""From tuples to a table, and from a table to results. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from anybolt.connectors.window.aggregates import Aggregate, aggregate
from anybolt.connectors.window.table import Array, Groups, Table, array_of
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
