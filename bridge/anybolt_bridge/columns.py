"""Tuples in columns, decoded only when their values are needed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import msgpack
import msgspec
import numpy as np
from numpy.typing import NDArray

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.framing import array_header
from anybolt_bridge.layouts import SameSize, ShortTexts
from anybolt_bridge.layouts import Selection as Selection  # re-exported
from anybolt_bridge.values import (
    MAX_DEPTH,
    check_depth,
    decode_extension,
    encode_extension,
    pack,
    unpack,
)

EVERY_ROW = slice(None)

_encode = msgspec.msgpack.Encoder().encode
_skim = msgspec.msgpack.Decoder(msgspec.Raw).decode
_split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
_as_texts = msgspec.msgpack.Decoder(list[str]).decode
_as_integers = msgspec.msgpack.Decoder(list[int]).decode
_as_either = msgspec.msgpack.Decoder(list[str | int]).decode
_LENGTH_BYTES = {0xDC: 2, 0xDD: 4}  # array 16, array 32
# Nested arrays. A value that passes inside them can be read again from further down the stack.
_HEADROOM = b"\x91" * 64
_WORTH_A_LAYOUT = 1000  # values; for fewer, numpy's calls cost more than an object for each
_WORTH_A_TRY = 100  # values; for fewer, a wrong guess at their type costs too much

Picker = Callable[[list[Any]], Sequence[Any]]


class Column:
    """One field's values: a packed msgpack array, or a list as a classic client sent it.

    Packed values are moved about as bytes, or as texts and integers, so they cannot change.
    """

    __slots__ = ("_items", "_layout", "_packed", "listed")

    def __init__(self, packed: bytes | None = None, values: list[Any] | None = None) -> None:
        self._packed = packed
        self.listed = values  # None if the column is packed
        self._items: list[Any] | None = None  # packed values, in a form that encodes back the same
        self._layout: SameSize | ShortTexts | None = None

    def packed(self) -> bytes:
        return pack(self.listed) if self._packed is None else self._packed

    def values(self) -> list[Any]:
        values: list[Any] = unpack(self.packed()) if self.listed is None else self.listed
        return values

    def keys(self) -> list[Any]:
        """`values`, sooner for a few texts or integers. Raises BadValueError if one is too deep."""
        if self._packed is not None:
            try:
                self._items = _as_either(self._packed)
                return self._items
            except (ValueError, msgspec.DecodeError):
                pass
        check_depth(values := self.values())
        return values

    def short_texts(self) -> ShortTexts | None:
        """Where the values lie, if they are many, packed, and all short valid text."""
        if isinstance(self._layout, ShortTexts):
            return self._layout
        if self._packed is None:
            return None
        count, body = _opened(self._packed)
        found = ShortTexts.find(body, count) if count >= _WORTH_A_LAYOUT else None
        self._layout = self._layout or found
        return found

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
            self._items = items = _as_integers(self.packed())
            return np.fromiter(items, np.int64, len(items))
        except (OverflowError, ValueError, msgspec.DecodeError):
            return None

    def checked_length(self) -> int:
        """Raise BadValueError unless this is one whole array."""
        packed = self.packed()
        try:
            _skim(packed if len(packed) < MAX_DEPTH else _HEADROOM + packed)
        except (msgspec.DecodeError, RecursionError) as error:
            why = str(error).partition(" (byte ")[0]  # that would count the headroom
            raise BadValueError(f"it is not readable msgpack: {why}") from error
        return _header(packed)[0]

    def take(self, rows: Selection, picker: Callable[[], Picker] | None = None) -> "Column":
        """`picker` gives `_picker(rows)`, which the columns of a batch can share."""
        if self.listed is None and self._layout is None and self._items is None:
            self._split()
        if self._layout:
            count = _count(rows, self._layout.count)
            return Column(b"".join((array_header(count), self._layout.take(rows))))
        pick = picker() if picker else _picker(rows)
        if self.listed is not None:
            return Column(values=list(pick(self.listed)))
        return Column(_encode(pick(self._items or [])))

    def _split(self) -> None:
        packed = self.packed()
        count, body = _opened(packed)
        if count >= _WORTH_A_LAYOUT:
            self._layout = SameSize.find(body, count) or ShortTexts.find(body, count)
        if not self._layout:
            try:  # an integer is half the work of a slice of bytes
                self._items = _as_integers(packed) if count >= _WORTH_A_TRY else _split(packed)
            except msgspec.ValidationError:
                self._items = _split(packed)

    @staticmethod
    def join(columns: Sequence["Column"]) -> "Column":
        """They must be all packed or all lists."""
        if columns[0].listed is not None:
            return Column(values=[value for column in columns for value in column.values()])
        return Column(join_packed([column.packed() for column in columns]))


def join_packed(arrays: Sequence[bytes]) -> bytes:
    count, bodies = 0, []
    for packed in arrays:
        length, start = _header(packed)
        count += length
        bodies.append(packed[start:])
    return b"".join((array_header(count), *bodies))


def _header(packed: bytes) -> tuple[int, int]:
    """An array's length, and where its values start."""
    first = packed[0] if packed else 0
    if first >> 4 == 0x9:
        return first & 0xF, 1
    if size := _LENGTH_BYTES.get(first):
        return int.from_bytes(packed[1 : 1 + size]), 1 + size
    raise BadValueError("it is not a msgpack array")


def _opened(packed: bytes) -> tuple[int, memoryview]:
    whole = memoryview(packed)
    count, start = _header(packed)
    if len(whole) - start < count:
        raise BadValueError("it is cut short")
    return count, whole[start:]


def _count(rows: Selection, among: int) -> int:
    return len(range(among)[rows]) if isinstance(rows, slice) else len(rows)


def _picker(rows: Selection) -> Picker:
    if isinstance(rows, slice):
        return itemgetter(rows)
    numbers = rows.tolist()
    return itemgetter(*numbers) if len(numbers) > 1 else lambda items: [items[at] for at in numbers]


@dataclass(slots=True)
class Rows:
    count: int
    columns: list[Column]
    row_bytes: float  # the mean size of a row on the wire

    @property
    def size(self) -> float:
        return self.count * self.row_bytes

    def take(self, rows: Selection) -> "Rows":
        if rows is EVERY_ROW:
            return self
        if (count := _count(rows, self.count)) == self.count and isinstance(rows, slice):
            return self
        pick: Picker | None = None

        def picker() -> Picker:
            nonlocal pick
            return (pick := pick or _picker(rows))

        return Rows(count, [column.take(rows, picker) for column in self.columns], self.row_bytes)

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
        size = 0
        for column in self.columns:
            size += len(column if isinstance(column, bytes) else column[0])
        return size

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
