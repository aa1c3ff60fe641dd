"""Joining small messages must not change what they say, or the order that matters."""

import json
import random

import pytest

from anybolt_bridge import interleaved
from anybolt_bridge import messages as m
from anybolt_bridge.columns import Rows
from anybolt_bridge.errors import ProtocolError
from anybolt_bridge.framing import length_prefixed
from anybolt_bridge.values import pack
from bridge.conversing import anchors_of, encode, greeted, hear
from bridge.test_batch import u32s

WIDTHS = {"a": 1, "b": 2, "none": 0, "apart": 1}
TARGETS = {"a": {"x": {}}, "b": {"x": {}}, "none": {"x": {}}, "apart": {"y": {}}}


def session_for(dialect, interleaves=True):
    context = {"stream->target->grouping": TARGETS}
    return greeted(dialect, context=context, interleaved=interleaves)


def frame(**keys):
    return length_prefixed(pack(keys))


def written(dialect, said, rng):
    if said[0] == "ack":
        if dialect == "batch":
            return frame(type="ack", ranges=[said[1], said[1] + 1])
        return encode(dialect, {"command": "ack", "id": str(said[1])})
    _, stream, values, anchors = said
    if dialect != "batch":
        keys = {"stream": stream, "anchors": list(map(str, anchors)), "need_task_ids": False}
        return encode(dialect, {"command": "emit", "tuple": values, **keys})
    keys = {"base": min(anchors)} if anchors else {}
    if anchors and (anchors[1:] or rng.random() < 0.3):
        parents = u32s(*(it - min(anchors) for it in anchors))
        keys |= {"parents": parents, "sizes": u32s(len(anchors)), "repeats": u32s(1)}
    columns = [pack([value]) for value in values]
    return frame(type="emit", task=3, stream=stream, count=1, columns=columns, **keys)


def one_by_one(events):
    for event in events:
        if isinstance(event, m.Ack):
            yield from (("ack", serial) for serial in m.serials_in(event.ranges))
            continue
        anchors = iter(anchors_of(event))
        for stream, _, rows in interleaved.runs(event.stream, Rows(event.count, event.columns, 0)):
            yield from (("emit", stream, list(it), next(anchors)) for it in rows.tuples())


@pytest.mark.parametrize("interleaves", [False, True])
@pytest.mark.parametrize("dialect", ["batch", "json", "msgpack"])
def test_any_emits_and_acks_mean_the_same_once_gathered(dialect, interleaves):
    joined = 0
    for seed in range(60):
        rng, said, unacked = random.Random(seed), [], list(range(1, 60))
        for number in range(80):
            stream = rng.choice(list(WIDTHS))
            if rng.random() < 0.3:
                said.append(("ack", unacked.pop(rng.randrange(3))))
            else:
                anchors = rng.sample(range(unacked[0] - 1 or 1, 99), rng.choice([0, 1, 1, 1, 2]))
                said.append(("emit", stream, [number, {"k": ["é"]}][: WIDTHS[stream]], anchors))
        chunks = [written(dialect, it, rng) for it in said]
        events = hear(session_for(dialect, interleaves), *chunks)
        heard = list(one_by_one(events))
        joined += len(said) - len(events)
        assert interleaves or "__interleaved" not in [getattr(it, "stream", "") for it in events]
        for streams in (["a", "b", "none"], ["apart"]):
            assert [it for it in heard if it[1] in streams] == [
                it for it in said if it[1] in streams
            ]
        assert sorted(it for it in heard if it[0] == "ack") == sorted(
            it for it in said if it[0] == "ack"
        )
        for emit in (it for it in said if it[0] == "emit" and it[2]):
            for ack in (("ack", it) for it in emit[3] if ("ack", it) in said):
                assert (said.index(ack) < said.index(emit)) == (
                    heard.index(ack) < heard.index(emit)
                )
    assert joined > 500


def test_a_spouts_rows_are_joined_only_while_their_serials_follow_on():
    def emit(stream, first):
        return frame(type="emit", task=3, stream=stream, count=1, columns=[pack([1])], first=first)

    said = [emit("a", 1), emit("a", 2), emit("apart", 3), emit("a", 4), emit("a", 9)]
    events = hear(greeted("batch", "spout"), *said)
    assert [(it.first, it.count) for it in events] == [(1, 2), (3, 1), (4, 1), (9, 1)]


@pytest.mark.parametrize(
    ("is_offered", "columns", "more", "why"),
    [
        (False, [["a"], [[1]]], {}, "not offered"),
        (True, [["a"], [[1]]], {"first": 1}, "cannot have `first`"),
        (True, [["a"], [1]], {}, "a column of lists"),
        (True, [[1], [[1]]], {}, "a column of streams"),
        (True, [["__interleaved"], [[1]]], {}, "a column of streams"),
        (True, [["a"]], {}, "a column of lists"),
    ],
)
def test_a_wrong_interleaved_emit_is_refused(is_offered, columns, more, why):
    emit = {"type": "emit", "task": 3, "stream": "__interleaved", "count": 1, **more}
    with pytest.raises(ProtocolError, match=why):
        hear(session_for("batch", is_offered), frame(**emit, columns=list(map(pack, columns))))


def test_a_value_that_is_too_deep_is_refused_by_its_own_field_among_interleaved_rows():
    deep = json.loads("[" * 202 + "]" * 202)
    context = {"stream->target->grouping": TARGETS, "stream->outputfields": {"b": ["n", "more"]}}
    said = [("emit", "a", [1], []), ("emit", "b", [2, deep], []), ("emit", "b", [3, []], [])]
    session = greeted("json", context=context, interleaved=True)
    (emit,) = hear(session, *(written("json", it, None) for it in said))
    assert emit.refused == {1: "field 'more': it nests more than 200 levels deep"}
