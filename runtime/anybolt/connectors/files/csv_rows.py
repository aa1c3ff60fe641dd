"""Has the `csv` module split lines into rows, and says which lines each row came from. No I/O."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from io import StringIO
from itertools import chain, repeat
from operator import attrgetter

from anybolt.connectors.files.charset import Charset
from anybolt.connectors.files.csv_layout import Layout, Row

_UNCLOSED = (
    "a quote opens a value and is not closed. A quote inside a quoted value is written twice;"
    " if the file never quotes its values, set `quotes: false`"
)
_AFTER_QUOTE = _UNCLOSED.replace("not closed", "not closed just before a separator or a line's end")
_BARE_RETURN = "it has a carriage return outside quotes, with no line feed after it"


@dataclass
class Split:
    rows: list[Row] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # for each row, the index of the line after it
    faults: dict[int, str] = field(default_factory=dict)  # why each of these rows has no cells

    @property
    def lines(self) -> int:
        return self.ends[-1] if self.ends else 0

    def first_line(self, row: int) -> int:
        return self.ends[row - 1] if row else 0


def text_of(data: bytes, charset: Charset) -> tuple[str, bool]:
    """Without byte order marks, and whether every byte fitted the encoding."""
    try:
        text, is_valid = data.decode(charset.codec), True
    except UnicodeDecodeError:
        text, is_valid = data.decode(charset.codec, "replace"), False
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n"), is_valid


def lines_of(text: str) -> list[str]:
    """Each with its end, which is part of a quoted value."""
    return StringIO(text, newline="\n").readlines()


def split_rows(lines: Sequence[str], layout: Layout, separator: str, is_all: bool) -> Split:
    """Unless these lines are all, a last row whose quote is still open is left out.

    A row with a wrong quote costs only its first line. The others are taken for rows again.
    """
    split, rest = Split(), iter(lines)
    while (start := split.lines) < len(lines):
        reader = layout.reader(rest, separator)
        pairs: list[Row | int] = []  # it keeps what came before an error
        line_numbers = map(attrgetter("line_num"), repeat(reader))
        fault = None
        try:
            pairs.extend(chain.from_iterable(zip(reader, line_numbers)))
        except csv.Error as error:
            fault = _explain(error)
        ends: list[int] = pairs[1::2]  # type: ignore[assignment]
        split.rows += pairs[::2]  # type: ignore[arg-type]
        split.ends += map(start.__add__, ends) if start else ends
        if fault is None or (fault is _UNCLOSED and not is_all):
            break
        _add_fault(split, fault)
        # A quote that is open at the end of one of these lines would fail at the same place.
        stop = start + reader.line_num
        for line in lines[split.lines : stop - 1]:
            _add_alone(split, line, layout, separator)
        if split.lines < stop:
            rest = _from(lines, stop - 1)
    return split


def stays_open(text: str, layout: Layout, separator: str) -> bool:
    """Whether a row that is inside quotes where these lines begin still is where they end."""
    try:
        next(layout.reader(chain('"', StringIO(text, newline="\n")), separator))
    except csv.Error as error:
        return _explain(error) is _UNCLOSED
    return False


def _from(lines: Sequence[str], start: int) -> Iterator[str]:
    return map(lines.__getitem__, range(start, len(lines)))


def _add_alone(split: Split, line: str, layout: Layout, separator: str) -> None:
    try:
        split.rows.append(next(layout.reader([line], separator)))
        split.ends.append(split.lines + 1)
    except csv.Error as error:
        _add_fault(split, _explain(error))


def _add_fault(split: Split, fault: str) -> None:
    split.faults[len(split.rows)] = fault
    split.rows.append([])
    split.ends.append(split.lines + 1)


def _explain(error: csv.Error) -> str:
    """The module has one class for all its errors."""
    if "end of data" in str(error):
        return _UNCLOSED
    return _BARE_RETURN if "new-line" in str(error) else _AFTER_QUOTE
