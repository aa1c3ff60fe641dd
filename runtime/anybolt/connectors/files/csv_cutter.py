"""`format: csv`: cuts bytes into blocks of whole rows, which may span lines. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import compress, count
from operator import itemgetter
from typing import NoReturn

from anybolt.connectors.files.csv_header import check_first_rows, find_header
from anybolt.connectors.files.csv_layout import Header, Row, listed
from anybolt.connectors.files.csv_rows import Split, lines_of, split_rows, stays_open, text_of
from anybolt.connectors.files.lines import Block, LineCutter, Position
from anybolt.connectors.files.syntax import Syntax, UnreadableError

STALL_SECS = 10  # a header, or a closing quote that seems to be missing, is waited for so long
_ROWS_IN_A_VALUE = 10  # so many lines that look like rows are unlikely to be inside a value
_LINES_IN_A_VALUE = 1000  # with one column, any line looks like a row


@dataclass
class Rows(Block):
    """The cutter has to parse rows to find their ends, so it hands on their cells."""

    header: Header = field(kw_only=True)
    split: Split = field(kw_only=True)
    text: str = field(kw_only=True)  # it may go on beyond the last row
    text_lines: list[str] = field(kw_only=True)
    is_valid: bool = field(kw_only=True)  # all of `text` fitted the encoding

    def text_of(self, row: int) -> str:
        return "".join(self.text_lines[self.split.first_line(row) : self.split.ends[row]])


class CsvCutter(LineCutter):
    """Holds back the lines up to the header, and then those of a row whose quote is open.

    The header goes into `syntax`, from which the source's later cutters have it.
    """

    def __init__(
        self, syntax: Syntax, start: Position | None = None, head: bytes = b"", before: bytes = b""
    ) -> None:
        is_at_top = not start or start.line == 1
        super().__init__(replace(syntax, header=None) if is_at_top else syntax, start, head, before)
        assert syntax.csv
        self._layout = syntax.csv
        self._held: Block | None = None  # but for its data
        self._data = bytearray()
        self._held_since: float | None = None
        self._obstacle: str | None = None  # why nothing from the held lines on can be read

    @property
    def position(self) -> Position:
        return self._held.start if self._held else self.line_start

    @property
    def lacks_header(self) -> bool:
        return not self.syntax.header and self.position.line != 1

    @property
    def is_mid_row(self) -> bool:
        return bool(self._held or self.unfinished)

    def has_open_value(self) -> bool:
        if not (header := self.syntax.header) or self._obstacle:
            return False
        lines = lines_of(text_of(self.begun_row(), self.charset)[0])
        is_open = lines and not split_rows(lines, self._layout, header.separator, False).rows
        return bool(is_open) and not self._has_rows_in_value(header, 1)

    def begun_row(self) -> bytes:
        return bytes(self._data + self.unfinished)

    def rest_of_row(self, data: bytes) -> int:
        if not (header := self.syntax.header) or header.lines:  # the next file begins with its own
            return 0
        begun = self.begun_row()
        whole = (begun + data)[: len(begun) + data.rfind(b"\n") + 1]
        lines = lines_of(text_of(whole, self.charset)[0])
        ends = split_rows(lines, self._layout, header.separator, False).ends
        size = sum(len(line) + 1 for line in whole.split(b"\n")[: ends[0]]) if ends else 0
        return max(0, size - len(begun))

    def feed(self, data: bytes) -> list[Block]:
        self._check_obstacle()
        return [rows for lines in super().feed(data) for rows in self._add(lines)]

    def wait(self, now: float) -> list[Block]:
        self._check_obstacle()
        if self._held and self._held_since is None:
            self._held_since = now
        if self._held_since is None or now - self._held_since <= STALL_SECS:
            return []
        self._held_since = now
        return self.flush() if self.syntax.header else list(self._release(True))

    def flush(self) -> list[Block]:
        """Only if the lines after an open quote look like rows, and not like part of a value."""
        if not (self._held and (header := self.syntax.header)) or self._obstacle:
            return []
        return list(self._release(True)) if self._has_rows_in_value(header) else []

    def finish(self) -> list[Block]:
        self._check_obstacle()
        blocks = [rows for lines in super().finish() for rows in self._add(lines)]
        blocks += self._release(True)
        if self._held and self._obstacle:  # no later call could raise it
            blocks.append(self.dead_letter(f"the file {self._obstacle}", bytes(self._data)))
        self._let_go()
        has_no_row = self.syntax.header and self.offset <= self.syntax.header.end
        if has_no_row and not self.tail.endswith(self.charset.line_feed):
            self.syntax = replace(self.syntax, header=None)  # its line may yet grow
        return blocks

    def _add(self, lines: Block) -> Iterator[Block]:
        if lines.problem and not self._obstacle:
            yield from self._release(True)
            if not self.syntax.header:
                self._hold(lines)
                self._stop(f"has no header: {lines.describe(0)} is {lines.problem.split(',')[0]}")
            if not self._obstacle:
                yield lines
                return
        header, is_long = self.syntax.header, len(self._data) > len(lines.data)
        self._hold(lines)
        if len(self._data) > self.syntax.max_line + len(lines.data):
            yield from self._release(True)
        # Parsing all that is held again for each short read would take quadratic time.
        elif not (header and is_long and self._stays_open(lines, header)):
            yield from self._release(False)

    def _has_rows_in_value(self, header: Header, least: int = _ROWS_IN_A_VALUE) -> bool:
        later = lines_of(text_of(bytes(self._data), self.charset)[0])[1:]
        widths = [1 + line.count(header.separator) for line in later if line.strip()]
        alike = sum(len(header.keys) <= width <= len(header.names) for width in widths)
        return alike >= max(least if len(header.keys) > 1 else _LINES_IN_A_VALUE, 0.9 * len(widths))

    def _stays_open(self, lines: Block, header: Header) -> bool:
        return stays_open(text_of(lines.data, self.charset)[0], self._layout, header.separator)

    def _hold(self, lines: Block) -> None:
        self._held = self._held or replace(lines, data=b"", lines=0)
        self._held.lines += lines.lines
        self._data += lines.data

    def _let_go(self) -> None:
        self._held, self._data, self._held_since = None, bytearray(), None

    def _release(self, is_all: bool) -> Iterator[Block]:
        """The whole rows among the held lines. `is_all`: no later line belongs to any."""
        if not self._held or self._obstacle:
            return
        block = replace(self._held, data=bytes(self._data), head=self.head)
        text, is_valid = text_of(block.data, self.charset)
        lines = lines_of(text)
        lines += [""] * (block.lines - len(lines))  # a last line that is only a byte order mark
        is_first, above = not self.syntax.header, 0
        try:
            if not (header := self.syntax.header or find_header(lines, self._layout, is_all)):
                return
            if is_first:
                above = header.lines
                header = replace(header, end=block.offset_of(above))
                del lines[:above]
            split = split_rows(lines, self._layout, header.separator, is_all)
            if is_first:
                check_first_rows(header, split.rows if self._layout.checks_first_rows else [])
                self.syntax = replace(self.syntax, header=header)
        except UnreadableError as error:
            self._stop(str(error))
        other = _other_header(header, split.rows) if self._layout.seeks_other_headers else None
        if other is not None:
            where = block.describe(above + split.first_line(other))
            self._obstacle = (
                f"has a second header in {where}, with other columns: {listed(split.rows[other])}."
                " Move the lines from there on to a file of their own, or if it is a row, set"
                " `extra_rows: keep`"
            )
            del split.rows[other:], split.ends[other:]
        if not (stop := above + split.lines):
            return
        self._let_go()
        if stop < block.lines:
            self._hold(block.part(stop, block.lines))
        if split.rows:
            part = block.part(above, stop) if above or stop < block.lines else block
            starts = [0, *split.ends[:-1]] if len(split.rows) < split.lines else None
            place = part.data, part.lines, part.start, part.head, part.before, part.charset
            yield Rows(
                *place,
                first_lines=starts,
                header=header,
                split=split,
                text=text,
                text_lines=lines,
                is_valid=is_valid,
            )

    def _check_obstacle(self) -> None:
        if self._obstacle:
            self._stop(self._obstacle)

    def _stop(self, problem: str) -> NoReturn:
        """Go back to the held lines, so that they are read once the cause is mended."""
        assert self._held
        start = self._held.start
        CsvCutter.__init__(self, self.syntax, start, self.head[: start.offset], self._held.before)
        raise UnreadableError(problem)


def _other_header(header: Header, rows: list[Row]) -> int | None:
    if header.spellings.isdisjoint(map(itemgetter(0), filter(None, rows))):
        return None
    suspects = compress(count(), (row and row[0] and row[0] in header.spellings for row in rows))
    return next((index for index in suspects if header.is_contradicted_by(rows[index])), None)
