"""All that one worker has for another after a turn, as one message. Columns stay packed."""

from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
from msgspec import Struct

from anybolt.cluster import wire
from anybolt.core.arrays import Refs
from anybolt.core.batch import Batch
from anybolt.core.failure import Failure
from anybolt.core.peers import (
    Acks,
    Confirmed,
    Fails,
    Marker,
    PartStored,
    PeerMessage,
    Renewals,
    Taken,
    TimeMail,
    TimeMailRead,
    TimeNews,
    TreesLost,
)
from anybolt.core.records import Origin
from anybolt_bridge.columns import PackedRows


class Label(Struct, array_like=True):
    sender: int
    incarnation: int
    address: str  # the sender's
    receiver: tuple[int, int]  # its index and incarnation
    number: int  # from 0, on this link
    gaps: int  # how often the sender has found frames missing that came the other way


class _Batch(Struct, array_like=True):
    task: int
    component: str
    stream: str
    source_task: int
    columns: list[bytes | tuple[bytes]]  # wrapped, if it is not strict msgpack
    refs: bytes
    edges: bytes
    cohort: int
    origin: Origin | None


class PeerFrame(Struct, array_like=True):
    label: Label
    batches: list[_Batch]
    taken: dict[int, int]
    acked: tuple[bytes, bytes]
    renewed: bytes
    fails: list[tuple[bytes | int, bytes]]  # a number is that of a `TreesLost`
    confirmed: list[int]
    time_news: list[TimeNews]
    time_news_read: int
    stored: list[int]  # the checkpoints whose part the sender has stored
    marker: int  # if not 0, that checkpoint's marker follows all of the above


_encode = msgspec.msgpack.Encoder().encode
read = msgspec.msgpack.Decoder(PeerFrame).decode


def pack(label: Label, messages: Iterable[PeerMessage]) -> bytes:
    """Only the last message may be a marker."""
    batches, refs, edges, renewed, confirmed, stored, marker = [], [], [], [], [], [], 0
    taken: Counter[int] = Counter()
    news, news_read = [], 0
    fails: list[tuple[bytes | int, bytes]] = []
    for message in messages:
        match message:
            case Batch():
                batches.append(_pack_batch(message))
            case Taken():
                taken[message.task] += message.count
            case Acks():
                refs.append(_bytes(message.refs))
                edges.append(_bytes(message.edges))
            case Renewals():
                renewed.append(_bytes(message.refs))
            case Fails():
                fails.append((_bytes(message.refs), wire.encode(message.failure)))
            case TreesLost():
                fails.append((message.number, wire.encode(message.failure)))
            case Confirmed():
                confirmed.append(message.number)
            case TimeMail():
                news.append(message.news)
            case TimeMailRead():
                news_read += message.count
            case PartStored():
                stored.append(message.number)
            case Marker():
                marker = message.number
    acked = b"".join(refs), b"".join(edges)
    acking = acked, b"".join(renewed), fails, confirmed
    return _encode(PeerFrame(label, batches, taken, *acking, news, news_read, stored, marker))


def unpack(frame: PeerFrame) -> Iterator[PeerMessage]:
    peer = frame.label.sender
    # Fails go first, so that no ack that was sent after one can complete its tree.
    for refs, packed in frame.fails:
        failure = msgspec.convert(wire.decode(packed), Failure)
        yield (
            TreesLost(failure, peer, refs)
            if isinstance(refs, int)
            else Fails(_array(refs), failure)
        )
    for it in frame.batches:
        trees = _array(it.refs)
        rows = PackedRows(len(trees), it.columns).unpacked()
        sender = it.component, it.stream, it.source_task
        edges = _array(it.edges)
        yield Batch(it.task, *sender, rows, trees, edges, it.cohort, peer, 0.0, it.origin)
    for number in frame.confirmed:  # after the batches, which may hold a finish from before it
        yield Confirmed(peer, number)
    for task, count in frame.taken.items():
        yield Taken(task, count)
    if frame.acked[0]:
        yield Acks(*map(_array, frame.acked))
    if frame.renewed:
        yield Renewals(_array(frame.renewed))
    for news in frame.time_news:  # after the batches, which a sweep takes to have arrived
        yield TimeMail(peer, news)
    if frame.time_news_read:
        yield TimeMailRead(peer, frame.time_news_read)
    for number in frame.stored:
        yield PartStored(peer, number)
    if frame.marker:
        yield Marker(peer, frame.marker)


def _pack_batch(batch: Batch) -> _Batch:
    return _Batch(
        batch.task,
        batch.component,
        batch.stream,
        batch.source_task,
        PackedRows.of(batch.rows).columns,
        _bytes(batch.refs),
        _bytes(batch.edges),
        int(batch.cohort),
        batch.origin,
    )


def _bytes(numbers: Refs) -> bytes:
    return numbers.astype("<u8", copy=False).tobytes()


def _array(data: bytes) -> Refs:
    return np.frombuffer(data, "<u8")
