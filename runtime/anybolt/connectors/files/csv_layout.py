"""What is known about the shape of a CSV source: from the options, and from its header. No I/O."""

import csv
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

Row = list[str]


def folded(name: str) -> str:
    """Names that are equal in this form mean the same column."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def listed(names: Sequence[str]) -> str:
    """As a list that can be pasted into a topology file, unless it is very long."""
    shown = ", ".join(name if name.isidentifier() else f"{name!r:.60}" for name in names[:40])
    return f"[{shown}{', ...' if len(names) > 40 else ''}]"


@dataclass(frozen=True)
class Layout:
    """The options that say how rows are cut, and which is the header."""

    wanted: tuple[str, ...] = ()  # the fields that a header must name
    separator: str | None = None
    header_line: int | None = None
    columns: tuple[str, ...] | None = None
    quotes: bool = True
    trim: bool = True
    checks_first_rows: bool = True
    seeks_other_headers: bool = True

    def reader(self, lines: Iterable[str], separator: str) -> Any:
        """It is strict, so that a quote which is never closed shows at the next one."""
        csv.field_size_limit(sys.maxsize)  # rows have a limit of their own
        quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=separator, quoting=quoting, skipinitialspace=self.trim, strict=True
        )


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]  # of each column, as written
    separator: str
    lines: int  # how many come before the first row
    end: int = 0  # the offset after those
    replaced: tuple[str, ...] = ()  # what the file has, if `columns` gives other names

    @cached_property
    def keys(self) -> list[str]:
        """The folded names, without the empty ones that trailing separators leave."""
        return keys_of(self.names)

    def fits(self, row: Row) -> bool:
        return len(self.keys) <= len(row) <= len(self.names)

    def places(self, field: str) -> list[int]:
        """The columns that a field may mean. Letter case decides only between several."""
        key = folded(field)
        places = [place for place, name in enumerate(self.keys) if name == key]
        return [place for place in places if self.names[place].strip() == field] or places

    @cached_property
    def spellings(self) -> frozenset[str]:
        """What the first cell of another header is likely to be."""
        names = {form for name in self.replaced or self.names for form in (name, name.strip())}
        cases = str, str.lower, str.upper, str.title, str.capitalize
        return frozenset(case(name) for name in names for case in cases)

    @cached_property
    def _own_keys(self) -> list[str]:
        return keys_of(self.replaced) or self.keys

    def is_repeated_in(self, row: Row) -> bool:
        return keys_of(row) == self._own_keys

    def is_spelled_as(self, row: Row) -> bool:
        return all(name.strip() == cell.strip() for name, cell in zip(self.names, row))

    def is_contradicted_by(self, row: Row) -> bool:
        """Whether it is the header of a file with other columns, which was joined on."""
        keys = set(self._own_keys)
        # Single letters are values as often as names, and a header has no name twice.
        shared = [name for name in map(folded, row) if len(name) > 1 and name in keys]
        is_header = len(set(shared)) == len(shared) > max(1, len(self._own_keys) // 2)
        return is_header and not self.is_repeated_in(row)


def keys_of(names: Iterable[str]) -> list[str]:
    keys = list(map(folded, names))
    while keys and not keys[-1]:
        keys.pop()
    return keys
