"""Turns blocks of CSV rows into columns. No I/O, and no bytecode per row unless a row is odd."""

from collections.abc import Iterable, Sequence
from itertools import compress, count, repeat
from operator import itemgetter, not_
from typing import Any
from weakref import WeakKeyDictionary

from anybolt.connectors.files.csv_cutter import Rows
from anybolt.connectors.files.csv_extras import TOTALS, has_units, is_like_totals, sums_up
from anybolt.connectors.files.csv_header import EXCEL_LINE, one_column_advice
from anybolt.connectors.files.csv_layout import Header, Row, is_blank
from anybolt.connectors.files.csv_types import Converter
from anybolt.connectors.files.lines import WINDOW, Block, too_long
from anybolt.connectors.files.options import FILE, ReadOptions
from anybolt.connectors.files.parsing import Parsed, Parser, explain, rejection

_ROWS_BELOW_UNITS = 20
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
        odd_firsts = header.spellings | TOTALS | {"", "sep="}
        is_even = set(map(len, rows)) == {len(header.names)}
        # Without `trim`, a blank row may begin with any number of spaces.
        firsts = map(itemgetter(0), rows)
        totals = []
        if not (is_even and odd_firsts.isdisjoint(map(str.strip, firsts))):
            for index, row in enumerate(rows):
                if len(row) == len(header.names) and row[0].strip() not in odd_firsts:
                    continue
                if (why := self._fault(block, index, row)) is not None:
                    faults[index] = why
                elif is_like_totals(row[: len(header.keys)]):
                    totals.append(index)
        for index, what in self._extras(block, totals, faults):
            if (why := self._extra(f"a row of {what}")) is not None:
                faults[index] = why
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
            if not is_single:
                is_sure = self._options.columns or header.is_spelled_as(row)
                return _SKIP if is_sure else self._extra("the header, in another letter case")
            if self._options.columns and block.start.line == 1 and not index:
                return _SKIP
        if header.fits(row):
            return None
        values = f"{len(row)} value{'s' * (len(row) != 1)}"
        return f"it has {values}, not {len(header.names)}{one_column_advice(header)}"

    def _extras(
        self, block: Rows, totals: list[int], faults: dict[int, str]
    ) -> list[tuple[int, str]]:
        """The rows of units and totals. `totals` are those that only have the shape."""
        rows, width = block.split.rows, len(block.header.keys)
        is_top, found = block.start.offset == block.header.end, []

        def table(indexes: Iterable[int]) -> list[Row]:
            return [rows[index][:width] for index in indexes if index not in faults]

        if is_top and width > 1 and 0 not in faults:
            first, *below = table(range(len(rows))[: 1 + _ROWS_BELOW_UNITS])
            found += [(0, "units")] if has_units(first, below) else []
        if totals and self._options.extra_rows != "skip":
            *subtotals, last = totals
            above = table(set(range(len(found), last)).difference(subtotals))
            totals = totals if sums_up(rows[last][:width], above, is_top) else []
        return found + [(index, "totals") for index in totals]

    def _extra(self, what: str) -> str | None:
        advice = f"it looks like {what}; set `extra_rows` to `skip` or `keep`"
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
