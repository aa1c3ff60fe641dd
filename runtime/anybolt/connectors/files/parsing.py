"""Turns blocks of lines into columns. No I/O, and no bytecode per line unless a line is odd."""

import os
from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any, NamedTuple

from msgspec import UNSET, json
from msgspec import field as struct_field

from anybolt.connectors.files.json_lines import JsonLines
from anybolt.connectors.files.lines import WINDOW, Block, too_long
from anybolt.connectors.files.options import FILE, LINE, OFFSET, STDIO, LetterHead, ReadOptions
from anybolt.connectors.json_fields import explain_json
from anybolt_bridge.tagged import from_tagged
from anybolt_bridge.values import check_depth

Columns = list[list[Any]]

_SAMPLE_LINES = 100


class Accepted(NamedTuple):
    columns: Columns
    lines: int
    origin: str | None = None


class Rejected(NamedTuple):
    values: Sequence[Any]
    row: int  # the line's index in its block
    reason: str


@dataclass
class Parsed:
    """Each line of a block is a row, rejected or skipped. `rows` has the indexes of the first."""

    columns: Columns
    rows: Sequence[int]
    rejected: list[Rejected] = field(default_factory=list)


class _TooLongError(ValueError):
    pass


class _DeadLetter(LetterHead, kw_only=True):
    values: list[Any] = struct_field(name="tuple")
    reason: str = ""
    packed: tuple[int, ...] = ()  # the values that could not be read, and are given as bytes


class Parser:
    def __init__(self, options: ReadOptions, fields: Sequence[str], max_line: int) -> None:
        self._options = options
        self._fields = fields
        self._max_line = max_line
        self.records = 0
        self.bolts_passed_over: set[str] = set()  # whose dead letters `spout` alone left out
        self.unseen_keys = set(options.picked_keys(fields))
        self.skipped = 0  # lines that have nothing at `under`
        self.keys_instead: list[str] = []  # what the first of those have
        if options.format == "jsonl":
            self._json = JsonLines(fields, options.keys_above, options.into)

    def parse(self, block: Block, file: str) -> Parsed:
        if block.problem:
            return Parsed([], [], [rejection(block, 0, file, block.data, block.problem)])
        with suppress(ValueError, RecursionError):
            if parsed := self._parse_all(block, self._plain(block, block.data), file):
                return parsed
        return self._parse_each(block, file)

    def _plain(self, block: Block, lines: bytes) -> bytes:
        data = block.charset.plain(lines)
        if self._options.format == "lines" and b"\xef" in data:
            data = data.replace(BOM_UTF8, b"")  # `cat` of a file with no final line feed
        if len(data) > max(len(lines), self._max_line):  # it is longer as UTF-8
            raise _TooLongError(too_long(self._max_line))
        return data

    def _parse_all(self, block: Block, data: bytes, file: str) -> Parsed | None:
        if not data:
            return Parsed([], [])
        if block.start.offset == 0 and b"\n" not in data and b"\r" in data[:-1]:
            reason = "it has carriage returns but no line feed; convert with tr '\\r' '\\n'"
            return Parsed([], [], [rejection(block, 0, file, block.data, reason)])
        if self._options.format == "dead_letters":
            return None
        offsets = block.offsets if OFFSET in self._fields else ()
        if self._options.format == "lines":
            lines = block.rows_in(data.decode())
            return Parsed(self._text_columns(lines, file, offsets), range(block.count))
        if not data.isascii():
            data.decode()  # Keys that are not picked must be UTF-8 too.
        if block.first_lines:
            rows = list(map(str.encode, block.rows_in(data.decode())))
        else:
            rows = BytesIO(data).readlines()  # several times quicker than `split`
        return self._parse_json(rows, file, offsets) if len(rows) == block.count else None

    def _parse_each(self, block: Block, file: str) -> Parsed:
        rows: list[int] = []
        parsed = Parsed([[] for _ in self._fields], rows)
        for index, offset in enumerate(block.offsets):
            line = block.bytes_of(index, index + 1)
            try:
                text = self._plain(block, line).removesuffix(b"\n").decode()
                values = self._row(text, file, offset)
            except (ValueError, RecursionError) as error:
                shown = line[:WINDOW] if isinstance(error, _TooLongError) else line
                values = rejection(block, index, file, shown, explain(error, block.charset.codec))
            if isinstance(values, list):
                rows.append(index)
                for column, item in zip(parsed.columns, values):
                    column.append(item)
            elif values is not None:
                parsed.rejected.append(Rejected(values.values, index, values.reason))
        return parsed

    def _row(self, line: str, file: str, offset: int) -> list[Any] | Rejected | None:
        if self._options.format != "lines" and not line.strip():
            return None
        if self._options.format == "dead_letters":
            return self._replay(line, file, offset)
        if self._options.format == "lines":
            return [column[0] for column in self._text_columns([line], file, [offset])]
        parsed = self._parse_json([line.encode()], file, [offset])
        return [column[0] for column in parsed.columns] if parsed.rows else None

    def _text_columns(self, lines: list[str], file: str, offsets: Sequence[int]) -> Columns:
        return [
            lines if name == LINE else [file] * len(lines) if name == FILE else list(offsets)
            for name in self._fields
        ]

    def _parse_json(self, lines: list[bytes], file: str, offsets: Sequence[int]) -> Parsed:
        columns, rows = self._json.pick(lines)
        self.records += len(rows)
        if not self.records and not self.keys_instead:
            with suppress(ValueError, RecursionError):  # Skipped values were not built before.
                self.keys_instead = self._json.keys_instead(lines[:_SAMPLE_LINES])
        self.skipped += len(lines) - len(rows)
        for at, name in enumerate(self._fields):
            column = columns[at]
            if name == FILE:
                columns[at] = [file if it is UNSET else it for it in column]
            elif name == OFFSET:
                columns[at] = [offsets[row] if it is UNSET else it for row, it in zip(rows, column)]
            elif name in self.unseen_keys and column.count(None) < len(column):
                self.unseen_keys.remove(name)
        if self.unseen_keys:  # They may be there, and null.
            self.unseen_keys -= self._json.keys_in([lines[row] for row in rows])
        return Parsed(columns, rows)

    def _replay(self, line: str, file: str, offset: int) -> list[Any] | Rejected | None:
        letter = json.decode(line, type=_DeadLetter)
        if not self._options.wants(letter):
            if letter.bolt and not self._options.bolt:
                self.bolts_passed_over.add(letter.bolt)
            return None
        values = from_tagged(letter.values)
        check_depth(values)
        if letter.rejected:  # it never was a tuple, so it cannot be replayed as one
            return Rejected(values, 0, letter.reason)
        if letter.packed:
            raise ValueError("this dead letter has values that could not be read; redrive it")
        named = dict(zip(letter.fields, values))
        row = {FILE: file, OFFSET: offset} | named
        if missing := [name for name in self._fields if name not in row]:
            raise ValueError(
                f"this dead letter from {letter.bolt or letter.spout} has the fields"
                f" {', '.join(named)} and not {', '.join(missing)}; choose one component's with"
                " the option `spout` or `bolt`"
            )
        return [row[name] for name in self._fields]


def printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def label(file: str) -> str:
    return "standard input" if file == STDIO else file


def rejection(block: Block, index: int, file: str, line: bytes, why: str) -> Rejected:
    with_return, line_feed = block.charset.line_ends[::-1]
    value: bytes | str = line.removesuffix(with_return).removesuffix(line_feed)
    with suppress(UnicodeDecodeError):
        value = block.charset.plain(line).removesuffix(b"\n").decode()
    return Rejected([value], index, f"{label(file)}, {block.describe(index)}: {why}")


def explain(error: Exception, codec: str) -> str:
    if isinstance(error, UnicodeDecodeError):
        byte = f"byte {error.start + 1} is 0x{error.object[error.start]:02x}"
        advice = "if the file has another encoding, set `encoding` and run again with `--fresh`"
        return f"not valid {codec.upper()}: {byte}; {advice}"
    return explain_json(error)
