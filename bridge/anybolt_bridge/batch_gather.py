"""Joins a batch client's small frames, since the engine's cost is mostly by the event. No I/O."""

from array import array
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from anybolt_bridge import interleaved
from anybolt_bridge import messages as m
from anybolt_bridge.columns import Column
from anybolt_bridge.streams import INTERLEAVED
from anybolt_bridge.terms import SHARED_LANE, Terms

_MOST_ROWS = 100  # a larger emit is worth a turn of its own
_FURTHEST_BASE = 1 << 30  # from a run's first, so that every offset still fits a u32


class BatchGatherer:
    """Moves emits ahead of acks, but not past the ack of a tuple that they may name."""

    def __init__(self, terms: Terms) -> None:
        self._lanes = terms.lanes()
        self._interleaves = terms.interleaved
        self._runs: dict[tuple[int, str], tuple[tuple[Any, ...], list[m.Emit]]] = {}
        self._acks: list[int] = []
        self._acked_until = 0
        self._events: list[m.Event] = []

    def emit(self, emit: m.Emit) -> None:
        base = emit.base
        has_sets = emit.parents or emit.sizes or emit.repeats
        if emit.count > _MOST_ROWS or emit.stream == INTERLEAVED or (has_sets and _is_wide(emit)):
            self.add(emit)
            return
        if base is not None and base < self._acked_until:
            self._flush()
        lane = emit.task, self._lanes.get(emit.stream, emit.stream)
        kind = base is None, emit.first is None, emit.direct is None, emit.need_task_ids
        shape: tuple[Any, ...] = emit.reject, emit.origin, kind
        if not (self._interleaves and lane[1] == SHARED_LANE and kind[1:] == (True, True, False)):
            shape += emit.stream, len(emit.columns)
        if open_run := self._runs.get(lane):
            run_shape, run = open_run
            if (
                run_shape == shape
                and (emit.first is None or emit.first - run[-1].count == run[-1].first)
                and (base is None or abs(base - (run[0].base or 0)) < _FURTHEST_BASE)
            ):
                run.append(emit)
                return
            self._flush_runs()  # all of them, so that tracked rows keep the order of their serials
        self._runs[lane] = shape, [emit]

    def ack(self, ranges: list[int]) -> None:
        if not ranges:
            return
        acks = self._acks
        if acks and acks[-1] == ranges[0]:
            acks[-1:] = ranges[1:]
        else:
            acks += ranges
        self._acked_until = max(self._acked_until, *ranges)

    def add(self, event: m.Event) -> None:
        """Nothing passes this, either way."""
        self._flush()
        self._events.append(event)

    @property
    def has_events(self) -> bool:
        """Other than emits and acks that more could join."""
        return bool(self._events)

    def take(self) -> list[m.Event]:
        self._flush()
        events, self._events = self._events, []
        return events

    def _flush(self) -> None:
        if self._runs:
            self._flush_runs()
        if self._acks:
            self._events.append(m.Ack(self._acks))
            self._acks, self._acked_until = [], 0

    def _flush_runs(self) -> None:
        self._events += [_joined(run) if run[1:] else run[0] for _, run in self._runs.values()]
        self._runs.clear()


def _is_wide(emit: m.Emit) -> bool:
    """It has many anchors, or far apart."""
    return (
        len(emit.repeats or b"") > 4 * _MOST_ROWS
        or sum(_numbers(emit.sizes, ())) > _MOST_ROWS
        or max(_numbers(emit.parents, ()), default=0) >= _FURTHEST_BASE
    )


def _numbers(packed: bytes | None, default: Sequence[int]) -> Sequence[int]:
    return default if packed is None else array("I", packed)


def _joined(run: list[m.Emit]) -> m.Emit:
    emit = replace(run[0], count=sum([it.count for it in run]), size=sum([it.size for it in run]))
    if len({(it.stream, len(it.columns)) for it in run}) == 1:
        emit.columns = [Column.join(same) for same in zip(*[it.columns for it in run])]
    else:
        emit.stream = INTERLEAVED
        emit.columns = interleaved.interleave([(it.stream, it.count, it.columns) for it in run])
    if emit.direct is not None:
        emit.direct = b"".join([it.direct or b"" for it in run])
    if emit.base is None:
        return emit
    parents: list[int] = []
    sizes: list[int] = []
    repeats: list[int] = []
    for it in run:
        base = it.base or 0
        if it.count == 1 and it.parents is it.sizes is it.repeats is None:  # as below, but quicker
            parents.append(base)
            sizes.append(1)
            repeats.append(1)
            continue
        repeats += (own_repeats := _numbers(it.repeats, [1] * it.count))
        sizes += (own_sizes := _numbers(it.sizes, [1] * len(own_repeats)))
        parents += map(base.__add__, _numbers(it.parents, range(sum(own_sizes))))
    m.set_anchors(emit, parents, sizes, repeats)
    return emit
