"""Columns of values to lines and back. No I/O.

Each step is one call for a whole bundle. Only a bundle that holds something odd is taken apart
line by line, to find which lines are affected.
"""

import re
from collections.abc import Callable, Sequence
from itertools import repeat
from operator import itemgetter, methodcaller
from typing import Any

import msgspec

from anybolt.connectors.script.errors import UnusableScriptError
from anybolt.connectors.script.spec import Format
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.tagged import from_tagged, to_tagged
from anybolt_bridge.values import check_json

Columns = Sequence[Sequence[Any]]

_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\0": "\\0"}
_ESCAPE_TABLE = str.maketrans(_ESCAPES)
_UNESCAPES = {escape: character for character, escape in _ESCAPES.items()}
_ESCAPE = re.compile("|".join(map(re.escape, _UNESCAPES)))
_PLAIN_JSON = frozenset({str, int, bool, type(None)})
_ENCODER = msgspec.json.Encoder()
_DECODER = msgspec.json.Decoder()


def quote(line: bytes) -> str:
    """Enough of a line to recognise it in a message."""
    return repr(line[:120].decode(errors="replace")) + ("..." if len(line) > 120 else "")


def as_text(value: Any) -> str:
    """Text as it is, and any other value as JSON."""
    if isinstance(value, str):
        return value
    check_json([value])
    return _ENCODER.encode(value).decode()


def write_lines(
    columns: Columns, fields: Sequence[str], line_format: Format, encoding: str
) -> bytes:
    """One line for each row. Raises BadValueError if some row cannot be written as one."""
    try:
        if line_format == "json":
            text = _write_json(columns, fields)
        elif line_format == "tsv":
            text = "\n".join(map("\t".join, zip(*map(_escaped, columns)))) + "\n"
        else:
            text = _write_text(columns[0])
        return text.encode(encoding)
    except (TypeError, ValueError, OverflowError) as error:
        what = ", ".join(fields)
        raise BadValueError(f"cannot send {what} to the script as {line_format}: {error}") from None


def _texts(column: Sequence[Any]) -> Sequence[str]:
    types = set(map(type, column))
    return column if types == {str} else list(map(str if types == {int} else as_text, column))


def _write_text(column: Sequence[Any]) -> str:
    text = "\n".join(_texts(column)) + "\n"
    # One NUL makes grep take all its input for binary, print no more of it, and succeed.
    if "\0" in text or text.count("\n") != len(column):
        raise ValueError("the value holds a line break or a NUL; `stdin: tsv` or `json` escapes it")
    return text


def _escaped(column: Sequence[Any]) -> Sequence[str]:
    texts = _texts(column)
    if any(map("".join(texts).__contains__, _ESCAPES)):
        return list(map(methodcaller("translate", _ESCAPE_TABLE), texts))
    return texts


def _write_json(columns: Columns, fields: Sequence[str]) -> str:
    tagged = [
        column if _PLAIN_JSON.issuperset(map(type, column)) else list(map(to_tagged, column))
        for column in columns
    ]
    rows = map(dict, map(zip, repeat(fields), zip(*tagged)))
    return _ENCODER.encode_lines(rows).decode()


class LineReader:
    """Turns a script's output into columns."""

    def __init__(
        self, fields: Sequence[str], line_format: Format, encoding: str, escaped: bool = False
    ) -> None:
        self.fields = fields
        self.format = line_format
        self._encoding = encoding
        self._escaped = escaped
        parsers: dict[Format, Callable[[str], Columns]] = {
            "text": lambda text: [text.split("\n")],
            "tsv": self._parse_tsv,
            "json": self._parse_json,
        }
        self._parse = parsers[line_format]

    def read(self, output: bytes) -> tuple[Columns, dict[int, str]]:
        """The columns of the lines that can be read, and by line index why the others cannot."""
        if not output or not self.fields:
            return [[] for _ in self.fields], {}
        try:
            return self._parse(output.decode(self._encoding).removesuffix("\n")), {}
        except (ValueError, RecursionError):
            return self._read_one_by_one(split_lines(output))

    def _read_one_by_one(self, lines: list[bytes]) -> tuple[Columns, dict[int, str]]:
        columns: list[list[Any]] = [[] for _ in self.fields]
        unreadable = {}
        for index, line in enumerate(lines):
            try:
                row = self._parse(line.decode(self._encoding))
            except UnicodeDecodeError:
                why = f"is not {self._encoding}: if it is meant to be so, set `encoding`"
            except msgspec.DecodeError as error:
                why = f"is not one whole JSON value ({error}); jq needs -c"
            except (ValueError, RecursionError) as error:
                why = f"does not fit the fields {', '.join(self.fields)}: {error}"
            else:
                for column, values in zip(columns, row):
                    column.extend(values)
                continue
            unreadable[index] = f"the script printed {quote(line)}, which {why}"
        return columns, unreadable

    def _parse_tsv(self, text: str) -> Columns:
        width = len(self.fields)
        wrong = set(map(str.count, text.split("\n"), repeat("\t"))) - {width - 1}
        if wrong:
            raise ValueError(f"it has {wrong.pop() + 1} tab-separated values, not {width}")
        cells = text.replace("\n", "\t").split("\t")
        if self._escaped and "\\" in text:
            cells = list(map(_ESCAPE.sub, repeat(lambda match: _UNESCAPES[match[0]]), cells))
        return [cells[start::width] for start in range(width)]

    def _parse_json(self, text: str) -> Columns:
        rows = list(map(_DECODER.decode, text.split("\n")))
        if set(map(type, rows)) != {dict}:
            rows = list(map(self._as_object, rows))
        try:
            columns: Columns = [list(map(itemgetter(name), rows)) for name in self.fields]
        except KeyError as missing:
            raise ValueError(f"it has no key {missing}") from None
        return list(map(from_tagged, columns)) if '"$' in text else columns

    def _as_object(self, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        values = [value] if len(self.fields) == 1 else value
        if not isinstance(values, list) or len(values) != len(self.fields):
            raise ValueError(f"it is neither an object nor an array of {len(self.fields)}")
        return dict(zip(self.fields, values))


def split_lines(data: bytes) -> list[bytes]:
    """Only a line feed ends a line, and the last line needs none."""
    return data.removesuffix(b"\n").split(b"\n") if data else []


def as_clean_file(data: bytes, line_format: Format, at_start: bool = True) -> bytes:
    """Output that may be a file's content, as `cat` gives it, without a BOM or CRLF."""
    data = data.removeprefix(b"\xef\xbb\xbf") if at_start else data
    data = data.replace(b"\r\n", b"\n")
    return data if line_format == "text" else re.sub(rb"(?m)^\n", b"", data)


class WholeLines:
    """Holds back the unfinished line at the end of a stream of output."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._open_line = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        lines, newline, rest = chunk.rpartition(b"\n")
        whole = self.finish() + lines + newline if newline else b""
        self._open_line += rest
        if len(self._open_line) > self._limit:
            raise UnusableScriptError(f"the script printed a line of over {self._limit} bytes")
        return whole

    def finish(self) -> bytes:
        line = bytes(self._open_line)
        self._open_line.clear()
        return line
