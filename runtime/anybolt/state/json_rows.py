"""Tuples as JSON, for dead letters and dumps."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from anybolt.core.records import InFlight
from anybolt_bridge.columns import Column, PackedRows, Rows
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.tagged import from_tagged, to_tagged
from anybolt_bridge.values import check_depth

_ARRAY_OF_ONE = b"\x91"
_BATCH_ROWS, _BATCH_BYTES = 1000, 1 << 20


def as_json(rows: PackedRows) -> Iterator[dict[str, Any]]:
    """Each row's `tuple`. Values that Python cannot read stay msgpack, and `packed` says which."""
    if not rows.length:
        return
    columns = [_values(column, rows.length) for column in rows.unpacked().columns]
    for row in range(rows.length):
        values = [column[row] for column in columns]
        packed = [at for at, value in enumerate(values) if type(value) is bytes]
        for at in packed:
            values[at] = to_tagged(values[at])
        yield {"tuple": values, "packed": packed} if packed else {"tuple": values}


def _values(column: Column, count: int) -> list[Any]:
    try:
        return [to_tagged(value) for value in column.values()]
    except (BadValueError, RecursionError):
        if count == 1:
            return [column.take(slice(1)).packed()[1:]]
        return [_values(column.take(slice(row, row + 1)), 1)[0] for row in range(count)]


def from_json(values: Sequence[Any], packed: Sequence[int]) -> PackedRows:
    """One row. Raises BadValueError."""
    try:
        values = [from_tagged(value) for value in values]
    except RecursionError:
        raise BadValueError("it nests too deep") from None
    check_depth(values)
    columns = [Column(values=[value]) for value in values]
    for at in packed:
        if not (0 <= at < len(values) and type(values[at]) is bytes):
            raise BadValueError("`packed` names a value that is not bytes")
        columns[at] = Column(_ARRAY_OF_ONE + values[at])
        columns[at].checked_length()
    return PackedRows.of(Rows(1, columns, 0))


def joined(tuples: Iterable[InFlight]) -> list[InFlight]:
    """The same tuples in the same order, with neighbours that go the same way in one batch."""
    runs: list[list[InFlight]] = []
    size = 0
    for each in tuples:
        run, size = runs[-1] if runs else [], size + each.rows.size
        if 0 < len(run) < _BATCH_ROWS and size <= _BATCH_BYTES and _kind(run[0]) == _kind(each):
            run.append(each)
        else:
            runs.append([each])
            size = each.rows.size
    return [
        InFlight(run[0].envelope, PackedRows.of(Rows.join([it.rows.unpacked() for it in run])))
        for run in runs
    ]


def _kind(tuples: InFlight) -> object:
    return tuples.envelope, list(map(type, tuples.rows.columns))
