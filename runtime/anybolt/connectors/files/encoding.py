"""Turns columns into lines. No I/O, and no bytecode per tuple for values that JSON has."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain, compress, repeat
from math import isfinite
from typing import Any

from msgspec import defstruct, json

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.tagged import to_tagged

Column = Sequence[Any]
Encode = Callable[[Sequence[str], Sequence[Column], int], bytes]

_JSON_TYPES = frozenset({type(None), bool, int, float, str, list, dict})
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f]')
_encoder = json.Encoder()


def encode_jsonl(fields: Sequence[str], columns: Sequence[Column], count: int) -> bytes:
    """One object per row. Raises ValueError if any row cannot be written."""
    if not fields:
        return b"{}\n" * count
    columns = list(map(_as_json, columns))
    rows: Iterable[Any]
    if row_type := _row_type(tuple(fields)):
        rows = map(row_type, *columns)
    else:
        rows = map(dict, map(zip, repeat(fields), zip(*columns)))
    return _encoder.encode_lines(rows)


def encode_text(fields: Sequence[str], columns: Sequence[Column], count: int) -> bytes:
    """One line per row, with tabs between fields. Raises ValueError if any row would split."""
    if not fields:
        return b"\n" * count
    columns = list(map(as_text, columns))
    separators = {"\n": "line feed", "\t": "tab"} if len(fields) > 1 else {"\n": "line feed"}
    for field, column in zip(fields, columns):
        text = "".join(column)
        for separator, name in separators.items():
            if separator in text:
                raise BadValueError(
                    f"the field {field!r} holds a {name}, which would split it in `format: text`;"
                    " `format: jsonl` can write it"
                )
    lines = columns[0] if len(columns) == 1 else map("\t".join, zip(*columns))
    return ("\n".join(lines) + "\n").encode()


ENCODERS: dict[str, Encode] = {"jsonl": encode_jsonl, "text": encode_text}


@cache
def _row_type(fields: tuple[str, ...]) -> type | None:
    """Structs are quicker to build than dicts, but cannot have every name as a key."""
    if _NEEDS_ESCAPE.search("".join(fields)):
        return None
    names = {f"f{index}": field for index, field in enumerate(fields)}
    return defstruct("Row", list(names), rename=names, gc=False)


def _as_json(column: Column) -> Column:
    return column if _is_plain(column) else list(map(to_tagged, column))


def as_text(column: Column) -> Column:
    """Text as it is, and anything else as JSON."""
    types = set(map(type, column))
    if types == {str}:
        return column
    encoded = _encoder.encode_lines(_as_json(column)).decode().split("\n")[:-1]
    if str not in types:
        return encoded
    return [value if type(value) is str else text for value, text in zip(column, encoded)]


def _is_plain(values: Column) -> bool:
    """Whether tagging would change nothing. It looks at one level of nesting at a time."""
    while values:
        types = set(map(type, values))
        if not types <= _JSON_TYPES:
            return False
        floats, lists, maps = (
            list(compress(values, map(isinstance, values, repeat(kind)))) if kind in types else []
            for kind in (float, list, dict)
        )
        keys = set(chain.from_iterable(maps))
        if not all(map(isfinite, floats)) or not set(map(type, keys)) <= {str}:
            return False
        if any(map(str.startswith, keys, repeat("$"))):
            return False
        values = list(chain.from_iterable(chain(lists, map(dict.values, maps))))
    return True
