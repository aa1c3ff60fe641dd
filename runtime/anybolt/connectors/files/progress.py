"""Gives each line an id, and turns acks of ids into each source's first unacked line. No I/O."""

from bisect import bisect_right
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, TypeVar

from anybolt.connectors.acked_ranges import AckedRanges
from anybolt.connectors.files.lines import Block, Position

Source = TypeVar("Source")


@dataclass(eq=False)
class _Unsettled(Generic[Source]):
    ids: range
    acked: AckedRanges
    block: Block
    source: Source


class Progress(Generic[Source]):
    """Keeps only blocks with unacked lines, so one slow line holds on to nothing after it."""

    def __init__(self) -> None:
        self._next_id = 0
        self._unsettled: list[_Unsettled[Source]] = []
        self._by_source: dict[Source, list[_Unsettled[Source]]] = {}

    def add(self, source: Source, block: Block) -> range:
        ids = range(self._next_id, self._next_id + block.count)
        self._next_id = ids.stop
        entry = _Unsettled(ids, AckedRanges(ids.start), block, source)
        self._unsettled.append(entry)
        self._by_source.setdefault(source, []).append(entry)
        return ids

    def ack(self, start: int, stop: int) -> Source | None:
        """Ack ids that lie in one block. Returns its source if that has moved on."""
        index = bisect_right(self._unsettled, start, key=attrgetter("ids.start")) - 1
        entry = self._unsettled[index]
        siblings = self._by_source[entry.source]
        moved = entry.acked.ack(start, stop) and entry is siblings[0]
        if entry.acked.first_unacked == entry.ids.stop:
            del self._unsettled[index]
            siblings.remove(entry)
            if not siblings:
                del self._by_source[entry.source]
        return entry.source if moved else None

    def first_unacked(self, source: Source) -> Position | None:
        if source not in self._by_source:
            return None
        entry = self._by_source[source][0]
        return entry.block.position(entry.acked.first_unacked - entry.ids.start)
