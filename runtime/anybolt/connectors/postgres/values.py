"""A column of values as the text that PostgreSQL reads for a type. No I/O.

The server judges most text itself. What it would take and alter in silence is refused here. Each
converter takes values of one Python type, and raises ValueError if any of them will not do.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal, InvalidOperation
from functools import partial
from itertools import chain, repeat
from typing import Any, NamedTuple

from msgpack import Timestamp
from msgspec import json

from anybolt.connectors.postgres.times import dates, timestamps
from anybolt_bridge.values import check_json

Texts = list[str | None]
Convert = Callable[[list[Any]], list[Any]]

_HEADER = 4  # which the catalog adds to the length of a varchar, and to the scale of a numeric
_MOST_BYTES = {"name": 63, "char": 1}
_NEEDS_BACKSLASH = re.compile(r'["\\]')
_POINT_ZERO = re.compile(r"(?<=\d)\.0*\Z")
_LONG_INTEGER = re.compile(r"\n *([+-]?\d{8,}) *$", re.MULTILINE)  # A real holds any shorter one.
_COMPACT_DATE = re.compile(r"\n(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4})?$", re.MULTILINE)
_CLOCK = re.compile(r"\d\d?:\d\d(?::\d\d(?:\.(\d+))?)?(?: ?[AaPp][Mm])?( ?(?:Z|[+-][\d:]+))?")
_KINDS = {bool: "a boolean", int: "a number", float: "a number", str: "text", bytes: "bytes"}
_KINDS |= {list: "a list", dict: "a map"}
_encoder, _decoder = json.Encoder(), json.Decoder()


class Type(NamedTuple):
    name: str  # the catalog's, such as int4
    cast: str  # in SQL, with no length, since a cast to varchar(3) would cut text short
    shown: str
    modifier: int  # its length, scale or precision as the catalog has it, or -1
    element: "Type | None"  # of an array
    delimiter: str  # between its values in an array
    needs_cast: bool = False  # `cast` is another type than the column's, so COPY will not do


def money(shown: str, scale: int) -> Type:
    """It goes in as a numeric. Its own text follows the server's locale, where 1.5 may be 15."""
    return Type("numeric", "numeric", shown, scale + _HEADER, None, ",", needs_cast=True)


class Converter:
    def __init__(self, type_: Type) -> None:
        self._by_kind: dict[type, Convert] = {**_converters(type_), type(None): list}

    def __call__(self, values: list[Any]) -> Texts:
        kinds = set(map(type, values))
        if len(kinds) == 1:
            return self._convert(kinds.pop(), values)
        apart = defaultdict(list)
        for value in values:
            apart[type(value)].append(value)
        texts = {kind: iter(self._convert(kind, its)) for kind, its in apart.items()}
        return list(map(next, map(texts.__getitem__, map(type, values))))

    def sift(self, values: list[Any], first: int = 0) -> tuple[Texts, dict[int, ValueError]]:
        """The texts, and why for each row that has none. Rows are counted from `first`."""
        try:
            return self(values), {}
        except (ValueError, OverflowError) as error:
            if len(values) == 1:
                return [None], {first: ValueError(error)}
        middle = len(values) // 2
        left, right = self.sift(values[:middle], first), self.sift(values[middle:], first + middle)
        return left[0] + right[0], left[1] | right[1]

    def _convert(self, kind: type, values: list[Any]) -> Texts:
        if kind not in self._by_kind:
            raise ValueError(f"it is {_KINDS.get(kind, 'of a custom type')}")
        return self._by_kind[kind](values)


def _converters(type_: Type) -> Mapping[type, Convert]:
    name, modifier = type_.name, type_.modifier
    if type_.element and name.startswith("_"):
        return {list: partial(_arrays, Converter(type_.element), type_.element)}
    if name in ("int2", "int4", "int8"):
        return {int: _numbers, float: _whole, str: _integer_texts}
    if name in ("float4", "float8"):
        return {int: partial(_exact_as, name), float: _numbers, str: partial(_float_texts, name)}
    if name == "numeric":
        if modifier < 0:
            return {int: _numbers, float: _numbers, str: _blank_as_null}
        scale = (((modifier - _HEADER) & 0x7FF) ^ 0x400) - 0x400  # eleven bits, with a sign
        return dict.fromkeys((int, float, str), partial(_decimals, scale))
    if name == "bool":
        return {bool: _numbers, int: _numbers, str: _blank_as_null}
    if name == "bytea":
        return {bytes: _hex, str: _utf8}
    if name == "uuid":
        return {str: _blank_as_null, bytes: _hex_digits}
    if name in ("json", "jsonb"):
        return dict.fromkeys((bool, int, float, str, list, dict), _json)
    digits = 6 if modifier < 0 else modifier  # that a time keeps of a second
    if name in ("timestamptz", "timestamp", "date"):
        return _times(dates if name == "date" else partial(timestamps, digits=digits))
    if name in ("time", "timetz"):
        return {str: partial(_clocks, digits, name == "timetz")}
    any_text: dict[type, Convert] = {str: _text, list: _json, dict: _json}
    any_text |= dict.fromkeys((bool, int, float), _numbers)
    if name in _MOST_BYTES:
        limited = partial(_at_most, _MOST_BYTES[name], "bytes")
    elif name in ("varchar", "bpchar") and modifier >= 0:
        limited = partial(_at_most, modifier - _HEADER, "characters")
    else:
        return any_text
    return {kind: partial(limited, convert) for kind, convert in any_text.items()}


def _text(values: list[str]) -> list[str]:
    if "\0" in "".join(values):
        raise ValueError("it has the character NUL, which PostgreSQL cannot keep in text")
    return values


def _at_most(limit: int, unit: str, convert: Convert, values: list[Any]) -> list[str]:
    """The server would drop spaces past the limit."""
    texts = convert(values)
    if max(map(len, map(str.encode, texts) if unit == "bytes" else texts)) > limit:
        raise ValueError(f"it is longer than {limit} {unit}")
    return texts


def _blank_as_null(values: list[str]) -> list[Any]:
    """An empty cell of a CSV file can mean nothing else in a column that is not for text."""
    return _text(values) if all(values) else [it or None for it in _text(values)]


def _numbers(values: list[Any]) -> list[str]:
    text = _encoder.encode(values).decode()
    return list(map(repr, values)) if "null" in text else text[1:-1].split(",")  # NaN is null there


def _whole(values: list[float]) -> list[str]:
    if not all(map(float.is_integer, values)):
        raise ValueError("it is not a whole number")
    return _numbers(list(map(int, values)))


def _integer_texts(values: list[str]) -> Texts:
    if "." in "".join(values):
        values = list(map(_POINT_ZERO.sub, repeat(""), values))
    return _blank_as_null(values)


def _exact_as(name: str, values: list[int]) -> list[str]:
    layout = f"{len(values)}{'f' if name == 'float4' else 'd'}"
    if list(struct.unpack(layout, struct.pack(layout, *map(float, values)))) != values:
        raise ValueError("it would be rounded")
    return _numbers(values)


def _float_texts(name: str, values: list[str]) -> Texts:
    if integers := _LONG_INTEGER.findall("\n" + "\n".join(values)):
        _exact_as(name, list(map(int, integers)))
    return _blank_as_null(values)


def _decimals(scale: int, values: list[Any]) -> Texts:
    is_text = type(values[0]) is str
    texts: list[Any] = _blank_as_null(values) if is_text else _numbers(values)
    plain = rf"(?:-?\d+(?:\.\d{{0,{scale}}})?,)*"
    if scale >= 0 and re.fullmatch(plain, ",".join(filter(None, texts)) + ","):
        return texts
    if type(values[0]) is float:
        texts = _numbers([_without_noise(it, scale) for it in values])
    if not all(_fits(it, scale) for it in texts if it):
        raise ValueError(f"it would be rounded to {scale} decimal places. Round it first")
    return texts


def _without_noise(value: float, scale: int) -> float:
    """So 0.1 + 0.2 is 0.3."""
    rounded = round(value, scale)
    return rounded if abs(rounded - value) < min(abs(value) * 1e-12, 0.1 ** (scale + 3)) else value


def _fits(text: str, scale: int) -> bool:
    try:
        _, digits, exponent = Decimal(text).as_tuple()
    except InvalidOperation:
        raise ValueError("it is not a number") from None
    return isinstance(exponent, str) or exponent >= -scale or not any(digits[exponent + scale :])


def _hex_digits(values: list[bytes]) -> list[str]:
    return list(map(bytes.hex, values))


def _hex(values: list[bytes]) -> list[str]:
    return list(map("\\x".__add__, _hex_digits(values)))


def _utf8(values: list[str]) -> list[str]:
    return _hex(list(map(str.encode, values)))


def _json(values: list[Any]) -> list[str]:
    try:
        lines = _encoder.encode_lines(values)
        if _decoder.decode_lines(lines) == values:
            return lines.decode().split("\n")[:-1]
    except TypeError:
        pass
    check_json(values)  # It is slow, but says why.
    raise ValueError("JSON cannot carry it")


def _times(convert: Convert) -> dict[type, Convert]:
    def texts(values: list[str]) -> Texts:
        if _COMPACT_DATE.search("\n" + "\n".join(values)):
            raise ValueError("it could be a date or Unix seconds. Write a date as 2024-01-31")
        if all(values):
            return convert(values)
        found = iter(convert(given) if (given := list(filter(None, values))) else ())
        return [next(found) if it else None for it in values]

    def msgpack_times(values: list[Timestamp]) -> Texts:
        return convert([it.to_datetime().isoformat() for it in values])

    return {int: convert, float: convert, str: texts, Timestamp: msgpack_times}


def _clocks(digits: int, keeps_offset: bool, values: list[str]) -> Texts:
    """The server would take `now`, and drop a date or an offset."""
    for clock in map(_CLOCK.fullmatch, set(values) - {""}):
        if not clock or (clock[2] and not keeps_offset):
            raise ValueError("it is not a time of day, such as 13:45:00")
        if clock[1] and clock[1][digits:6].strip("0"):
            raise ValueError(f"it would be rounded to {digits} decimal places of a second")
    return _blank_as_null(values)


def _arrays(convert: Converter, element: Type, values: list[list[Any]]) -> list[str]:
    items = list(chain.from_iterable(values))
    texts: list[Any]
    if list in (kinds := set(map(type, items))) and element.name not in ("json", "jsonb"):
        if kinds != {list}:
            raise ValueError("it has lists beside other values")
        texts = _arrays(convert, element, items)
    else:
        texts = list(_elements(convert(items)))
    rest = iter(texts)
    return ["{" + element.delimiter.join(map(next, repeat(rest, len(it)))) + "}" for it in values]


def _elements(texts: Texts) -> Iterator[str]:
    for text in texts:
        yield "NULL" if text is None else '"' + _NEEDS_BACKSLASH.sub(r"\\\g<0>", text) + '"'
