"""What a reader needs that starts in the middle of a CSV file: its header, and a row's start."""

from dataclasses import replace

from anybolt.connectors.files.content import ChangedError, Content
from anybolt.connectors.files.csv_cutter import CsvCutter
from anybolt.connectors.files.lines import READ_SIZE, LineCutter
from anybolt.connectors.files.signature import Signature
from anybolt.connectors.files.syntax import Syntax

# A line feed may be inside quotes, which only the bytes before it tell. Cutting that begins in
# such a line is in step again after the next quotes, so it need not begin at the top.
LOOK_BACK = 4 << 20
_FIRST_READ = 4096


def with_header(syntax: Syntax, content: Content, signature: Signature) -> Syntax:
    """It has none if the file has none yet. Raises UnreadableError or ChangedError."""
    assert syntax.csv
    layout = replace(syntax.csv, checks_first_rows=False)  # they have been read, or passed over
    cutter, size = CsvCutter(replace(syntax, csv=layout)), _FIRST_READ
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
