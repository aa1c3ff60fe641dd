"""Inputs of several streams that come as one batch: a column of streams, and one of value lists."""

from collections.abc import Callable, Iterator
from itertools import groupby
from operator import call
from typing import Any

from anybolt_bridge.streams import INTERLEAVED, INTERLEAVED_FIELDS
from anybolt_client.tuples import Batch, Tuple, TupleSource, Values, span_of


def _stream_of(tup: Tuple) -> str:
    assert tup._arrival  # noqa: SLF001
    return tup._arrival.streams[tup._index]  # noqa: SLF001


class InterleavedSource(TupleSource):
    """Its tuples each look as they would from their own stream."""

    def __init__(self, component: str, task: int, of_stream: Callable[[str, int], TupleSource]):
        super().__init__(component, INTERLEAVED, task, INTERLEAVED_FIELDS)
        self.tuple_class.stream = property(_stream_of)
        self._of_stream = of_stream

    def rows(self, columns: list[list[Any]], count: int) -> Iterator[Values]:
        streams, lists = columns
        classes = {
            stream: self._of_stream(stream, len(lists[streams.index(stream)])).values_class
            for stream in set(streams)
        }
        return map(call, map(classes.__getitem__, streams), lists)


def runs(batch: Batch) -> Iterator[tuple[str, int, int, list[list[Any]]]]:
    """Each stretch of one stream: where it starts and stops among the arrivals, and its columns."""
    (streams, lists), offset, start = batch.columns, span_of(batch)[1], 0
    for stream, run in groupby(streams):
        stop = start + len(list(run))
        yield stream, offset + start, offset + stop, list(map(list, zip(*lists[start:stop])))
        start = stop
