"""Turns a lane's rows of named streams into emits. No I/O."""

from collections.abc import Iterator, Sequence
from itertools import chain, compress, groupby
from operator import ne
from typing import Any

from anybolt_bridge.streams import INTERLEAVED, INTERLEAVED_FIELDS
from anybolt_client._emits import Emit, Lineage, Route, pack_u32s
from anybolt_client._spans import Arrival
from anybolt_client._streams import Streams

_SHORT_RUN = 100  # Rows that keep to a stream for longer, on average, are not worth interleaving.


def as_emits(
    tagged: list[Any], task: int, streams: Streams, arrival: Arrival, start: int
) -> Iterator[Emit]:
    """`tagged` has three entries for each row: its stream, its values, and its call's number."""

    def emit(stream: str, cells: Iterator[Sequence[Any]], calls: list[int]) -> Emit:
        fields = INTERLEAVED_FIELDS if stream == INTERLEAVED else streams.fields[stream]
        made = Emit(Route(task, stream, fields, anchored=True), count=len(calls))
        made.cells = list(chain.from_iterable(cells))
        made.lineage = Lineage((arrival, start, start + calls[-1] + 1), pack_u32s(calls))
        return made

    every = tagged[::3], tagged[1::3], tagged[2::3]
    present = dict.fromkeys(every[0])
    shared = {it for it in present if len(streams.ordered_with[it].intersection(present)) > 1}
    for group in [*({it} for it in present if it not in shared), *([shared] if shared else [])]:
        names, rows, calls = every
        if len(group) < len(present):
            chosen = bytes(map(group.__contains__, names))
            names, rows, calls = (list(compress(it, chosen)) for it in every)
        if streams.may_interleave and sum(map(ne, names, names[1:])) * _SHORT_RUN > len(names):
            yield emit(INTERLEAVED, zip(names, rows), calls)
            continue
        at = 0
        for stream, run in groupby(names):
            stop = at + len(list(run))
            yield emit(stream, iter(rows[at:stop]), calls[at:stop])
            at = stop
