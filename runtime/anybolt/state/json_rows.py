"""Tuples as JSON, for dead letters and dumps."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from json.encoder import encode_basestring_ascii
from typing import Any

import msgspec

from anybolt.core.records import Envelope, InFlight
from anybolt_bridge.columns import Column, PackedRows, Rows, join_packed
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.tagged import from_tagged, to_tagged
from anybolt_bridge.values import check_depth

_ARRAY_OF_ONE = b"\x91"
_BATCH_ROWS, _BATCH_BYTES = 1000, 1 << 20
_PLAIN = frozenset({type(None), bool, int, float, str})

_encode = msgspec.msgpack.Encoder().encode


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


def as_json_text(rows: PackedRows) -> Iterator[str]:
    """`as_json` as `json.dumps` spells it, without the braces."""
    columns = [_values(column, rows.length) for column in rows.unpacked().columns]
    kinds = [set(map(type, column)) for column in columns]
    if not columns or any(bytes in it for it in kinds):
        return (json.dumps(row)[1:-1] for row in as_json(rows))
    spelt = [map(_speller(kind), column) for kind, column in zip(kinds, columns)]
    return map('"tuple": [{}]'.format, map(", ".join, zip(*spelt)))


def _speller(kinds: set[type]) -> Callable[[Any], str]:
    if kinds == {str}:
        return encode_basestring_ascii
    return repr if kinds <= {int, float} else json.dumps


def _values(column: Column, count: int) -> list[Any]:
    try:
        return [it if type(it) is str else to_tagged(it) for it in column.values()]
    except (BadValueError, RecursionError):
        if count == 1:
            return [column.take(slice(1)).packed()[1:]]
        return [_values(column.take(slice(row, row + 1)), 1)[0] for row in range(count)]


def from_json(values: Sequence[Any], packed: Sequence[int]) -> PackedRows:
    """One row. Raises BadValueError."""
    if not packed and _PLAIN.issuperset(map(type, values)):
        try:  # the same as below, in a tenth of the time
            return PackedRows(1, [_encode([value]) for value in values])
        except (OverflowError, UnicodeEncodeError):
            pass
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
    runs: list[tuple[Envelope, list[PackedRows]]] = []
    run: list[PackedRows] = []
    size, kind = 0, None
    for each in tuples:
        rows, own = each.rows, each.rows.size
        its_kind = each.envelope, list(map(type, rows.columns))
        if its_kind != kind or len(run) >= _BATCH_ROWS or size + own > _BATCH_BYTES:
            run, size, kind = [], 0, its_kind
            runs.append((each.envelope, run))
        run.append(rows)
        size += own
    return [InFlight(envelope, _joined_rows(run)) for envelope, run in runs]


def _joined_rows(run: list[PackedRows]) -> PackedRows:
    if not all(type(it) is bytes for it in run[0].columns):
        return PackedRows.of(Rows.join([it.unpacked() for it in run]))
    columns = zip(*[it.columns for it in run])
    return PackedRows(sum(it.length for it in run), [join_packed(same) for same in columns])
