"""The bridge against the protocol's wire vectors."""

import json
import random

import pytest

from anybolt.core.records import Change
from anybolt_bridge import messages as m
from anybolt_bridge.columns import Column
from anybolt_bridge.errors import BadValueError, ProtocolError
from anybolt_bridge.framing import JSON_END, BatchFrames, MsgpackFrames
from anybolt_bridge.values import pack
from bridge.conversing import (
    anchors_of,
    encode,
    greeted,
    hear,
    meaning,
    new_session,
    pid_reply,
    rows_of,
)
from bridge.hosting import host
from spec.vectors import (
    BATCH,
    CLASSIC,
    INVALID_BATCH,
    INVALID_CLASSIC,
    TOLERATED,
    VALUES,
    named,
    open_frame,
    same,
    select,
)

DIALECTS = ["json", "msgpack", "batch"]
TASKS = tuple(range(1, 10))


def role_of(vector):
    return "bolt" if vector.role == "any" else vector.role


@pytest.mark.parametrize("vector", select(BATCH, sender="client"), ids=str)
def test_a_batch_frame_means_what_its_vector_says(vector):
    (event,) = hear(greeted("batch", role_of(vector), tasks=TASKS), vector.batch)
    assert type(event).__struct_config__.tag == vector.message["type"]
    if isinstance(event, m.Emit):
        assert same(rows_of(event), vector.rows)
        assert anchors_of(event) == vector.anchors
    plain = {"ranges", "reason", "kind", "inferred", "inputs", "notify", "msg", "first", "stream"}
    for key in vector.message.keys() & plain:
        assert getattr(event, key) == vector.message[key]


@pytest.mark.parametrize("vector", select(BATCH, sender="host"), ids=str)
def test_the_bridge_writes_each_batch_command_as_its_vector(vector):
    keys = dict(vector.message)
    command = getattr(m, keys.pop("type").title().replace("_", ""))
    for key in keys.keys() & {"keys", "values", "expires", "deleted"}:
        keys[key] = Column(pack(keys[key]))
    if "columns" in keys:
        keys["columns"] = [Column(pack(column)) for column in keys["columns"]]
    session = greeted("batch")
    session.send(command(**keys))
    assert same(open_frame(session.take_output()[4:]), vector.message)


@pytest.mark.parametrize("dialect", ["json", "msgpack"])
@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("step", m.Step()),
        ("step with inputs", m.Step([17, 19])),
        ("step that asks to be notified", m.Step(notify=True)),
        (
            "fail in an inferred outage",
            m.Fail([17, 18], "connection refused", "unavailable", inferred=True),
        ),
    ],
)
def test_a_classic_step_or_outage_means_what_its_vector_says(name, event, dialect):
    vector = named(CLASSIC, name)
    session = greeted(dialect, role_of(vector), extended=True, steps=True)
    assert hear(session, getattr(vector, dialect)) == [event]


@pytest.mark.parametrize("name", ["numbered tuple", "numbered tuple after dead letters", "saved"])
def test_the_bridge_writes_classic_numbers_and_saved_as_their_vectors(name):
    vector = named(CLASSIC, name)
    keys = vector.message
    session = greeted("json", vector.role, extended=True)
    if name == "saved":
        session.send(m.Saved(keys["count"]))
    else:
        columns = [Column(values=keys["tuple"])]
        session.send(
            m.Tuples(3, "lines", "default", 2, 17, 1, columns, keys["number"], keys["after"])
        )
    assert json.loads(session.take_output().split(JSON_END)[0]) == keys


@pytest.mark.parametrize("is_offered", [True, False])
@pytest.mark.parametrize(
    ("name", "key"), [("pid that accepts steps", "steps"), ("pid of an exact sink", "exact")]
)
def test_an_acceptance_counts_only_for_what_was_offered(name, key, is_offered):
    offer = named(CLASSIC, "handshake that offers steps and sinks").message["anybolt"]
    terms = {part: offer[part] for part in ("steps", "directory", "sinks") if is_offered}
    (event,) = hear(new_session("json", **terms), named(CLASSIC, name).json)
    assert event == m.Greeted("json", True, **{key: is_offered})


@pytest.mark.parametrize("vector", select(INVALID_BATCH, sender="client"), ids=str)
def test_an_invalid_batch_frame_is_refused(vector):
    with pytest.raises((ProtocolError, BadValueError)):
        (state,) = hear(greeted("batch", role_of(vector), tasks=TASKS), vector.batch)
        Change.of(state)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_rule_that_the_bridge_names_is_the_one_in_the_vector(dialect):
    found = {}
    invalid = select(INVALID_BATCH, sender="client") if dialect == "batch" else INVALID_CLASSIC
    for vector in [it for it in invalid if getattr(it, dialect)]:
        try:
            events = hear(greeted(dialect, role_of(vector), tasks=TASKS), getattr(vector, dialect))
            rules = {event.rule for event in events if isinstance(event, m.Oddity)}
        except ProtocolError as error:
            rules = {error.rule}
        if rules:
            found[vector.name] = rules, {vector.rule}
    assert len(found) > 10
    assert {name: it for name, it in found.items() if it[0] != it[1]} == {}


@pytest.mark.parametrize("vector", select(TOLERATED, dialect="json"), ids=str)
def test_an_oddity_of_existing_clients_means_the_same_as_the_clean_form(vector):
    def heard(data):
        session = (new_session if vector.handshake else greeted)("json", role_of(vector))
        if not vector.handshake:
            session.send(m.Heartbeat() if role_of(vector) == "bolt" else m.Next(3, 1))
            session.take_output()
        said = meaning(hear(session, data.replace(b'"19"', b'"-1"')))
        first_verdicts = {serial: verdicts[0] for serial, verdicts in said["verdicts"].items()}
        others = sorted(other for other in said["others"] if not other.startswith("Oddity"))
        return said | {"verdicts": first_verdicts, "others": others}

    assert heard(vector.json) == heard(encode("json", *vector.means))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("vector", VALUES, ids=str)
def test_a_value_is_sent_unchanged_or_its_tuple_fails_naming_the_field(vector, dialect):
    session = greeted(dialect, context={"source->stream->fields": {"up": {"default": ["cargo"]}}})
    column = Column(values=["before", vector.value, "after"])
    session.send(m.Tuples(3, "up", "default", 1, 1, 3, [column]))
    output = session.take_output()
    if dialect == "json":
        assert output.isascii()
        messages = list(map(json.loads, output.split(JSON_END)[:-1]))
    elif dialect == "msgpack":
        messages = MsgpackFrames().feed(output)
    else:
        frames = map(open_frame, BatchFrames().feed(output))
        messages = [{"tuple": [it]} for frame in frames for it in frame.get("columns", [[]])[0]]
    sent = [value for message in messages for value in message["tuple"]]
    if (vector.json if dialect == "json" else vector.msgpack) is None:
        (fail,) = session.take_events()
        assert (sent, fail.ranges, fail.kind) == (["before", "after"], [2, 3], "never")
        assert "'cargo'" in fail.reason
    else:
        assert same(sent, ["before", vector.value, "after"])


def client_messages(dialect, role):
    vectors = select(BATCH if dialect == "batch" else CLASSIC, dialect, role, sender="client")
    return [getattr(it, dialect) for it in vectors if "pid" not in it.message]


@pytest.mark.parametrize("role", ["spout", "bolt"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_input_cut_at_any_byte_gives_the_same_events(dialect, role):
    data = pid_reply(dialect, extended=True) + b"".join(client_messages(dialect, role))

    def heard(chunks):
        return meaning(hear(new_session(dialect, role, tasks=TASKS), *chunks))

    whole = heard([data])
    assert len(whole["emits"]) > 4
    assert heard(data[at : at + 1] for at in range(len(data))) == whole
    for at in range(len(data)):
        assert heard([data[:at], data[at:]]) == whole, at


@pytest.mark.parametrize("dialect", DIALECTS)
def test_damaged_input_raises_nothing_but_protocol_errors(dialect):
    rng = random.Random(1)
    refused = 0
    for _ in range(500):
        role = rng.choice(["spout", "bolt"])
        data = bytearray(b"".join(rng.sample(client_messages(dialect, role), 3)))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 3)] = rng.randbytes(rng.randint(0, 3))
        try:
            host(dialect, role, [bytes(data)])
        except ProtocolError:
            refused += 1
    assert 50 < refused < 500
