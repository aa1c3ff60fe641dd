"""The kit's own reading of the wire agrees with the protocol's vectors."""

import random

import pytest

from anybolt_spec.errors import Violation
from anybolt_spec.events import Emit, Input, Outgoing
from anybolt_spec.handshake import Offer, Setting
from anybolt_spec.ledger import Ledger
from anybolt_spec.roles import same
from anybolt_spec.wire.batch import BatchWire
from anybolt_spec.wire.classic import JsonWire, MsgpackWire
from spec.vectors import BATCH, CLASSIC, INVALID_BATCH, INVALID_CLASSIC, named, open_frame, select

WIRES = {"json": JsonWire, "msgpack": MsgpackWire, "batch": BatchWire}


def read(dialect, *pieces):
    wire, unread, events = WIRES[dialect](), bytearray(), []
    for piece in pieces:
        unread += piece
        while taken := wire.take(unread):
            events += wire.decode(taken[0])
    assert not unread
    return events


def from_clients(dialect):
    vectors = select(CLASSIC + BATCH, dialect, sender="client")
    return [vector for vector in vectors if vector.schema != "handshake"]


@pytest.mark.parametrize("dialect", WIRES)
def test_valid_messages_give_the_same_events_however_they_are_cut(dialect):
    stream = b"".join(getattr(vector, dialect) for vector in from_clients(dialect))
    whole = read(dialect, stream)
    assert len(whole) >= len(from_clients(dialect))
    chance = random.Random(1)
    for count in (10, 100, len(stream)):
        cuts = sorted(chance.sample(range(len(stream)), count))
        pieces = [stream[start:stop] for start, stop in zip([0, *cuts], [*cuts, None])]
        assert repr(read(dialect, *pieces)) == repr(whole)


@pytest.mark.parametrize("vector", [v for v in from_clients("batch") if v.anchors], ids=str)
def test_an_emit_frame_opens_into_its_rows_and_anchors(vector):
    emits = read("batch", vector.batch)
    assert all(isinstance(emit, Emit) for emit in emits)
    assert same(vector.rows, [emit.values for emit in emits])
    assert [emit.anchors for emit in emits] == vector.anchors


@pytest.mark.parametrize("dialect", WIRES)
def test_the_kit_writes_numbers_and_saved_as_their_vectors(dialect):
    wire, vectors = WIRES[dialect](), BATCH if dialect == "batch" else CLASSIC
    delivery = wire.tuples([["a"], ["b"]], "lines", "default", 2, 3)
    (vector,) = (each for each in vectors if each.name.endswith("after dead letters"))
    number, after = vector.message["number"], vector.message["after"]
    wire.number(delivery, number, after)
    if dialect == "batch":
        assert same(vector.message, open_frame(wire.encode(delivery[0].message)[4:]))
    else:
        numbers = [(each.message["number"], each.message["after"]) for each in delivery]
        assert numbers == [(number, after), (number + 1, number)]
    assert wire.saved(2).message == named(vectors, "saved").message


@pytest.mark.parametrize(
    ("dialect", "vector"),
    [
        (dialect, vector)
        for dialect in WIRES
        for vector in select(INVALID_CLASSIC + INVALID_BATCH, dialect)
        if vector.sender != "host"
    ],
    ids=str,
)
def test_an_invalid_message_breaks_the_rule_that_its_vector_names(dialect, vector):
    role = "spout" if vector.role == "spout" else "bolt"
    ledger = Ledger(Setting(role, {}, None, {}, Offer([dialect], steps=True)), dialect, steps=True)
    ids = range(1, 20) if dialect == "batch" else ["17"]
    ledger.sent(Outgoing(None, [Input(id, "default", []) for id in ids], "next"))
    with pytest.raises(Violation) as caught:
        for event in read(dialect, getattr(vector, dialect)):
            ledger.received(event)
    # Printed text looks just like these two, and is by far the likelier cause.
    is_like_text = vector.name in ("not a map", "a length past the limit")
    assert caught.value.rule == ("F1" if is_like_text else vector.rule)


@pytest.mark.parametrize(
    ("sent", "came", "is_same"),
    [
        (1.0, 1, True),
        (1, 1.0, False),
        (1, True, False),
        (1.0, True, False),
        ("a", b"a", False),
        ([float("nan")], [float("nan")], True),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        ({"a": [0]}, {"a": [False]}, False),
        (2**53 + 1, float(2**53), False),
    ],
)
def test_only_a_whole_float_may_change_its_type(sent, came, is_same):
    assert same(sent, came) is is_same
