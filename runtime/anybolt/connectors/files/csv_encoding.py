"""Turns columns into CSV rows. No I/O.

A row's bytes depend on that row alone, since an exact writer knows its rows again by them.
"""

import csv
import re
from collections.abc import Sequence
from io import StringIO
from typing import Any

from anybolt.connectors.files.encoding import Column, as_text

_FORMULA = re.compile(r"[-+=@\t\r]")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
# These two search a column's cells, with a line feed on both sides of each.
_MAY_HAVE_FORMULA = re.compile(f"\n{_FORMULA.pattern}")
_FRAGILE = " \n", "\n ", "\r"  # readers drop these unless quoted, and `csv` does not quote them


def encode_csv(columns: Sequence[Column], separator: str, escape_formulas: bool) -> bytes:
    """Raises ValueError if any row cannot be written."""
    cells, may_be_fragile = [], False
    for column in columns:
        types = set(map(type, column))
        texts = as_text(column)
        if type(None) in types:
            texts = ["" if value is None else text for value, text in zip(column, texts)]
        if str in types:
            joined = "\n".join(["", *texts, ""])
            may_be_fragile |= any(sign in joined for sign in _FRAGILE)
            if escape_formulas and _MAY_HAVE_FORMULA.search(joined):
                texts = list(map(_escaped, texts))
        cells.append(texts)
    out = StringIO()
    plain = _writer(out, separator, csv.QUOTE_MINIMAL)
    if may_be_fragile:
        quoting = _writer(out, separator, csv.QUOTE_ALL)
        for row in zip(*cells):
            (quoting if any(map(_is_fragile, row)) else plain).writerow(row)
    else:
        plain.writerows(zip(*cells))
    return out.getvalue().encode()


def _writer(out: StringIO, separator: str, quoting: Any) -> Any:
    return csv.writer(out, delimiter=separator, quoting=quoting, lineterminator="\n")


def _escaped(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _is_fragile(text: str) -> bool:
    return text.startswith(" ") or text.endswith(" ") or "\r" in text
