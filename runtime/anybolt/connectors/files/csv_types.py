"""The option `types`: turns columns of text into numbers and booleans, and guesses nothing."""

import re
from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any

_BOOLS: dict[str, bool | None] = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
    "": None,
}
_THOUSANDS_OR_FRACTION = re.compile(r"\n[-+]?[1-9]\d{0,2}\.\d{3}\n")
_PLAIN_FRACTION = re.compile(r"\n[-+]?(?:0?\.\d+|\d+\.(?:\d\d?|\d{4,}))\n")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:[,.'\s]\d{3})+(?:[.,]\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+")


class Converter:
    def __init__(
        self, kind: str, decimal: str | None, thousands: str | None, separator: str
    ) -> None:
        self._kind = kind
        decimal = decimal or {".": ",", ",": "."}.get(thousands or "")
        mark = "[ \xa0\u202f]" if thousands == " " else re.escape(thousands or "")
        self._mark = re.compile(mark) if mark else None
        self._grouped = re.compile(
            rf"[-+]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+(?:[{decimal or '.'}]\d*)?"
        )
        self._decimal = decimal or "."
        # Semicolons are the separator where the decimal mark is a comma, and 1.234 is over 1000.
        self._is_point_in_doubt = kind == "float" and decimal is None and separator == ";"
        marks = f"eE{self._decimal}" if kind == "float" else ""
        self._characters = f"+-0123456789{marks}".encode()

    def _all(self, cells: Sequence[str]) -> list[Any]:
        """Raises ValueError if any cell does not fit."""
        try:
            return self._convert(cells)
        except ValueError:
            return self._convert(list(map(str.strip, cells)))

    def each(self, cells: Sequence[str]) -> tuple[list[Any], dict[int, str]]:
        """The values, and for each cell that does not fit, by its index, why not."""
        if self._is_point_in_doubt and _PLAIN_FRACTION.search("\n".join(["", *cells, ""])):
            self._is_point_in_doubt = False
        try:
            return self._all(cells), {}
        except ValueError:
            values, faults = [], {}
        for index, cell in enumerate(cells):
            try:
                values += self._convert([cell.strip()])
            except ValueError:
                values.append(None)
                faults[index] = f"{cell!r:.80} {self._why_not(cell.strip())}"
        return values, faults

    def _convert(self, cells: Sequence[str]) -> list[Any]:
        if self._kind == "bool":
            try:
                return list(map(_BOOLS.__getitem__, map(str.lower, cells)))
            except KeyError:
                raise ValueError from None
        if mark := self._mark:
            cells = [mark.sub("", it) if self._grouped.fullmatch(it) else it for it in cells]
        # Python itself would also take 1_000, nan and the digits of other scripts.
        if "".join(cells).encode().translate(None, self._characters) or self._is_in_doubt(cells):
            raise ValueError
        number: Callable[[str], Any] = int if self._kind == "int" else float
        if number is float and self._decimal != ".":
            cells = [cell.replace(self._decimal, ".") for cell in cells]
        if all(cells):
            values = list(map(number, cells))
        else:
            values = [number(cell) if cell else None for cell in cells]
        if number is float and not all(map(isfinite, filter(None, values))):
            raise ValueError
        return values

    def _is_in_doubt(self, cells: Sequence[str]) -> bool:
        if not self._is_point_in_doubt:
            return False
        return bool(_THOUSANDS_OR_FRACTION.search("\n".join(["", *cells, ""])))

    def _why_not(self, cell: str) -> str:
        if self._kind == "bool":
            return "is not a bool, which is true, false, yes, no, t, f, y, n, 1 or 0"
        is_grouped = not self._mark and _GROUPED.fullmatch(cell)
        if self._is_in_doubt([cell]) or (is_grouped and self._kind == "float"):
            return "is not taken for a float; give its marks as `decimal` and `thousands`"
        if is_grouped:
            return "is not an int; if it has a thousands mark, give that as `thousands`"
        if self._kind == "int":
            return "is not an int, which is digits with perhaps a sign; `float` takes fractions"
        if self._decimal == "." and _DECIMAL_COMMA.fullmatch(cell):
            return 'is not a float; if that is a decimal comma, set `decimal: ","`'
        return f"is not a float such as -1234{self._decimal}5, with no unit or other sign"
