"""Lines that are read and parsed, but not yet emitted. No I/O."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, TypeVar

from anybolt.connectors.files.lines import Block, Position
from anybolt.connectors.files.parsing import Accepted, Parsed, Rejected

Source = TypeVar("Source")


@dataclass
class _Waiting(Generic[Source]):
    source: Source
    block: Block
    parsed: Parsed
    taken: int = 0  # of the block's lines


class Backlog(Generic[Source]):
    """It gives out each source's lines from the front, so one position tells what has left."""

    def __init__(self) -> None:
        self._waiting: deque[_Waiting[Source]] = deque()

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, source: Source, block: Block, parsed: Parsed) -> None:
        self._waiting.append(_Waiting(source, block, parsed))

    def take(self, count: int) -> tuple[Source, list[Accepted | Rejected]]:
        """What comes of the next lines of one block, which is nothing if they are all skipped."""
        first = self._waiting[0]
        start, rows = first.taken, first.parsed.rows
        if first.parsed.rejected:
            first.taken = min(start + count, first.block.count)
        else:  # Skipped lines do not count, since they may be nearly all.
            stop = bisect_left(rows, start) + count
            first.taken = rows[stop] if stop < len(rows) else first.block.count
        if first.taken == first.block.count:
            self._waiting.popleft()
        return first.source, list(_pieces(first.parsed, start, first.taken))

    def sizes(self) -> Iterator[tuple[Source, int]]:
        """How many bytes of each block are left."""
        for it in self._waiting:
            gone = it.block.offsets[it.taken] - it.block.start.offset if it.taken else 0
            yield it.source, len(it.block.data) - gone

    def first_position(self, source: Source) -> Position | None:
        for waiting in self._waiting:
            if waiting.source is source:
                return waiting.block.position(waiting.taken)
        return None


def _pieces(parsed: Parsed, start: int, stop: int) -> Iterator[Accepted | Rejected]:
    low, high = bisect_left(parsed.rows, start), bisect_left(parsed.rows, stop)
    if high - low == len(parsed.rows) > 0:
        yield Accepted(parsed.columns, high)
    elif low < high:
        yield Accepted([column[low:high] for column in parsed.columns], high - low)
    low, high = (bisect_left(parsed.rejected, at, key=attrgetter("row")) for at in (start, stop))
    yield from parsed.rejected[low:high]
