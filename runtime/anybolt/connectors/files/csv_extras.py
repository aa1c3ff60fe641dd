"""Finds the rows of units and totals that spreadsheets put around a table. No I/O.

Such a row is valid CSV, so its words are not enough: the rows beside it must bear the guess out.
"""

import re
from collections.abc import Sequence
from math import isclose

from anybolt.connectors.files.csv_header import NUMBER_OR_DATE
from anybolt.connectors.files.csv_layout import Row
from anybolt.connectors.files.csv_types import Converter

TOTALS = frozenset({"Total", "TOTAL", "Totals", "Total:", "Grand Total", "Grand total", "Sum"})
_NOT_IN_TOTALS = re.compile(r"[^-+\d.,\s]")
_ROWS_TO_OUTWEIGH = 10
_BASE = r"[kMGcmµn]?(?:[mgsVAWNJBlL]|Wh|Hz|Pa)[²³]?|°[CF]?|min|h|lb|ft|mi|bar|pcs|ppm|rpm"
_UNIT = re.compile(rf"(?:[$€£¥%]|USD|EUR|GBP|{_BASE})(?:/(?:{_BASE}))?|[(\[][^\d]+[)\]]")
_NO_UNIT = "-"


def is_like_totals(row: Row) -> bool:
    """A word for it, then only numbers, and gaps below the columns that cannot be summed."""
    return row[0].strip() in TOTALS and "" in row and not _NOT_IN_TOTALS.search("".join(row[1:]))


def sums_up(row: Row, above: Sequence[Row], is_all: bool) -> bool:
    """If the rows above are not all, a total can only be seen to be more than their sum."""
    if len(above) < (2 if is_all else _ROWS_TO_OUTWEIGH) or not _has_odd_gap(row, above):
        return False
    for place in (place for place in range(1, len(row)) if row[place]):
        for marks in (".", ","), (",", "."):
            cells = [it[place] for it in (row, *above)]
            (total, *parts), misfits = Converter("float", *marks, ",").each(cells)
            if total and not misfits:
                parts = list(filter(None, parts))
                if is_all and isclose(total, sum(parts), rel_tol=1e-3):
                    return True
                if not is_all and abs(total) > sum(map(abs, parts)):
                    return True
    return False


def has_units(row: Row, below: Sequence[Row]) -> bool:
    """Whether it has only units, each above a column of numbers."""
    signs = {place: text for place, cell in enumerate(row) if (text := cell.strip())}
    units = [sign for sign in signs.values() if sign != _NO_UNIT]
    return (
        len(below) > 1
        and all(map(_UNIT.fullmatch, units))
        and (bool(units) or _has_odd_gap(row, below))  # a dash is also a missing number
        and all(NUMBER_OR_DATE.fullmatch(it[place]) for it in below for place in signs)
    )


def _has_odd_gap(row: Row, others: Sequence[Row]) -> bool:
    """Whether it lacks a value that all the others have."""
    return any(not cell and all(it[place] for it in others) for place, cell in enumerate(row))
