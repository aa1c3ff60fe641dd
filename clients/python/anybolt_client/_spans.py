"""Which of a bolt's inputs have a verdict. No I/O."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, TypeAlias

# An input's status: OPEN until it has a verdict, then ACKED or FAILED until that is SENT.
OPEN, ACKED, FAILED, SENT = range(4)


@cache
def _runs_of(statuses: tuple[int, ...]) -> re.Pattern[bytes]:
    return re.compile(b"[%s]+" % bytes(statuses))


class Arrival:
    """The wire ids and the status of tuples that came together. A Span is a range of them."""

    __slots__ = ("after", "ids", "number", "origin", "status", "streams")

    def __init__(self, ids: Sequence[Any], number: int | None = None, after: int = 0) -> None:
        self.ids = ids
        self.number, self.after = number, after  # An exact sink's, for the first tuple.
        self.origin: int | None = None
        self.streams: Sequence[str] = ()  # Each tuple's, if they are interleaved.
        self.status = bytearray(len(ids))


Span: TypeAlias = tuple[Arrival, int, int]
Spans: TypeAlias = tuple[Span, ...]


def having(spans: Iterable[Span], *statuses: int) -> Spans:
    """The parts of these spans that have one of these statuses."""
    find = _runs_of(statuses).finditer
    return tuple(
        [
            (arrival, run.start(), run.end())
            for arrival, start, stop in spans
            for run in find(arrival.status, start, stop)
        ]
    )


def move(spans: Iterable[Span], new: int, *old: int) -> Spans:
    """Give a new status to the tuples that have one of the old ones, and return those."""
    find = _runs_of(old).finditer
    moved = []
    for arrival, start, stop in spans:
        for run in find(arrival.status, start, stop):
            first, last = run.span()
            arrival.status[first:last] = bytes((new,)) * (last - first)
            moved.append((arrival, first, last))
    return tuple(moved)


def _masks(spans: Iterable[Span]) -> dict[Arrival, bytearray]:
    masks: dict[Arrival, bytearray] = {}
    for arrival, start, stop in spans:
        if arrival not in masks:
            masks[arrival] = bytearray(len(arrival.status))
        masks[arrival][start:stop] = b"\1" * (stop - start)
    return masks


def union(spans: Iterable[Span]) -> Spans:
    """Each of these tuples once, in as few spans as can be."""
    find = _runs_of((1,)).finditer
    return tuple(
        (arrival, *run.span()) for arrival, mask in _masks(spans).items() for run in find(mask)
    )


def without(spans: Iterable[Span], others: Iterable[Span]) -> Spans:
    masks, find = _masks(others), _runs_of((0,)).finditer
    kept = []
    for arrival, start, stop in spans:
        if arrival in masks:
            kept += [(arrival, *run.span()) for run in find(masks[arrival], start, stop)]
        else:
            kept.append((arrival, start, stop))
    return tuple(kept)


def size_of(spans: Iterable[Span]) -> int:
    return sum(stop - start for _, start, stop in spans)
