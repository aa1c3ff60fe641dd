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
from anybolt.core.peers import Acks, Confirmed, Fails, PeerMessage, Renewals, Taken, TreesLost
from anybolt_bridge.columns import Column, Rows
from anybolt_bridge.errors import BadValueError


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
    row_bytes: float
    columns: list[bytes | tuple[bytes]]  # wrapped, if it is not strict msgpack
    refs: bytes
    edges: bytes
    cohort: int


class PeerFrame(Struct, array_like=True):
    label: Label
    batches: list[_Batch]
    taken: dict[int, int]
    acked: tuple[bytes, bytes]
    renewed: bytes
    fails: list[tuple[bytes | int, bytes]]  # a number is that of a `TreesLost`
    confirmed: list[int]


_encode = msgspec.msgpack.Encoder().encode
read = msgspec.msgpack.Decoder(PeerFrame).decode


def pack(label: Label, messages: Iterable[PeerMessage]) -> bytes:
    batches, refs, edges, renewed, confirmed = [], [], [], [], []
    taken: Counter[int] = Counter()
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
    acked = b"".join(refs), b"".join(edges)
    return _encode(PeerFrame(label, batches, taken, acked, b"".join(renewed), fails, confirmed))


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
        rows = Rows(len(trees), list(map(_unpack_column, it.columns)), it.row_bytes)
        sender = it.component, it.stream, it.source_task
        yield Batch(it.task, *sender, rows, trees, _array(it.edges), it.cohort, peer, 0.0)
    for number in frame.confirmed:  # after the batches, which may hold a finish from before it
        yield Confirmed(peer, number)
    for task, count in frame.taken.items():
        yield Taken(task, count)
    if frame.acked[0]:
        yield Acks(*map(_array, frame.acked))
    if frame.renewed:
        yield Renewals(_array(frame.renewed))


def _pack_batch(batch: Batch) -> _Batch:
    return _Batch(
        batch.task,
        batch.component,
        batch.stream,
        batch.source_task,
        batch.rows.row_bytes,
        list(map(_pack_column, batch.rows.columns)),
        _bytes(batch.refs),
        _bytes(batch.edges),
        int(batch.cohort),
    )


def _pack_column(column: Column) -> bytes | tuple[bytes]:
    try:
        return column.packed()
    except BadValueError:  # a lone surrogate, which another JSON client can still take
        return (wire.encode(column.values()),)


def _unpack_column(packed: bytes | tuple[bytes]) -> Column:
    return Column(packed) if isinstance(packed, bytes) else Column(values=wire.decode(packed[0]))


def _bytes(numbers: Refs) -> bytes:
    return numbers.astype("<u8", copy=False).tobytes()


def _array(data: bytes) -> Refs:
    return np.frombuffer(data, "<u8")
