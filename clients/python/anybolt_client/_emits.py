"""Emitted rows while they wait to be sent."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple, TypeAlias

from anybolt_bridge.values import unpack
from anybolt_client._spans import Span, Spans

CLOSED = -1  # The width of a lane that takes no rows. `_lane.py` says what a lane is.

# Values, the inputs that caused them, a direct emit's target and a tracked emit's id.
Row: TypeAlias = tuple[Sequence[Any], Spans, int | None, Any]


def pack_u32s(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers)


def unpack_u32s(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 4}I", data)


def untag(lane: list[Any], width: int) -> tuple[list[Any], list[Any]]:
    """Take out rows that are each followed by a tag. Return their values, and the tags."""
    cells = lane[:]
    del lane[: len(cells)]  # Another thread may have added more.
    tags = cells[width :: width + 1]
    del cells[width :: width + 1]
    return cells, tags


def rows_per_call(marks: Sequence[int], width: int) -> bytes:
    """Turn the running count of cells after each call into u32s: the rows that each added."""
    # The totals are read as the base-2**32 digits of one integer, so that one subtraction and one
    # division do them all. They never fall and are multiples of the width, so no digit borrows.
    totals = pack_u32s(marks)
    added = int.from_bytes(totals, "little") - (int.from_bytes(totals[:-4], "little") << 32)
    return (added // width).to_bytes(len(totals), "little")


class Route(NamedTuple):
    """What all the rows of one frame have in common."""

    task: int
    stream: str
    fields: tuple[str, ...]
    anchored: bool = False
    tracked: bool = False
    direct: bool = False
    reject: str | None = None
    origin: str | None = None


class Lineage(NamedTuple):
    """Which input of a span each row is anchored to, as `parents` or `repeats` in packed u32s."""

    span: Span
    parents: bytes | None = None
    repeats: bytes | None = None

    def sets(self) -> Iterator[tuple[Spans, int]]:
        arrival, start, stop = self.span
        offsets = unpack_u32s(self.parents) if self.parents else range(stop - start)
        counts = unpack_u32s(self.repeats) if self.repeats else repeat(1)
        for offset, count in zip(offsets, counts):
            if count:
                yield ((arrival, start + offset, start + offset + 1),), count


class Emit:
    """Rows on one route. Their values are in `cells`, row after row, or else already `packed`."""

    def __init__(self, route: Route, rows: Iterable[Row] = (), count: int = 0) -> None:
        self.route = route
        self.count = count
        self.cells: list[Any] = []
        self.packed: list[bytes] | None = None
        self.lineage: Lineage | None = None
        self.causes: list[Spans] = []
        self.repeats: list[int] = []
        self.targets: list[int] = []
        self.ids: Any = []
        self.reply: list[list[int]] | None = None  # Gets the task ids, if a caller waits for them.
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        values, cause, target, tup_id = row
        self.count += 1
        self.cells += values
        if self.causes and (cause is self.causes[-1] or cause == self.causes[-1]):
            self.repeats[-1] += 1
        else:
            self.causes.append(cause)
            self.repeats.append(1)
        if target is not None:
            self.targets.append(target)
        if self.route.tracked:
            self.ids.append(tup_id)

    def columns(self) -> list[list[Any]]:
        if self.packed is not None:
            return [unpack(column) for column in self.packed]
        width = len(self.route.fields)
        return [self.cells] if width == 1 else [self.cells[at::width] for at in range(width)]

    def sets(self) -> Iterable[tuple[Spans, int]]:
        """Each set of inputs, with how many consecutive rows it caused."""
        if self.lineage:
            return self.lineage.sets()
        return zip(self.causes, self.repeats) if self.causes else [((), self.count)]

    def each_cause(self) -> Iterator[Spans]:
        return chain.from_iterable(repeat(cause, count) for cause, count in self.sets())

    def rows(self) -> list[Row]:
        values = zip(*self.columns()) if self.route.fields else repeat(())
        ids = self.ids if self.route.tracked else repeat(None)
        return list(zip(values, self.each_cause(), self.targets or repeat(None), ids))


# A whole emit, or one row that may join others on its route.
Staged: TypeAlias = Emit | tuple[Route, Row]
