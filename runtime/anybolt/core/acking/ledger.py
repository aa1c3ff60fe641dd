"""The XOR ledger: one slot for each tree that is still open, all in arrays.

A reference is 64 bits: worker, MARK, the worker's incarnation, RETRIED, a generation, and the slot.
Only the current reference to a slot has any effect, so nothing late can touch a newer tree.
"""

from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import RETRIED, SLOT_BITS, SLOT_MASK, Edges, Indexes, Refs, grown, split_by

MAX_WORKERS = 1 << 10
WORKER_SHIFT = np.uint64(54)
MARK = np.uint64(1 << 53)  # a trace follows this tree
_INCARNATION_SHIFT = 46
_INCARNATIONS = 1 << 7
_GENERATION_STEP = np.uint64(1 << SLOT_BITS)
_GENERATION_AND_SLOT = RETRIED - np.uint64(1)
_SLOT_MASK = int(SLOT_MASK)
_WORTH_MERGING = 500
NEVER = 1e300  # when a retried tree is due. Its tuples time out one by one, at their bolts

Owner = TypeVar("Owner")


def opener_of(ref: int) -> tuple[int, int]:
    """The worker that opened a tree, and its incarnation."""
    return ref >> int(WORKER_SHIFT), (ref >> _INCARNATION_SHIFT) % _INCARNATIONS


class Ledger(Generic[Owner]):
    """Trees are opened in blocks. Each comes back once, as its block's owner and its row there."""

    def __init__(self, worker: int, incarnation: int) -> None:
        self._prefix = np.uint64(
            worker << int(WORKER_SHIFT) | incarnation % _INCARNATIONS << _INCARNATION_SHIFT
        )
        # Slot 0 is never used, and no reference equals its entry, so 0 can mean "untracked".
        self._refs: Refs = np.ones(1, np.uint64)  # a free slot has its next tree's reference
        self._values: Edges = np.zeros(1, np.uint64)
        self._due = np.full(1, np.inf)
        self._blocks: Indexes = np.zeros(1, np.intp)
        self._rows: Indexes = np.zeros(1, np.intp)
        self._scratch: Indexes = np.zeros(1, np.intp)
        self._free: Indexes = np.zeros(1, np.intp)
        self._free_count = 0
        self._owners: dict[int, Owner] = {}
        self._still_open: dict[int, int] = {}
        self._next_block = 0

    def __len__(self) -> int:
        return len(self._refs) - 1 - self._free_count

    def open(self, owner: Owner, values: Edges, due: float) -> Refs:
        count = len(values)
        if count > self._free_count:
            self._grow(count)
        self._free_count -= count
        slots = self._free[self._free_count : self._free_count + count]
        block = self._next_block = self._next_block + 1
        self._owners[block], self._still_open[block] = owner, count
        self._values[slots] = values
        self._due[slots] = due
        if due == NEVER:
            self._refs[slots] |= RETRIED
        self._blocks[slots] = block
        self._rows[slots] = np.arange(count)
        return self._refs[slots]

    def mark(self, refs: Refs) -> Refs:
        """New references for trees that were just opened. No tuple may have the old ones."""
        self._refs[self._open_slots(refs)] |= MARK
        return refs | MARK

    def xor(self, refs: Refs, edges: Edges) -> list[tuple[Owner, Indexes]]:
        """Close and return the trees that this completes."""
        if len(refs) == 1:  # the same as below, in a fifth of the time
            ref, slot = refs.item(), refs.item() & _SLOT_MASK
            if slot >= len(self._refs) or self._refs.item(slot) != ref:
                return []
            self._values[slot] = value = self._values.item(slot) ^ edges.item()
            return [] if value else self._close(np.array([slot]))
        if len(refs) > _WORTH_MERGING:  # neighbours often share a tree
            is_last = np.ones(len(refs), np.bool_)
            np.not_equal(refs[1:], refs[:-1], out=is_last[:-1])
            if 2 * np.count_nonzero(is_last) < len(refs):
                lasts = is_last.nonzero()[0]  # `reduceat` takes over twice as long
                refs, edges = refs.take(lasts), np.bitwise_xor.accumulate(edges).take(lasts)
                edges[1:] ^= edges[:-1].copy()
        slots, current = self._slots(refs)
        if np.count_nonzero(current) != len(slots):
            slots, edges = slots[current], edges[current]
        np.bitwise_xor.at(self._values, slots, edges)
        return self._close(slots[self._values[slots] == 0])

    def close(self, refs: Refs) -> list[tuple[Owner, Indexes]]:
        return self._close(self._open_slots(refs))

    def renew(self, refs: Refs, due: float) -> list[tuple[Owner, Indexes]]:
        slots = self._open_slots(refs)
        self._due[slots] = due
        return self._by_owner(self._distinct(slots))

    def find(self, refs: Refs) -> list[tuple[Owner, Indexes]]:
        return self._by_owner(self._distinct(self._open_slots(refs)))

    def due_by(self, time: float) -> Refs:
        due: Refs = self._refs[(self._due <= time) & (self._due != np.inf)]
        return due

    def are_due(self, refs: Refs, time: float) -> NDArray[np.bool_]:
        slots, current = self._slots(refs)
        return current & (self._due.take(slots, mode="clip") <= time)

    def _slots(self, refs: Refs) -> tuple[Indexes, NDArray[np.bool_]]:
        slots = (refs & SLOT_MASK).view(np.intp)
        # A slot from an earlier incarnation may lie past the end. Clipped, it matches nothing.
        return slots, self._refs.take(slots, mode="clip") == refs

    def _open_slots(self, refs: Refs) -> Indexes:
        slots, current = self._slots(refs)
        open_slots: Indexes = slots[current]
        return open_slots

    def _distinct(self, slots: Indexes) -> Indexes:
        if len(slots) < 2:
            return slots
        positions = np.arange(len(slots))
        self._scratch[slots] = positions  # of several writes to one slot, only one stays
        distinct: Indexes = slots[self._scratch[slots] == positions]
        return distinct

    def _by_owner(self, slots: Indexes) -> list[tuple[Owner, Indexes]]:
        if not len(slots):
            return []
        rows = self._rows[slots]
        return [(self._owners[block], rows[at]) for block, at in split_by(self._blocks[slots])]

    def _close(self, slots: Indexes) -> list[tuple[Owner, Indexes]]:
        if not len(slots):
            return []
        slots = self._distinct(slots)
        rows = self._rows[slots]
        closed = []
        for block, at in split_by(self._blocks[slots]):
            closed.append((self._owners[block], block_rows := rows[at]))
            self._still_open[block] -= len(block_rows)
            if not self._still_open[block]:
                del self._owners[block], self._still_open[block]
        later = (self._refs[slots] + _GENERATION_STEP) & _GENERATION_AND_SLOT
        self._refs[slots] = later | self._prefix
        self._due[slots] = np.inf
        self._free[self._free_count : self._free_count + len(slots)] = slots
        self._free_count += len(slots)
        return closed

    def _grow(self, needed: int) -> None:
        old = len(self._refs)
        size = min(max(2 * old, old + needed, 1024), 1 << SLOT_BITS)
        if size - old + self._free_count < needed:
            raise MemoryError(f"more than {size:,} tuples are pending in one worker")
        self._refs, self._values = grown(self._refs, size), grown(self._values, size)
        self._blocks, self._rows = grown(self._blocks, size), grown(self._rows, size)
        self._due, self._free = grown(self._due, size), grown(self._free, size)
        self._scratch = np.zeros(size, np.intp)
        self._refs[old:] = np.arange(old, size, dtype=np.uint64) | self._prefix
        self._due[old:] = np.inf
        self._free[self._free_count : self._free_count + size - old] = np.arange(old, size)
        self._free_count += size - old
