"""Turns blocks of CSV rows into columns. No I/O, and no bytecode per row unless a row is odd."""

import re
from collections.abc import Sequence
from itertools import compress, count, repeat
from operator import itemgetter, not_
from typing import Any
from weakref import WeakKeyDictionary

from anybolt.connectors.files.csv_cutter import Rows
from anybolt.connectors.files.csv_header import EXCEL_LINE, NUMBER_OR_DATE, one_column_advice
from anybolt.connectors.files.csv_layout import Header, Row, is_blank
from anybolt.connectors.files.csv_types import Converter
from anybolt.connectors.files.lines import WINDOW, Block, too_long
from anybolt.connectors.files.options import FILE, ReadOptions
from anybolt.connectors.files.parsing import Parsed, Parser, explain, rejection

_TOTALS = frozenset({"Total", "TOTAL", "Totals", "Total:", "Grand Total", "Grand total", "Sum"})
_NOT_IN_TOTALS = re.compile(r"[^-+\d.,\s]")
_UNIT = re.compile(r"[^\d\s]{1,5}|[(\[]\D*[)\]]")
_GROWTH = 3  # a byte takes at most so many as UTF-8
_SKIP = ""  # in place of a fault: the row is no tuple, and no dead letter


class CsvParser(Parser):
    def __init__(self, options: ReadOptions, fields: Sequence[str], max_line: int) -> None:
        super().__init__(options, fields, max_line)
        self._places = WeakKeyDictionary[Header, list[int | None]]()

    def parse(self, block: Block, file: str) -> Parsed:
        if not isinstance(block, Rows):
            return super().parse(block, file)
        rows, faults = block.split.rows, self._faults(block)
        kept: Sequence[int] = range(len(rows))
        if faults:
            kept = list(compress(kept, map(not_, map(faults.__contains__, kept))))
            rows = list(map(rows.__getitem__, kept))
        columns, misfits = self._values(block, rows, kept, file)
        if misfits:
            faults |= {kept[index]: why for index, why in misfits.items()}
            fits = list(map(not_, map(misfits.__contains__, range(len(kept)))))
            kept = list(compress(kept, fits))
            columns = [list(compress(column, fits)) for column in columns]
        rejected = [
            rejection(block, row, file, self._shown(block, row), why)
            for row, why in sorted(faults.items())
            if why is not _SKIP
        ]
        return Parsed(columns, kept, rejected)

    def _faults(self, block: Rows) -> dict[int, str]:
        rows, header = block.split.rows, block.header
        faults: dict[int, str] = {}
        odd_firsts = header.spellings | _TOTALS | {"", "sep="}
        is_even = set(map(len, rows)) == {len(header.names)}
        # Without `trim`, a blank row may begin with any number of spaces.
        firsts = map(itemgetter(0), rows)
        if not (is_even and odd_firsts.isdisjoint(map(str.strip, firsts))):
            for index, row in enumerate(rows):
                is_odd = len(row) != len(header.names) or row[0].strip() in odd_firsts
                if is_odd and (why := self._fault(block, index, row)) is not None:
                    faults[index] = why
        if block.start.offset == header.end and 0 not in faults and _has_units(rows, header):
            faults |= {0: why} if (why := self._extra("units")) is not None else {}
        if not block.is_valid or _GROWTH * len(block.data) > self._max_line:
            for index in range(len(rows)):
                try:
                    self._plain(block, block.bytes_of(index, index + 1)).decode()
                except ValueError as error:
                    faults[index] = explain(error, block.charset.codec)
                if len(block.bytes_of(index, index + 1).rstrip(b"\n")) > self._max_line:
                    faults[index] = too_long(self._max_line)
        return faults

    def _fault(self, block: Rows, index: int, row: Row) -> str | None:
        header, is_single = block.header, len(block.header.keys) == 1
        if index in block.split.faults:
            return block.split.faults[index]
        if row and row[0].startswith("sep=") and EXCEL_LINE.fullmatch(block.text_of(index)):
            return _SKIP
        if is_blank(row):  # but "" is how an empty value is written if it is the only one
            return None if is_single and len(row) == 1 and '"' in block.text_of(index) else _SKIP
        if row[0].strip() in header.spellings and header.is_repeated_in(row):
            if not is_single or (self._options.columns and block.start.line == 1 and not index):
                return _SKIP
            if header.lines and not self._options.columns and row == [*header.names]:
                return (
                    "it may be a value, or the header again. To take it for a value, name the"
                    f" column with `columns`, and set `header_line: {header.lines}`"
                )
        if not header.fits(row):
            values = f"{len(row)} value{'s' * (len(row) != 1)}"
            return f"it has {values}, not {len(header.names)}{one_column_advice(header)}"
        return self._extra("totals") if _is_totals(row[: len(header.keys)]) else None

    def _extra(self, what: str) -> str | None:
        advice = f"it looks like a row of {what}; set `extra_rows` to `skip` or `keep`"
        return {None: advice, "skip": _SKIP, "keep": None}[self._options.extra_rows]

    def _values(
        self, block: Rows, rows: list[Row], kept: Sequence[int], file: str
    ) -> tuple[list[list[Any]], dict[int, str]]:
        """And for each row with a value that does not fit its type, by its index in `rows`, why."""
        header, options = block.header, self._options
        if (places := self._places.get(header)) is None:
            places = [next(iter(header.places(name)), None) for name in self._fields]
            self._places[header] = places
        is_padded = options.trim and _may_have_padding(block.text, header.separator)
        marks = options.decimal, options.thousands, header.separator
        columns: list[list[Any]] = []
        misfits: dict[int, str] = {}
        for name, place in zip(self._fields, places):
            if place is None:
                added = [file] * len(kept) if name == FILE else map(block.offsets.__getitem__, kept)
                columns.append(list(added))
                continue
            cells = list(map(itemgetter(place), rows))
            if (kind := options.type_of(name)) != "text":
                cells, faults = Converter(kind, *marks).each(cells)
                misfits = {at: f"column {name!r}: {why}" for at, why in faults.items()} | misfits
            elif is_padded:
                _trim(cells, block, kept)
            columns.append(cells)
        return columns, misfits

    def _shown(self, block: Rows, row: int) -> bytes:
        data = block.bytes_of(row, row + 1)
        return data[:WINDOW] if _GROWTH * len(data) > self._max_line else data


def _is_totals(row: Row) -> bool:
    """A word for it, then only numbers, and gaps below the columns that cannot be summed."""
    return row[0].strip() in _TOTALS and "" in row and not _NOT_IN_TOTALS.search("".join(row[1:]))


def _has_units(rows: list[Row], header: Header) -> bool:
    """Whether the first row has only short signs, each above a column of numbers."""
    below = [row for row in rows[1:20] if len(row) == len(rows[0]) and not is_blank(row)]
    filled = {place: text for place, cell in enumerate(rows[0]) if (text := cell.strip())}
    return (
        len(below) > 1
        and len(header.keys) > 1
        and all(map(_UNIT.fullmatch, filled.values()))
        and all(NUMBER_OR_DATE.fullmatch(row[place]) for row in below for place in filled)
    )


def _may_have_padding(text: str, separator: str) -> bool:
    return " " in text and (
        text.endswith(" ") or any(f" {end}" in text for end in (separator, "\n", "\r"))
    )


def _trim(cells: list[str], block: Rows, kept: Sequence[int]) -> None:
    """The `csv` module drops only the spaces before a value. Those inside quotes stay."""
    for index in compress(count(), map(str.endswith, cells, repeat(" "))):
        quoted = '"' + cells[index].replace('"', '""') + '"'
        if quoted not in block.text_of(kept[index]):
            cells[index] = cells[index].rstrip(" ")
