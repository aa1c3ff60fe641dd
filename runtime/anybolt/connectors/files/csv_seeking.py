"""Looks into a CSV file out of turn: for its header, its first rows, or the start of a row."""

from contextlib import suppress
from dataclasses import replace

from anybolt.connectors.files.content import ChangedError, Content
from anybolt.connectors.files.csv_cutter import CsvCutter
from anybolt.connectors.files.lines import READ_SIZE, WINDOW, LineCutter
from anybolt.connectors.files.signature import Signature
from anybolt.connectors.files.syntax import Syntax, UnreadableError

# A line feed may be inside quotes, which only the bytes before it tell. Cutting that begins in
# such a line is in step again after the next quotes, so it need not begin at the top.
LOOK_BACK = 4 << 20
_FIRST_READ = 4096
_FIRST_ROW_WITHIN = 1 << 20


def with_header(syntax: Syntax, content: Content, signature: Signature) -> Syntax:
    """It has none if the file has none yet. Raises UnreadableError or ChangedError."""
    cutter, size = _cutter_at_top(syntax), _FIRST_READ
    try:
        while not cutter.syntax.header and (data := content.read(size, cutter.offset)):
            cutter.feed(data)
            size = min(2 * size, READ_SIZE)
        if not cutter.syntax.header:
            cutter.finish()
    finally:  # whatever was found counts only if no rotation came in between
        if not (signature.is_in(content.head()) and signature.rows_are_in(content)):
            raise ChangedError
    return replace(syntax, header=cutter.syntax.header)


def end_of_first_rows(syntax: Syntax, content: Content) -> int | None:
    """Files with one header differ from their first row on. None if it has no row yet."""
    cutter, data = _cutter_at_top(syntax), content.head()
    with suppress(UnreadableError):  # reading it will say why
        while data and cutter.offset < _FIRST_ROW_WITHIN:
            if cutter.feed(data):
                return cutter.position.offset
            data = content.read(WINDOW, cutter.offset)
    return None


def is_only_header(syntax: Syntax, data: bytes) -> bool:
    cutter = _cutter_at_top(syntax)
    with suppress(UnreadableError):
        return not (cutter.feed(data) or cutter.is_mid_row)
    return False


def last_row(
    cutter: LineCutter, content: Content, end: int, is_emitted: bool
) -> tuple[int, int | None]:
    """The offset and line of the row that is unfinished at `end`, or else will begin there.

    `is_emitted`: the file was taken to end there, which also ended any open quote.
    """
    while data := content.read(min(READ_SIZE, end - cutter.offset), cutter.offset):
        cutter.feed(data)
    if is_emitted and (blocks := cutter.finish()):
        return blocks[-1].position(blocks[-1].count - 1)[:2]
    cutter.flush()
    return cutter.position[:2]


def _cutter_at_top(syntax: Syntax) -> CsvCutter:
    """Whether the first rows fit the header is for the cutter that emits them to say."""
    assert syntax.csv
    return CsvCutter(replace(syntax, csv=replace(syntax.csv, checks_first_rows=False)))
