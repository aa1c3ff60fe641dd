"""Array types and the few operations that several parts of the core share."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Refs = NDArray[np.uint64]  # each names a tuple's tree in a ledger; see acking/ledger.py
Edges = NDArray[np.uint64]  # random numbers, or the XOR of several
Indexes = NDArray[np.intp]
Serials = NDArray[np.int64]
Mask = NDArray[np.bool_]

SLOT_BITS = 26
SLOT_MASK = np.uint64((1 << SLOT_BITS) - 1)  # a reference to slot 0 stands for no tree
# With this bit, the worker keeps the tuple and retries it where it fails. Children inherit it.
RETRIED = np.uint64(1 << 45)
# Two such references with no tree. Only the first kind may be left unacked, as Storm allows.
UNTRACKED = RETRIED
DETACHED = RETRIED | np.uint64(1 << SLOT_BITS)

_COUNTING = np.arange(1 << 15)
_COUNTING.flags.writeable = False

_Item = TypeVar("_Item", bound=np.generic)


def has_tree(refs: Refs) -> Mask:
    found: Mask = (refs & SLOT_MASK) != 0
    return found


def is_retried(refs: Refs) -> Mask:
    found: Mask = (refs & RETRIED) != 0
    return found


def u32s(packed: bytes) -> Indexes:
    return np.frombuffer(packed, "<u4").astype(np.intp)


def packed_u32s(numbers: Indexes | list[int]) -> bytes:
    return np.asarray(numbers, "<u4").tobytes()


def counting(count: int) -> Indexes:
    """`np.arange`, which is slow, but not to be written to."""
    return _COUNTING[:count] if count <= len(_COUNTING) else np.arange(count)


def grown(array: NDArray[_Item], size: int) -> NDArray[_Item]:
    larger = np.zeros(size, array.dtype)
    larger[: len(array)] = array
    return larger


def split_by(labels: NDArray[Any]) -> Iterator[tuple[int, slice | Indexes]]:
    """Each distinct label, with the positions that have it, in their order."""
    if len(labels) == 1 or not np.count_nonzero(labels != labels[0]):
        yield int(labels[0]), slice(None)
        return
    order = labels.argsort(kind="stable")
    ordered = labels[order]
    starts = [0, *((ordered[1:] != ordered[:-1]).nonzero()[0] + 1).tolist()]
    for label, start, stop in zip(ordered[starts].tolist(), starts, [*starts[1:], len(order)]):
        yield label, order[start:stop]


def xor_runs(values: Edges, lengths: Indexes) -> Edges:
    """The XOR of each consecutive run of values. A run may be empty."""
    running = np.zeros(len(values) + 1, np.uint64)
    np.bitwise_xor.accumulate(values, out=running[1:])
    ends = lengths.cumsum()
    combined: Edges = running[ends] ^ running[ends - lengths]
    return combined


def spans(starts: Indexes, lengths: Indexes) -> Indexes:
    """range(start, start + length) for each pair, end to end."""
    ends = lengths.cumsum()
    joined: Indexes = np.arange(lengths.sum()) + (starts - ends + lengths).repeat(lengths)
    return joined


def runs(numbers: Indexes) -> list[Indexes]:
    """Ascending numbers, cut wherever one is missing."""
    return np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)


def connected(size: int, one: Indexes, other: Indexes) -> Indexes:
    """A label for each of `size` nodes. Those that the pairs link, at any remove, share one."""
    labels = np.arange(size)
    while (apart := labels[one] != labels[other]).any():
        one, other = one[apart], other[apart]
        ends = labels[one], labels[other]
        np.minimum.at(labels, np.maximum(*ends), np.minimum(*ends))
        while not np.array_equal(labels, shorter := labels[labels]):
            labels = shorter
    return labels


def as_ranges(serials: NDArray[np.int64]) -> list[int]:
    """Distinct serials as the wire's [start, stop, ...]."""
    if len(serials) == 1:
        return [serial := serials.item(), serial + 1]
    serials = np.sort(serials)
    gaps = (serials[1:] != serials[:-1] + 1).nonzero()[0]
    bounds = np.empty(2 * len(gaps) + 2, np.int64)
    bounds[0], bounds[-1] = serials[0], serials[-1] + 1
    bounds[1:-1:2], bounds[2:-1:2] = serials[gaps] + 1, serials[gaps + 1]
    ranges: list[int] = bounds.tolist()
    return ranges
