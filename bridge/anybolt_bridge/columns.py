"""Tuples in columns, decoded only when their values are needed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgpack
import msgspec
import numpy as np
from numpy.typing import NDArray

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.values import decode_extension, encode_extension, pack, unpack

Selection = slice | NDArray[np.intp]
EVERY_ROW = slice(None)

_encode = msgspec.msgpack.Encoder().encode
_skim = msgspec.msgpack.Decoder(msgspec.Raw).decode
_split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
_as_texts = msgspec.msgpack.Decoder(list[str]).decode
_as_integers = msgspec.msgpack.Decoder(list[int]).decode
_LENGTH_BYTES = {0xDC: 2, 0xDD: 4}  # array 16, array 32


class Column:
    """One field's values: a packed msgpack array, or a list as a classic client sent it.

    Packed values are moved about as bytes and never re-encoded, so they cannot change on the way.
    """

    __slots__ = ("_items", "_object_array", "_packed", "listed")

    def __init__(self, packed: bytes | None = None, values: list[Any] | None = None) -> None:
        self._packed = packed
        self.listed = values  # None if the column is packed
        self._items: list[Any] | None = None  # packed values, one by one
        self._object_array: NDArray[np.object_] | None = None

    def packed(self) -> bytes:
        return pack(self.listed) if self._packed is None else self._packed

    def values(self) -> list[Any]:
        values: list[Any] = unpack(self.packed()) if self.listed is None else self.listed
        return values

    def texts(self) -> Sequence[str | bytes] | None:
        """The values if all are valid text, some perhaps as UTF-8."""
        try:
            if self.listed is not None:
                return list(map(str.encode, self.listed))
            self._items = _as_texts(self.packed())
        except (TypeError, ValueError, msgspec.DecodeError):
            return None
        return self._items

    def integers(self) -> NDArray[np.int64] | None:
        """The values if all are 64-bit integers."""
        try:
            return np.array(_as_integers(self.packed()), np.int64)
        except (OverflowError, ValueError, msgspec.DecodeError):
            return None

    def checked_length(self) -> int:
        """Raise BadValueError unless this is one whole array."""
        packed = self.packed()
        try:
            _skim(packed)
        except (msgspec.DecodeError, RecursionError) as error:
            raise BadValueError(f"it is not readable msgpack: {error}") from error
        if packed[0] >> 4 == 0x9:
            return packed[0] & 0xF
        if packed[0] in _LENGTH_BYTES:
            return int.from_bytes(packed[1 : 1 + _LENGTH_BYTES[packed[0]]])
        raise BadValueError("it is not a msgpack array")

    def take(self, rows: Selection) -> "Column":
        items = self.listed if self.listed is not None else self.split()
        if isinstance(rows, slice):
            taken = items[rows]
        else:
            if self._object_array is None:
                self._object_array = np.fromiter(items, object, len(items))
            taken = self._object_array[rows].tolist()
        return Column(_encode(taken)) if self.listed is None else Column(values=taken)

    @staticmethod
    def join(columns: Sequence["Column"]) -> "Column":
        """They must be all packed or all lists."""
        if columns[0].listed is None:
            return Column(_encode([item for column in columns for item in column.split()]))
        return Column(values=[value for column in columns for value in column.values()])

    def split(self) -> list[Any]:
        """The values of a packed column, each in a form that encodes back unchanged."""
        if self._items is None:
            self._items = _split(self.packed())
        return self._items


@dataclass(slots=True)
class Rows:
    count: int
    columns: list[Column]
    row_bytes: float  # the mean size of a row on the wire

    @property
    def size(self) -> float:
        return self.count * self.row_bytes

    def take(self, rows: Selection) -> "Rows":
        count = len(range(self.count)[rows]) if isinstance(rows, slice) else len(rows)
        if count == self.count and isinstance(rows, slice):
            return self
        return Rows(count, [column.take(rows) for column in self.columns], self.row_bytes)

    def tuples(self) -> Iterator[tuple[Any, ...]]:
        if not self.columns:
            return iter([()] * self.count)
        return zip(*[column.values() for column in self.columns])

    def refusals(self, fields: Sequence[str], check: Callable[[Column], object]) -> dict[int, str]:
        """Find the rows with a value on which `check` raises, and say why for each."""
        refused: dict[int, str] = {}

        def search(field: str, column: Column, start: int, count: int) -> None:
            try:
                check(column)
            except BadValueError as error:
                if count == 1:
                    refused.setdefault(start, f"field {field!r}: {error}")
                    return
                half = count // 2
                search(field, column.take(slice(half)), start, half)
                search(field, column.take(slice(half, None)), start + half, count - half)

        for field, column in zip(fields, self.columns):
            search(field, column, 0, self.count)
        return refused

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        count = sum(part.count for part in parts)
        columns = [Column.join(same) for same in zip(*[part.columns for part in parts])]
        return Rows(count, columns, sum(part.size for part in parts) / count)


class PackedRows(NamedTuple):
    """Rows as they cross a link or rest on disk. A column that is not strict msgpack is wrapped."""

    length: int
    columns: list[bytes | tuple[bytes]]

    @staticmethod
    def of(rows: Rows) -> "PackedRows":
        return PackedRows(rows.count, list(map(_pack_column, rows.columns)))

    @property
    def size(self) -> int:
        return sum(len(it if isinstance(it, bytes) else it[0]) for it in self.columns)

    def unpacked(self) -> Rows:
        return Rows(self.length, list(map(_unpack_column, self.columns)), self.size / self.length)


def _pack_column(column: Column) -> bytes | tuple[bytes]:
    try:
        return column.packed()
    except BadValueError:  # a lone surrogate, which another JSON client can still take
        values = column.values()
        return (msgpack.packb(values, default=encode_extension, unicode_errors="surrogatepass"),)


def _unpack_column(packed: bytes | tuple[bytes]) -> Column:
    if isinstance(packed, bytes):
        return Column(packed)
    lax = {"strict_map_key": False, "unicode_errors": "surrogatepass"}
    return Column(values=msgpack.unpackb(packed[0], ext_hook=decode_extension, **lax))
