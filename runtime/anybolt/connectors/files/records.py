"""The option `multiline`: joins lines into records, each begun by a line that fits. No I/O."""

from dataclasses import replace
from itertools import compress, count, pairwise

from anybolt.connectors.files.csv_cutter import CsvCutter
from anybolt.connectors.files.lines import WINDOW, Block, LineCutter, Position, too_long
from anybolt.connectors.files.syntax import LINES_WITH_A_START, Syntax

PAUSE_SECS = 1  # a record is whole once its source has been quiet for so long


class RecordCutter(LineCutter):
    """Holds back the last record, since more of its lines may come."""

    def __init__(
        self, syntax: Syntax, start: Position | None = None, head: bytes = b"", before: bytes = b""
    ) -> None:
        super().__init__(syntax, start, head, before)
        assert syntax.record_start
        self._start = syntax.record_start
        self._held: Block | None = None  # the record so far, but for its data
        self._data = bytearray()
        self._has_fitted = bool(self.offset)  # or it may have, in an earlier run

    @property
    def position(self) -> Position:
        return self._held.start if self._held else self.line_start

    def feed(self, data: bytes) -> list[Block]:
        return [records for lines in super().feed(data) for records in self._join(lines)]

    def flush(self) -> list[Block]:
        held, data = self._held, bytes(self._data)
        self._held, self._data = None, bytearray()
        if held and held.lines >= LINES_WITH_A_START and not self._has_fitted:
            held.problem = held.problem or (
                f"none of these {held.lines} lines begins with {self._start.pattern!r},"
                " as `multiline` says that a record does"
            )
        return [replace(held, data=data, head=self.head, first_lines=[0])] if held else []

    def finish(self) -> list[Block]:
        last = [records for lines in super().finish() for records in self._join(lines)]
        return last + self.flush()

    def _join(self, block: Block) -> list[Block]:
        lines = block.rows_in(block.charset.plain(block.data, "replace").decode(errors="replace"))
        starts = list(compress(count(), map(self._start.match, lines)))
        self._has_fitted |= bool(starts)
        edges = [*starts, block.lines]
        if edges[0]:
            self._hold(block.part(0, edges[0]))
        records = []
        if len(starts) > 1 and len(block.data) <= self.syntax.max_line:  # so none is too long
            first_lines = [start - starts[0] for start in starts[:-1]]
            records += [*self.flush(), block.part(starts[0], starts[-1], first_lines)]
            edges = edges[-2:]
        for first, stop in pairwise(edges):
            records += self.flush()
            self._hold(block.part(first, stop))
        return records

    def _hold(self, lines: Block) -> None:
        held = self._held = self._held or replace(lines, data=b"", lines=0)
        held.lines += lines.lines
        self._data += lines.data
        if held.problem or lines.problem or len(self._data) > self.syntax.max_line:
            held.problem = too_long(self.syntax.max_line)
            del self._data[WINDOW:]


def new_cutter(
    syntax: Syntax, start: Position | None = None, head: bytes = b"", before: bytes = b""
) -> LineCutter:
    kind = CsvCutter if syntax.csv else RecordCutter if syntax.record_start else LineCutter
    return kind(syntax, start, head, before)
