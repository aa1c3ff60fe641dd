"""Finds the header and the separator in a source's first lines, or says why not. No I/O."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile
from operator import attrgetter
from typing import NamedTuple

from anybolt.connectors.files.csv_layout import Header, Layout, Row, folded, is_blank, listed
from anybolt.connectors.files.csv_rows import split_rows
from anybolt.connectors.files.syntax import UnreadableError
from anybolt_bridge.functions import nearest

_SEPARATORS = ",;\t|"
_LINES_SEARCHED = 100
_ROWS_TO_BLAME_HEADER = 10  # if so many first rows all have the wrong length
EXCEL_LINE = re.compile(r'"?sep=([^"\r\n])"?\s*', re.IGNORECASE)
_EMPTY_LINE = re.compile(rf"[{_SEPARATORS}\s]*|{EXCEL_LINE.pattern}", re.IGNORECASE)
_BARE_RETURN = re.compile(r"\r[^\r\n]")
NUMBER_OR_DATE = re.compile(r"\s*[-+]?\d[-\d.,:/T Z]*")


class _Candidate(NamedTuple):
    """A row that is not blank, as one separator splits it."""

    line: int  # the number of its first
    header: Header

    @property
    def filled(self) -> int:
        return sum(map(bool, self.header.keys))

    def is_like(self, other: "_Candidate") -> bool:
        """A title or a row of headings fills few of the columns."""
        ours, theirs = ((it.header.separator, len(it.header.names)) for it in (self, other))
        return ours == theirs and 2 * self.filled > other.filled


def find_header(lines: Sequence[str], layout: Layout, is_all: bool) -> Header | None:
    """None if more lines are needed, or all are blank. Raises UnreadableError.

    More lines never change what is found, so every run and task finds the same.
    """
    if len(lines) > 1 and (header := find_header(lines[:1], layout, False)):  # as in most files
        return header
    searched = _LINES_SEARCHED + (layout.header_line or 0)
    is_decided = is_all or len(lines) >= searched
    candidates = sorted(
        (it for rows in _tables(lines[:searched], layout, is_decided) for it in rows),
        key=lambda it: (it.line, -len(it.header.names)),
    )
    if layout.columns:
        header = _with_columns(lines[:searched], candidates, layout, is_decided)
    else:
        header = _with_names(candidates, layout)
    if header:
        _check_doubles(header, layout)
    elif is_decided and not all(_EMPTY_LINE.fullmatch(line) for line in lines):
        raise UnreadableError(_why_none(lines, candidates, layout))
    return header


def check_first_rows(header: Header, rows: Sequence[Row]) -> None:
    """Raise UnreadableError if the header is at fault, and not each row."""
    if any(header.fits(row) and not is_blank(row) for row in rows):
        return
    rows = [row for row in rows if not (is_blank(row) or header.is_repeated_in(row))]
    if len(rows) >= _ROWS_TO_BLAME_HEADER:
        width = Counter(map(len, rows)).most_common(1)[0][0]
        names = [name.strip() for name in header.names]
        advice = "name them with `columns`, and give the header that those replace as `header_line`"
        if width > len(names) and all(is_blank(row[len(names) :]) for row in rows):
            names += [""] * (width - len(names))
            advice = f"they end in a separator, so set `columns: {listed(names)}`"
        raise UnreadableError(
            f"has {len(header.names)} column names, but its first rows have {width} values;"
            f" {advice}{one_column_advice(header)}"
        )


def one_column_advice(header: Header) -> str:
    """A header of one name cannot show the separator."""
    if len(header.names) > 1 or header.separator == "\t":
        return ""
    return f"; if {header.separator!r} is part of the values, set `separator: tab`"


def header_for_fields(lines: Sequence[str], layout: Layout) -> Header | None:
    """With no `fields` to know it by, the header is the first row, if that looks like one."""
    tables = _tables(lines[: _LINES_SEARCHED + (layout.header_line or 0)], layout, True)
    if layout.header_line:
        tables = ([it for it in rows if it.line >= layout.header_line] for rows in tables)
    if not (ranked := sorted(filter(None, tables), key=_regularity, reverse=True)):
        return find_header(lines, layout, True)
    rows = ranked[0]
    first, width = rows[0], _usual_width(rows)
    if hint := _bytes_hint(lines, first):
        raise UnreadableError(hint)
    if not layout.header_line:
        full = next(it for it in rows if len(it.header.names) == width)
        fuller = next((it for it in rows if it.filled == width), full)
        if first.filled < fuller.filled and _looks_like_names(fuller):
            raise UnreadableError(
                f"seems to have a title above its header; if line {fuller.line} is the header, set"
                f" `header_line: {fuller.line}`, or name the columns that you want in `fields`"
            )
        if not _looks_like_names(first):
            raise UnreadableError(
                f"seems to have no header: line {first.line} is {listed(first.header.names)}."
                f" Name its columns with `columns`, or if that is the header, set"
                f" `header_line: {first.line}`"
            )
    if len(even := [it[0].header.separator for it in ranked if _regularity(it)[0]]) > 1:
        raise UnreadableError(_which_separator(even))
    filled = (it.header.keys for it in rows if len(it.header.names) <= len(first.header.names))
    names = first.header.keys + [""] * (max(map(len, filled)) - len(first.header.keys))
    if "" in names:
        raise UnreadableError(
            f"has no name for column {names.index('') + 1} in line {first.line}; pick the others"
            " with `fields`, or name them all with `columns` and `header_line`"
        )
    return first.header


def _separators(lines: Sequence[str], layout: Layout) -> str:
    told = EXCEL_LINE.fullmatch(lines[0]) if lines else None
    return layout.separator or (told[1] if told else _SEPARATORS)


def _which_separator(separators: Iterable[str]) -> str:
    choice = " or ".join(f"`separator: {json.dumps(it)}`" for it in separators)
    return f"can be split into columns in more than one way; set {choice}"


def _tables(lines: Sequence[str], layout: Layout, is_all: bool) -> Iterator[list[_Candidate]]:
    """The rows by each separator that the source may have."""
    told = lines and EXCEL_LINE.fullmatch(lines[0])
    for separator in _separators(lines, layout):
        split = split_rows(lines, layout, separator, is_all)
        yield [
            _Candidate(split.first_line(index) + 1, Header(tuple(row), separator, end))
            for index, (row, end) in enumerate(zip(split.rows, split.ends))
            if not is_blank(row) and not (told and index == 0)
        ]


def _with_names(candidates: list[_Candidate], layout: Layout) -> Header | None:
    wanted = set(map(folded, layout.wanted))
    for found in candidates:
        if layout.header_line not in (None, found.line) or not wanted <= set(found.header.keys):
            continue
        for above in takewhile(lambda it: it.line < found.line, candidates):  # noqa: B023
            if above.is_like(found) and not layout.header_line:
                raise UnreadableError(
                    f"has its header in line {found.line}, but line {above.line} looks like a row."
                    f" Set `header_line: {found.line}` to pass over the lines above it, or"
                    f" `columns: {listed(found.header.names)}` to read them"
                )
        return found.header
    return None


def _with_columns(
    lines: Sequence[str], candidates: list[_Candidate], layout: Layout, is_all: bool
) -> Header | None:
    assert layout.columns
    rows = [it for it in candidates if it.line >= (layout.header_line or 0)]
    if len(layout.columns) == 1:  # one value is what any wrong separator gives
        separator = (layout.separator or ",") if rows else None
    else:
        splits = (split_rows(lines, layout, it, is_all) for it in _separators(lines, layout))
        whole = min(split.lines for split in splits)  # the others may be inside quotes
        separator = _separator_for(layout.columns, [it for it in rows if it.line <= whole], is_all)
    if not separator:
        return None
    for found in rows:
        if (found.line, found.header.separator) == (layout.header_line, separator):
            return replace(found.header, names=layout.columns, replaced=found.header.names)
    return Header(layout.columns, separator, layout.header_line or 0)


def _separator_for(columns: tuple[str, ...], rows: list[_Candidate], is_all: bool) -> str | None:
    """The first row that has as many values tells. If it fits two, as `a;1,5` does, a later one."""
    header, possible = Header(columns, "", 0), list[str]()
    for _, splits in groupby(rows, attrgetter("line")):
        fits = {it.header.separator: header.fits([*it.header.names]) for it in splits}
        possible = (
            [it for it in possible if fits.get(it, True)]
            or possible
            or [it for it in fits if fits[it]]
        )
        if len(possible) == 1:
            return possible[0]
    if possible and is_all:
        raise UnreadableError(_which_separator(possible))
    return None


def _check_doubles(header: Header, layout: Layout) -> None:
    for field in layout.wanted:
        if len(places := header.places(field)) > 1:
            raise UnreadableError(
                f"has {field!r} twice in its header, as columns {places[0] + 1} and"
                f" {places[1] + 1}. Give each column a name of its own with `columns`, and set"
                f" `header_line: {header.lines}`"
            )


def _why_none(lines: Sequence[str], candidates: list[_Candidate], layout: Layout) -> str:
    wanted = set(map(folded, layout.wanted))
    chosen = [it for it in candidates if layout.header_line in (None, it.line)]
    best = max(chosen, key=lambda it: len(wanted.intersection(it.header.keys)), default=None)
    if hint := _bytes_hint(lines, best):
        return hint
    if not best:
        if layout.header_line:
            return f"has no header in line {layout.header_line}, which `header_line` names"
        return "has no line that is valid CSV; if it never quotes its values, set `quotes: false`"
    has = f"line {best.line} is {listed(best.header.names)}"
    if layout.columns:
        return (
            f"has no row with the {len(layout.columns)} values that `columns` names: {has}."
            " Name every column, or set `separator`"
        )
    missing = [name for name in layout.wanted if not best.header.places(name)]
    why = f"has no column {', '.join(map(repr, missing))}: {has}."
    unused = [name.strip() for name in best.header.names if folded(name) not in wanted]
    if len(best.header.names) > 1 and (close := nearest(missing[0], unused)):
        return f"{why} Did you mean {close!r}? Mend `fields`, or the header"
    if len(missing) < len(layout.wanted):
        return f"{why} Mend `fields`, or the header"
    return (
        f"{why} Mend `fields`, or set `separator` or `header_line`. If it has no header, name"
        " its columns with `columns`"
    )


def _bytes_hint(lines: Sequence[str], header: _Candidate | None) -> str | None:
    if _BARE_RETURN.search(lines[0]) and not (header and header.line == 1):
        return "ends its lines with carriage returns alone; convert it with `tr '\\r' '\\n'`"
    if header and "\ufffd" in "".join(header.header.names):
        return (
            f"has bytes in line {header.line} that do not fit its encoding; set `encoding`, which"
            " for a file from Excel is often `cp1252`"
        )
    return None


def _usual_width(rows: list[_Candidate]) -> int:
    counts = Counter(len(it.header.names) for it in rows)
    return max(counts, key=lambda width: (counts[width], width == len(rows[0].header.names)))


def _regularity(rows: list[_Candidate]) -> tuple[bool, int, int]:
    """The right separator gives all or many rows the same several values, the first above all."""
    width = _usual_width(rows)
    alike = sum(len(it.header.names) == width for it in rows) if width > 1 else 0
    return alike == len(rows), alike, len(rows[0].header.names)


def _looks_like_names(candidate: _Candidate) -> bool:
    return not any(map(NUMBER_OR_DATE.fullmatch, candidate.header.names))
