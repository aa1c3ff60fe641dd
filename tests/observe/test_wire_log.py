import json

import pytest

from anybolt.worker.wire_log import WireReader
from anybolt_bridge.framing import JSON_END, length_prefixed
from anybolt_bridge.session import Session
from anybolt_bridge.terms import Terms
from anybolt_bridge.values import pack


def as_json(message):
    return json.dumps(message).encode() + JSON_END


def as_batch(message):
    return length_prefixed(pack(message))


EMIT = {"command": "emit", "tuple": ["é", 1], "need_task_ids": False}
BATCH_EMIT = {"type": "emit", "task": 1, "stream": "default", "count": 1}
# The greeting, a message, and that message as the log shows it.
DIALECTS = {
    "json": (as_json({"pid": 1}), as_json(EMIT), EMIT),
    "msgpack": (pack({"pid": 1}), pack(EMIT), EMIT),
    "batch": (
        as_json({"pid": 1, "anybolt": {"dialect": "batch"}}),
        as_batch(BATCH_EMIT | {"columns": [pack(["é"])], "base": 1, "parents": b"\2\0\0\0"}),
        BATCH_EMIT | {"columns": [["é"]], "base": 1, "parents": [2]},
    ),
}


def session_for(dialect, **more):
    return Session(Terms(role="bolt", tasks=(1,), dialects=(dialect,), **more))


def hear(reader, session, data):
    lines = [line() for line in reader.read("client", data, session)]
    session.feed(data)
    return list(map(json.loads, lines))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_every_message_is_shown_however_the_bytes_come(dialect, size):
    greeting, message, shown = DIALECTS[dialect]
    data, reader, session = greeting + 2 * message, WireReader(), session_for(dialect)
    pieces = [data[at : at + size] for at in range(0, len(data), size)]
    pid, *rest = [it for piece in pieces for it in hear(reader, session, piece)]
    assert (pid["pid"], rest) == (1, [shown, shown])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_it_can_join_in_the_middle_of_a_message(dialect):
    greeting, message, shown = DIALECTS[dialect]
    reader, session = WireReader(), session_for(dialect)
    session.feed(greeting + message[:9])
    assert hear(reader, session, message[9:] + message[:5]) == [shown]
    reader.skip("client")
    session.feed(message[5:] + message[:11])
    assert hear(reader, session, message[11:]) == [shown]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_options_and_config_are_hidden_even_if_the_client_echoes_them(dialect):
    conf = {"anybolt.options": {"password": "hunter2"}, "db": "hunter2", "topology.workers": 2}
    session = session_for(dialect, conf=conf)
    handshake = session.take_output()
    for side in ("host", "client"):
        (line,) = WireReader().read(side, handshake, session)
        assert json.loads(line())["conf"] == {
            "anybolt.options": "(hidden)",
            "db": "(hidden)",
            "topology.workers": 2,
        }
    (line,) = WireReader().read("client", b"got " + handshake + JSON_END, session)[:1]
    assert "hunter2" not in line()


@pytest.mark.parametrize(
    ("dialect", "data"),
    [
        ("json", b"oops\xff" + JSON_END),
        ("json", b"[" * 100_000 + JSON_END),
        ("msgpack", b"\xc1"),
        ("batch", length_prefixed(b"\xc1")),
        ("batch", as_batch({"columns": [b"\x92\x01"]})),
        ("batch", as_batch({"columns": ["text"]})),
        ("batch", as_batch({"columns": [None], "parents": b"\0"})),
    ],
    ids=range(7),
)
def test_nonsense_is_shown_as_such(dialect, data):
    session = session_for(dialect)
    session.feed(DIALECTS[dialect][0])
    (line,) = WireReader().read("client", data, session)
    assert line().startswith("(")
