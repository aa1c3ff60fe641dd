import gzip
import json
from codecs import BOM_UTF8
from contextlib import nullcontext

import pytest

from anybolt.connectors.read_http import bodies
from anybolt.connectors.read_http.bodies import BodyParser
from anybolt.connectors.read_http.refusal import RefusalError
from anybolt.core.executors.output import HeldEmit
from anybolt.core.executors.steps import _MOST_UNDECIDED_BYTES
from anybolt_bridge.messages import Emit

EVENTS = [{"a": 1, "b": "x\u2028y"}, {"a": 2, "c": []}]
LINES = [json.dumps(event, ensure_ascii=False).encode() for event in EVENTS]


def parse(body, fields=("a", "b"), into=None):
    return BodyParser(fields, into).parse(body)


@pytest.mark.parametrize(
    "body",
    [
        json.dumps(EVENTS).encode(),
        BOM_UTF8 + b"\r\n " + json.dumps(EVENTS, indent=2).encode(),
        b"\n".join(LINES),
        BOM_UTF8 + b"\r\n\r\n".join(LINES) + b"\r\n \r\n",
        b"".join(LINES),
        "\n".join(json.dumps(event, indent=2) for event in EVENTS).encode(),
    ],
    ids=["array", "pretty array", "lines", "from Windows", "curl -d", "jq"],
)
def test_every_usual_shape_gives_the_same_columns(body):
    assert parse(body) == [[1, 2], ["x\u2028y", None]]


def test_into_takes_the_whole_event_even_if_that_has_such_a_key():
    assert parse(LINES[0], ["b", "a"], into="a") == [["x\u2028y"], [EVENTS[0]]]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (str(2**64), 2**64),
        (str(-(10**60) - 1), -(10**60) - 1),
        ("1.0", 1.0),
        ("-0.0", -0.0),
        ("0.30000000000000004", 0.1 + 0.2),
        ('"007"', "007"),
        (r'"\ud83d\ude00\u0000"', "😀\0"),
        ('{"$bytes": "/w=="}', b"\xff"),
        ('{"$bytes": 1, "more": 2}', {"$bytes": 1, "more": 2}),
    ],
)
def test_a_value_is_not_altered(text, value):
    assert repr(parse(f'{{"a": {text}}}'.encode(), ["a"])) == repr([[value]])


def nested(depth):
    return b'{"a": ' + b"[" * depth + b"]" * depth + b"}"


@pytest.mark.parametrize(("into", "most"), [(None, 200), ("a", 199)])
def test_a_field_may_nest_as_deep_as_any_tuple_value(into, most):
    assert parse(nested(most), ["a"], into)
    with pytest.raises(RefusalError, match="more than 200 levels"):
        parse(b"[{}, " + nested(most + 1) + b"]", ["a"], into)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b" \r\n", "the body is empty"),
        (b"a=1&b=2", "not valid JSON: invalid character (line 1, column 1)"),
        ('{}\n\n{"é": 1,}'.encode(), "(line 3, column 9)"),
        (b'[{"a": 1}, {"a"', "truncated"),
        (b'{"a": 1} and more', "not valid JSON"),
        (b'{"a": NaN}', "not valid JSON"),
        (b'{"a": 1e999}', "a float must fit 64 bits"),
        (b'{"a": %b}' % (b"9" * 4301), "4,300 digits"),
        (rb'{"a": "\ud800 alone"}', "surrogate"),
        (rb'{"a": "cut \ud83d"}', "surrogate"),
        (b'{"a": {"$bytes": "?"}}', "a malformed $bytes value"),
        (b"[{}, null]", "event 2 is not a JSON object"),
        (b"[{}]\n[{}]", "event 1 is not a JSON object"),
        (b'"{}"', "event 1 is not a JSON object"),
        (b'{"a": "caf\xe9"}', "not valid UTF-8: byte 11 is 0xe9"),
        ("{}".encode("utf-16"), "not valid UTF-8"),
        ("{}".encode("utf-16-le"), "UTF-16"),
        (gzip.compress(b"{}", mtime=0), "`Content-Encoding: gzip`"),
        (nested(100_000), "more than 200 levels"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_bad_body_is_refused_with_its_cause(body, cause):
    with pytest.raises(RefusalError) as refusal:
        parse(body)
    assert refusal.value.status == 400 and cause in str(refusal.value)


def test_events_times_fields_is_bounded():
    fields = list(map(str, range(2000)))
    with pytest.raises(RefusalError, match="over 2,000 events") as refusal:
        parse(b"{}" * 2001, fields)
    assert refusal.value.status == 413


@pytest.mark.parametrize(
    ("events", "floats", "width", "is_taken"),
    [
        (250_000, 0, 16, True),
        (250_001, 0, 2, False),
        (1, 1_048_000, 2, True),  # as much as the default `max_request_bytes` lets in
        (1, 2_000_000, 2, False),
    ],
)
def test_events_and_the_bytes_of_their_tuples_are_bounded(events, floats, width, is_taken):
    body = (b'{"0":[%b0]}' % (b"0.1," * floats) if floats else b"{}") * events
    with nullcontext() if is_taken else pytest.raises(RefusalError, match="send it in parts"):
        assert len(parse(body, list(map(str, range(width))), into="1")[0]) == events


def test_the_largest_request_fits_in_a_step_and_so_stays_with_its_key():
    emit = Emit(1, "default", bodies._MOST_EVENTS, [], size=bodies._MOST_PACKED_BYTES)
    assert HeldEmit(emit, 0).size < _MOST_UNDECIDED_BYTES


def test_a_key_that_no_event_has_is_named_once():
    parser = BodyParser(["a", "typo", "all"], "all")
    parser.parse(b'[{}, {"a": null}]')
    assert [parser.take_unseen_keys(least) for least in (3, 2, 0)] == [[], ["typo"], []]
