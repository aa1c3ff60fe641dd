"""The lanes of a bolt's named streams. `_calls.py` says what a lane is."""

from collections.abc import Iterator
from typing import Any

from anybolt_client._emits import Emit, Lineage, Route, pack_u32s
from anybolt_client._outbox import Streams
from anybolt_client.tuples import Arrival


class SideLanes:
    """In `cells`, each row is followed by the number of the call that emitted it."""

    def __init__(self, streams: Streams) -> None:
        self._fields = streams.fields
        # Lanes keep no order among themselves, so streams that share a reader have none.
        self.cells: dict[str, list[Any]] = {
            stream: []
            for stream, rivals in streams.rivals.items()
            if stream != "default" and len(rivals) == 1
        }

    def __bool__(self) -> bool:
        return any(self.cells.values())

    def undo(self, call: int) -> None:
        for stream, cells in self.cells.items():
            while cells and cells[-1] == call:
                del cells[-1 - len(self._fields[stream]) :]

    def empty(self, task: int, arrival: Arrival, start: int) -> Iterator[Emit]:
        """Call 0 was on the input at `start`."""
        for stream, cells in self.cells.items():
            if cells:
                emit = Emit(Route(task, stream, self._fields[stream], anchored=True))
                width = len(emit.route.fields)
                calls = cells[width :: width + 1]
                del cells[width :: width + 1]
                emit.cells, emit.count = cells[:], len(calls)
                emit.lineage = Lineage((arrival, start, start + calls[-1] + 1), pack_u32s(calls))
                cells.clear()
                yield emit
