"""Storm's multilang, as event sequences."""

import json

import pytest

from anybolt_bridge import messages as m
from anybolt_bridge.columns import Column
from anybolt_bridge.errors import ProtocolError
from anybolt_bridge.framing import JSON_END
from anybolt_bridge.values import pack
from bridge.conversing import anchors_of, encode, greeted, hear, new_session, rows_of

SYNC = {"command": "sync"}


def written(session, *commands):
    for command in commands:
        session.send(command)
    return list(map(json.loads, session.take_output().split(JSON_END)[:-1]))


def say(session, *messages):
    return hear(session, encode("json", *messages))


def emit(*values, **keys):
    return {"command": "emit", "tuple": list(values), "need_task_ids": False} | keys


def tuples(*values):
    return m.Tuples(3, "up", "default", 1, 1, len(values), [Column(pack(values))])


def test_a_heartbeat_follows_each_run_of_tuples_and_its_sync_answers_them_all():
    session = greeted("json")
    assert written(session, tuples("é"), tuples("b"))[::2] == [
        {"id": "1", "comp": "up", "stream": "default", "task": 1, "tuple": ["é"]},
        {"id": "-1", "comp": None, "stream": "__heartbeat", "task": -1, "tuple": []},
    ]
    assert say(session, SYNC, SYNC) == [m.Sync(2)]


def test_what_one_read_returns_becomes_one_batch():
    said = [emit("a", anchors=["1"]), emit("b", anchors=["1"]), {"command": "ack", "id": "1"}]
    said += [emit("c", anchors=["2", "3"]), {"command": "ack", "id": "2"}]
    batch, ack = say(greeted("json"), *said)
    assert rows_of(batch) == [["a"], ["b"], ["c"]]
    assert anchors_of(batch) == [[1], [1], [2, 3]]
    assert ack == m.Ack([1, 3])


def test_an_emit_anchored_to_a_tuple_acked_in_the_same_read_comes_after_the_ack():
    ack, batch = say(greeted("json"), {"command": "ack", "id": "1"}, emit("a", anchors=["1"]))
    assert (ack, rows_of(batch)) == (m.Ack([1, 2]), [["a"]])


def test_streams_keep_their_order_only_where_they_share_a_bolt():
    targets = {"a": {"both": {}}, "b": {"both": {}}, "c": {"other": {}}}
    session = greeted("json", context={"stream->target->grouping": targets})
    events = say(session, *(emit(1, stream=stream) for stream in "acacb"))
    assert [(it.stream, it.count) for it in events if it.stream != "c"] == [("a", 2), ("b", 1)]
    assert [it.count for it in events if it.stream == "c"] == [2]


def test_questions_for_task_ids_come_at_once_and_in_order_while_their_rows_gather():
    session, asked = greeted("json"), []
    for streams in ["a", "baa", "b"]:
        session.feed(encode("json", *(emit(it, stream=it, need_task_ids=True) for it in streams)))
        asked.append([rows_of(it.rows) for it in session.take_questions()])
        assert not session.has_events
    assert asked == [[[["a"]]], [[["b"]], [["a"], ["a"]]], [[["b"]]]]
    assert [(it.stream, it.count) for it in session.take_events()] == [("a", 3), ("b", 2)]


@pytest.mark.parametrize("wanted", [False, True])
def test_task_ids_follow_a_direct_emit_only_on_request(wanted):
    (event,) = say(
        greeted("json", direct_task_ids=wanted), {"command": "emit", "tuple": [], "task": 2}
    )
    assert event.need_task_ids is wanted


def test_spout_ids_come_back_with_their_own_type():
    session, ids = greeted("json", "spout"), [0, "7", 7, 1.5, 2**70, ["a"], {"k": None}, False]
    say(session, *(emit(id=it) for it in ids))
    verdicts = written(session, m.Ack([1, 8]), m.Fail([8, 9], "why"))
    assert repr([it["id"] for it in verdicts]) == repr(ids)
    assert verdicts[-1] == {"command": "fail", "id": False}


def test_a_spout_gets_more_nexts_at_a_time_only_while_it_has_tuples():
    session, sent = greeted("json", "spout"), []
    for wanted, emits in [(100, 1), (100, 1), (100, 1), (3, 1), (100, 0), (100, 0)]:
        sent.append(len(written(session, m.Next(3, wanted))))
        assert say(session, *[*[emit()] * emits, SYNC] * sent[-1])[-1] == m.Sync(1)
    assert sent == [1, 2, 4, 3, 6, 1]


def test_a_spout_that_accepted_the_offer_is_told_how_many_tuples_there_is_room_for():
    session = greeted("json", "spout", extended=True)
    assert written(session, m.Next(3, 40)) == [{"command": "next", "id": "", "count": 40}]
    say(session, *[emit()] * 40, SYNC)
    assert written(session, m.Next(3, 80)) == [{"command": "next", "id": "", "count": 40}] * 2


def test_activate_can_be_withheld():
    session = greeted("json", "spout", send_activate=False)
    assert written(session, m.Activate()) == []
    assert session.take_events() == [m.Sync(1)]


def test_a_flush_is_a_tick_to_a_plain_bolt_that_takes_ticks():
    def streams(**how):
        return [it["stream"] for it in written(greeted("json", **how), m.Flush())]

    assert streams() == ["__heartbeat"]
    assert streams(tick_seconds=2) == ["__tick", "__heartbeat"]
    assert streams(extended=True) == ["__flush", "__heartbeat"]


@pytest.mark.parametrize(
    "stray", [b"hello\n", b"no newline", b"\xff\xfe\n", b'{"a": 1}\n', b"end\n", b"{'a'\nend\n"]
)
def test_a_message_survives_printed_text_before_it(stray):
    oddity, batch = hear(greeted("json"), stray + encode("json", emit({"command": "sync"})))
    assert "printed" in oddity.what
    assert rows_of(batch) == [[{"command": "sync"}]]


@pytest.mark.parametrize(
    "text",
    [
        b'{"command": "emit", "tuple": ["a"b"]}',
        b'{"command": "emit", "tuple": ["\xff"]}',
        b'{"command": "emit", "tuple": "a"}',
        b'{"command": "emit"}',
        b'{"command": "emit", "tuple": []}\n{"command": "sync"}',
        b'{"command": "emit", "tuple": ' + b"[" * 100_000,
    ],
    ids=lambda text: repr(text[:45]),
)
def test_a_broken_emit_is_never_skipped(text):
    with pytest.raises(ProtocolError):
        hear(greeted("json"), text + JSON_END)


@pytest.mark.parametrize(
    ("text", "what"),
    [
        (b'{"command": "log", "msg": "a "b" c"}', "sent a `log` message that is not valid JSON"),
        (b'{"command": "error", "msg": "a\nb"}', "sent an `error` message that is not valid JSON"),
        (b"{'command': 'log', 'msg': 'a'}", "sent a `log` message that is not valid JSON"),
        (b'{"command": "log"}\n{"command": "sync"}', "sent a `log` message with no line `end`"),
        (b'{"cmd": "sync"}', "sent a message with no `command`"),
        (b"{'command': 'ack'}\n" + b'{"command": "sync"}', "printed to stdout"),
    ],
)
def test_a_broken_message_is_told_from_a_print(text, what):
    (oddity,) = [it for it in hear(greeted("json"), text + JSON_END) if type(it) is m.Oddity]
    assert oddity.what.startswith(what)


def test_a_pid_that_is_not_json_is_not_waited_out():
    with pytest.raises(ProtocolError, match="a pid message that is not valid JSON"):
        hear(new_session("json"), b"{'pid': 7}" + JSON_END)


def test_a_print_among_frames_is_not_taken_for_a_long_frame():
    with pytest.raises(ProtocolError, match="text where a frame should start: b'debugging"):
        hear(greeted("batch"), b"debugging\n")


def test_only_the_row_that_nests_too_deep_is_refused():
    deep = json.loads("[" * 250 + "]" * 250)
    (batch,) = say(greeted("json"), emit([[1]]), emit(deep), emit(2))
    assert list(batch.refused) == [1]
    assert "200 levels" in batch.refused[1]


@pytest.mark.parametrize("dialect", ["json", "msgpack", "batch"])
def test_output_with_no_end_is_refused_at_the_limit(dialect):
    session = greeted(dialect, max_frame_bytes=10_000)
    with pytest.raises(ProtocolError, match="limit of 10,000 bytes"):
        hear(session, b"\xdb\x7f\xff\xff\xff", *[b"x" * 1000] * 11)


def test_each_side_expecting_another_serializer_is_named():
    with pytest.raises(ProtocolError, match="dialect: msgpack"):
        hear(new_session("json"), pack({"pid": 1}))
    with pytest.raises(ProtocolError, match="JSON"):
        hear(new_session("msgpack"), encode("json", {"pid": 1}))
