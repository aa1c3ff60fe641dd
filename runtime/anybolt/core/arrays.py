"""Array types and the few operations that several parts of the core share."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Refs = NDArray[np.uint64]  # ledger references; 0 stands for an untracked tuple
Edges = NDArray[np.uint64]  # random numbers, or the XOR of several
Indexes = NDArray[np.intp]

_Item = TypeVar("_Item", bound=np.generic)


def u32s(packed: bytes) -> Indexes:
    return np.frombuffer(packed, "<u4").astype(np.intp)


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
    runs: Edges = running[ends] ^ running[ends - lengths]
    return runs


def spans(starts: Indexes, lengths: Indexes) -> Indexes:
    """range(start, start + length) for each pair, end to end."""
    ends = lengths.cumsum()
    joined: Indexes = np.arange(ends[-1]) + (starts - ends + lengths).repeat(lengths)
    return joined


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
