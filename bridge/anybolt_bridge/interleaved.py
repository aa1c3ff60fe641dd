"""Rows of several streams in one batch, for a bolt that keeps changing between them.

Such a batch is on the stream INTERLEAVED. One column has each row's own stream, and the other its
values as a list. So it can be cut, joined, tracked and stored as any other.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, groupby
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from anybolt_bridge.columns import Column, Rows
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.streams import INTERLEAVED


class _AnyList(msgspec.Struct, array_like=True, gc=False):
    pass


_encode = msgspec.msgpack.Encoder().encode
_as_texts = msgspec.msgpack.Decoder(list[str]).decode
_skim_lists = msgspec.msgpack.Decoder(list[_AnyList]).decode
_split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
_split_lists = msgspec.msgpack.Decoder(list[tuple[msgspec.Raw, ...]]).decode


def check(columns: Sequence[Column]) -> None:
    """Raise BadValueError unless these packed columns are such a pair."""
    try:
        streams, lists = columns
        if INTERLEAVED in _as_texts(streams.packed()):
            raise ValueError
        _skim_lists(lists.packed())
    except (ValueError, msgspec.DecodeError) as error:
        raise BadValueError("it needs a column of streams and a column of lists") from error


def interleave(parts: Sequence[tuple[str, int, list[Column]]]) -> list[Column]:
    """Join packed rows, each part with its stream and its count."""
    streams: list[str] = []
    lists: list[tuple[Any, ...]] = []
    for stream, count, columns in parts:
        streams += [stream] * count
        lists += zip(*[_split(it.packed()) for it in columns]) if columns else [()] * count
    return [Column(_encode(streams)), Column(_encode(lists))]


def counts(stream: str, rows: Rows) -> Iterable[tuple[str, int]]:
    """How many rows of each stream any batch has."""
    return Counter(_streams(rows)).items() if stream == INTERLEAVED else ((stream, rows.count),)


def by_stream(rows: Rows) -> Iterator[tuple[str, NDArray[np.intp], Rows]]:
    """Each stream, with the places of its rows, and those rows in columns of their own."""
    streams, lists = _streams(rows), _lists(rows)
    for stream in dict.fromkeys(streams):
        chosen = bytes(map(stream.__eq__, streams))
        places, own = np.frombuffer(chosen, np.bool_).nonzero()[0], list(compress(lists, chosen))
        widths = set(map(len, own))  # several only if the client has made a mistake
        for width in widths:
            fits = [len(it) == width for it in own] if len(widths) > 1 else None
            part = own if fits is None else list(compress(own, fits))
            yield stream, places if fits is None else places[fits], _in_columns(part, rows)


def runs(stream: str, rows: Rows) -> Iterator[tuple[str, int, Rows]]:
    """Each stretch of one stream in any batch, in their order, with the place of its first row."""
    if stream != INTERLEAVED:
        yield stream, 0, rows
        return
    lists, start = _lists(rows), 0
    for (own, _), run in groupby(zip(_streams(rows), map(len, lists))):
        stop = start + len(list(run))
        yield own, start, _in_columns(lists[start:stop], rows)
        start = stop


def _streams(rows: Rows) -> list[str]:
    column = rows.columns[0]
    return _as_texts(column.packed()) if column.listed is None else column.listed


def _lists(rows: Rows) -> Sequence[Sequence[Any]]:
    column = rows.columns[1]
    return _split_lists(column.packed()) if column.listed is None else column.listed


def _in_columns(lists: Sequence[Sequence[Any]], among: Rows) -> Rows:
    if among.columns[1].listed is None:
        columns = [Column(_encode(values)) for values in zip(*lists)]
    else:
        columns = [Column(values=list(values)) for values in zip(*lists)]
    return Rows(len(lists), columns, among.row_bytes)
