"""Turns records' bytes into columns. No I/O, and no bytecode per record in a built-in scheme."""

import pkgutil
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, repeat
from pathlib import Path
from typing import Any, NamedTuple, cast

from msgspec import DecodeError, json

from anybolt.connectors.kafka.spec import RECORD_FIELDS
from anybolt_bridge.values import MAX_DEPTH, check_depth

Column = list[Any]
Record = tuple[str, int, int, bytes | None, bytes | None]  # as in RECORD_FIELDS
Function = Callable[[bytes | None, bytes | None], object]


class Unreadable(NamedTuple):
    record: Record
    reason: str


class _UnreadableError(Exception):
    pass


class Scheme:
    def __init__(self, name: str, fields: Sequence[str]) -> None:
        self._name = name
        self._fields = fields
        self._function = _load(name) if ":" in name else None

    def read(self, raw: Sequence[Column]) -> Iterator[Sequence[Sequence[Any]] | Unreadable]:
        """Columns, and the bad records between. `raw` has a column for each of RECORD_FIELDS."""
        if not self._function:
            try:
                yield self._columns(raw)
                return
            except _UnreadableError:
                pass
        results = filter(None, map(self._read_one, zip(*raw)))
        for kind, run in groupby(results, type):
            if kind is list:
                yield list(zip(*run))
            else:
                yield from run

    def _read_one(self, record: Record) -> list[Any] | Unreadable | None:
        try:
            if self._function:
                return self._call(self._function, record)
            return [column[0] for column in self._columns([[value] for value in record])]
        except _UnreadableError as error:
            return Unreadable(record, f"{place_of(record)}: {error}")

    def _call(self, function: Function, record: Record) -> list[Any] | None:
        try:
            given = function(record[3], record[4])
        except Exception as error:
            raise _UnreadableError(f"{self._name} raised {type(error).__name__}: {error}") from None
        if given is None:
            return None
        if not isinstance(given, Mapping):
            raise _UnreadableError(f"{self._name} returned a {type(given).__name__}, not a dict")
        values = {**dict(zip(RECORD_FIELDS, record)), **given}
        try:
            return [values[field] for field in self._fields]
        except KeyError as error:
            raise _UnreadableError(f"{self._name} returned no field {error}") from None

    def _columns(self, raw: Sequence[Column]) -> list[Column]:
        named = dict(zip(RECORD_FIELDS, raw))
        if self._name != "bytes" and "key" in self._fields:
            named["key"] = _text(named["key"], "key")
        if self._name == "json":
            named["value"] = _json(named["value"])
        elif self._name == "text" and "value" in self._fields:
            named["value"] = _text(named["value"], "value")
        return [
            named[field] if field in named else _pick(named["value"], field.removeprefix("value."))
            for field in self._fields
        ]


def place_of(record: Record) -> str:
    return f"topic {record[0]}, partition {record[1]}, offset {record[2]}"


def _unless_null(convert: Callable[[Any], Any], column: Column) -> Column:
    try:
        return list(map(convert, column))
    except TypeError:
        return [None if value is None else convert(value) for value in column]


def _text(column: Column, part: str) -> Column:
    try:
        return _unless_null(bytes.decode, column)
    except UnicodeDecodeError as error:
        byte = f"byte {error.start + 1} is 0x{error.object[error.start]:02x}"
        raise _UnreadableError(f"the {part} is not UTF-8 ({byte}); try `scheme: bytes`") from None


def _json(column: Column) -> Column:
    try:
        values = _unless_null(json.decode, column)
        for data, value in zip(column, values) if _any_long(column) else ():
            if data and data.count(b"[") + data.count(b"{") > MAX_DEPTH:
                check_depth([value])
    except (DecodeError, UnicodeDecodeError) as error:
        why = str(error).removeprefix("JSON is malformed: ")
        raise _UnreadableError(f"the value is not valid JSON: {why}") from None
    except (ValueError, RecursionError):
        raise _UnreadableError(f"the value nests more than {MAX_DEPTH} levels deep") from None
    return values


def _any_long(column: Column) -> bool:
    return max(map(len, filter(None, column)), default=0) > 2 * MAX_DEPTH


def _pick(values: Column, key: str) -> Column:
    objects = [{} if value is None else value for value in values] if None in values else values
    try:
        return list(map(dict.get, objects, repeat(key)))
    except TypeError:
        raise _UnreadableError(f"the value is no JSON object, so it has no key {key!r}") from None


def _load(name: str) -> Function:
    where, _, attribute = name.rpartition(":")
    is_file = where.endswith(".py")
    sys.path.append(str(Path(where).parent.resolve() if is_file else Path.cwd()))
    found = runpy.run_path(where).get(attribute) if is_file else pkgutil.resolve_name(name)
    if not callable(found):
        raise TypeError(f"{where} has no function {attribute}")
    return cast(Function, found)
