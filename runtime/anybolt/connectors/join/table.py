"""The rows that wait on one side of a join. Each change goes to memory and to state together."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anybolt.connectors.join.index import Index
from anybolt.connectors.join.rows import Mask, Places, Rows, enlarged, keys_in, rows_of
from anybolt.connectors.join.stored import OldRow, Shelf
from anybolt.core.arrays import spans

BLOCK_ROWS = 1024  # A block's status is written whole, so this bounds the cost of one change.
_SPARSE = 8  # A block is replaced once no more than one in so many of its rows wait.
_FEWEST_SLOTS_TO_FREE = 1024
_MARKS = np.dtype([("block", np.int64), ("waits", np.bool_), ("paired", np.bool_)])


@dataclass(slots=True)
class _Block:
    """Rows that were stored together. They fill consecutive slots, the earliest first."""

    start: int
    size: int
    gone: int = 0


class Table:
    def __init__(self, shelf: Shelf, fields: Sequence[str], key: Sequence[str]) -> None:
        self.shelf, self.index = shelf, Index()
        self._fields, self._key = fields, key
        self.rows = self._rows_of([], {field: [] for field in fields})  # by slot
        self._marks = np.empty(0, _MARKS)  # likewise
        self._used = self._unneeded = 0  # slots, and those of them whose block is deleted
        self._blocks: dict[int, _Block] = {}
        self._due: list[tuple[float, int]] = []  # a heap of each block's next time, and its number
        self._restore()
        self._next_number = max(self._blocks, default=-1) + 1

    @property
    def earliest(self) -> float:
        return self._due[0][0] if self._due else math.inf

    @property
    def latest(self) -> float:
        return float(self.rows.floats[: self._used].max(initial=-math.inf))

    def waits(self, slots: Places) -> Mask:
        return self._marks["waits"][slots]

    def add(self, rows: Rows, paired: Mask) -> None:
        order = np.argsort(rows.floats, kind="stable")
        rows, paired, blocks = rows.take(order), paired[order], {}
        for start in range(0, rows.size, BLOCK_ROWS):
            part = rows.part(start, start + BLOCK_ROWS)
            columns = dict(zip(self._fields, part.columns.tolist()))
            self.shelf.write(self._next_number, part.times.tolist(), columns)
            blocks[self._next_number] = _Block(self._used + start, part.size)
            self._next_number += 1
        self._append(rows, paired, blocks)
        for number in blocks if paired.any() else ():
            self._write_status(number)

    def add_old(self, old: list[OldRow]) -> None:
        columns = {field: [row.values.get(field) for row in old] for field in self._fields}
        rows = self._rows_of([row.time for row in old], columns)
        self.add(rows, np.array([row.paired for row in old], np.bool_))

    def mark_paired(self, slots: Places) -> None:
        slots = slots[~self._marks["paired"][slots]]
        self._marks["paired"][slots] = True
        for number in set(self._marks["block"][slots].tolist()):
            self._write_status(number)

    def remove_before(self, horizon: float, most: int) -> tuple[Rows, Mask]:
        """Remove about `most` rows at most. Return them, and which have had a partner."""
        starts, sizes, count = [], [], 0
        moving: list[int] = []
        while self.earliest < horizon and count < most:
            number = heapq.heappop(self._due)[1]
            block = self._blocks[number]
            start, stop = block.start + block.gone, block.start + block.size
            size = int(self.rows.floats[start:stop].searchsorted(horizon))
            starts.append(start)
            sizes.append(size)
            count += size
            block.gone += size
            if (block.size - block.gone) * _SPARSE > block.size:
                self._write_status(number)
                self._schedule(number)
            else:  # A few times far ahead must not keep all the rows that came with them.
                moving += range(start + size, stop)
                self._unneeded += self._blocks.pop(number).size
                self.shelf.delete(number)
        removed = self._take(spans(np.array(starts, np.int64), np.array(sizes, np.int64)))
        if moving:
            self.add(*self._take(np.array(moving)))
        if self._unneeded > max(self._used // 2, _FEWEST_SLOTS_TO_FREE):
            self._free_slots()
        return removed

    def _take(self, slots: Places) -> tuple[Rows, Mask]:
        self._marks["waits"][slots] = False
        return self.rows.take(slots), self._marks["paired"][slots]

    def _rows_of(self, times: list[float], columns: dict[str, list[Any]]) -> Rows:
        keys = keys_in({field: columns[field] for field in self._key}).canonical
        return rows_of(np.array(times, object), keys, list(columns.values()))

    def _restore(self) -> None:
        times: list[float] = []
        columns: dict[str, list[Any]] = {field: [] for field in self._fields}
        blocks, bitmaps, first_bits = {}, bytearray(), []
        for stored in self.shelf.blocks():
            size = len(stored.times)
            blocks[stored.number] = _Block(len(times), size, stored.gone)
            times += stored.times
            for field, column in columns.items():  # The input may have other fields by now.
                column += stored.columns.get(field) or [None] * size
            first_bits.append(8 * len(bitmaps))
            bitmaps += stored.paired
        if blocks:
            bits = spans(np.array(first_bits), np.array([it.size for it in blocks.values()]))
            paired = np.unpackbits(np.frombuffer(bitmaps, np.uint8))[bits].astype(np.bool_)
            self._append(self._rows_of(times, columns), paired, blocks)

    def _append(self, rows: Rows, paired: Mask, blocks: dict[int, _Block]) -> None:
        start, stop = self._used, self._used + rows.size
        if stop > self.rows.size:
            self.rows = Rows(*(enlarged(array, start, 2 * stop) for array in self.rows))
            self._marks = enlarged(self._marks, start, 2 * stop)
        self.rows.points[start:stop], self.rows.cells[:, start:stop] = rows
        marks = self._marks[start:stop]
        marks["block"] = np.repeat(list(blocks), [block.size for block in blocks.values()])
        marks["waits"], marks["paired"] = True, paired
        self._used = stop
        self.index.append(rows.points)
        self._blocks |= blocks
        for number, block in blocks.items():
            if block.gone:
                self._marks["waits"][block.start : block.start + block.gone] = False
            self._schedule(number)

    def _schedule(self, number: int) -> None:
        block = self._blocks[number]
        heapq.heappush(self._due, (self.rows.floats.item(block.start + block.gone), number))

    def _write_status(self, number: int) -> None:
        block = self._blocks[number]
        paired = self._marks["paired"][block.start : block.start + block.size]
        self.shelf.write_status(number, block.gone, np.packbits(paired).tobytes())

    def _free_slots(self) -> None:
        kept = np.isin(self._marks["block"][: self._used], list(self._blocks))
        slots = np.flatnonzero(kept)
        self.rows, self._marks = self.rows.take(slots), self._marks[slots]
        self.index.keep(kept)
        self._used = self._unneeded = 0
        for block in self._blocks.values():
            block.start = self._used
            self._used += block.size
