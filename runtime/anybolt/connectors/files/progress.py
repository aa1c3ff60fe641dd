"""Gives each line an id, and turns acks of ids into each origin's first unacked line. No I/O."""

from bisect import bisect_right
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, TypeVar

from anybolt.connectors.acked_ranges import AckedRanges
from anybolt.connectors.files.lines import Block, Position

Origin = TypeVar("Origin")


@dataclass(eq=False)
class _Unsettled(Generic[Origin]):
    ids: range
    acked: AckedRanges
    block: Block
    origin: Origin


class Progress(Generic[Origin]):
    """Keeps only blocks with unacked lines, so one slow line holds on to nothing after it."""

    def __init__(self) -> None:
        self._next_id = 0
        self._unsettled: list[_Unsettled[Origin]] = []
        self._by_origin: dict[Origin, list[_Unsettled[Origin]]] = {}

    def add(self, origin: Origin, block: Block) -> range:
        ids = range(self._next_id, self._next_id + block.count)
        self._next_id = ids.stop
        entry = _Unsettled(ids, AckedRanges(ids.start), block, origin)
        self._unsettled.append(entry)
        self._by_origin.setdefault(origin, []).append(entry)
        return ids

    def ack(self, start: int, stop: int) -> Origin | None:
        """Ack ids that lie in one block. Return its origin if the first unacked line has moved."""
        index = bisect_right(self._unsettled, start, key=attrgetter("ids.start")) - 1
        entry = self._unsettled[index]
        siblings = self._by_origin[entry.origin]
        moved = entry.acked.ack(start, stop) and entry is siblings[0]
        if entry.acked.first_unacked == entry.ids.stop:
            del self._unsettled[index]
            siblings.remove(entry)
            if not siblings:
                del self._by_origin[entry.origin]
        return entry.origin if moved else None

    def first_unacked(self, origin: Origin) -> Position | None:
        if origin not in self._by_origin:
            return None
        entry = self._by_origin[origin][0]
        return entry.block.position(entry.acked.first_unacked - entry.ids.start)
