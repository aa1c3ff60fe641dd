"""From records to fields, and from fields to records."""

import sys

import pytest

from anybolt.connectors.kafka.encoding import encode
from anybolt.connectors.kafka.schemes import Scheme, Unreadable
from anybolt.connectors.kafka.spec import WriteOptions
from anybolt_client import ExtType


def read(scheme, fields, values, keys=None):
    """For each record that is not skipped: its row, or why it was rejected."""
    count = len(values)
    raw = [["t"] * count, [0] * count, list(range(count)), keys or [None] * count, values]
    outcomes = []
    for piece in Scheme(scheme, fields).read(raw):
        outcomes += [piece.reason] if isinstance(piece, Unreadable) else zip(*piece, strict=True)
    return outcomes


def test_text_keeps_tombstones_and_rejects_only_what_is_not_utf8():
    first, bad, empty, tombstone = read("text", ["value"], ["é".encode(), b"a\xff", b"", None])
    assert (first, empty, tombstone) == (("é",), ("",), (None,))
    assert "partition 0, offset 1: the value is not UTF-8 (byte 2 is 0xff)" in bad


def test_a_binary_key_matters_only_if_it_is_wanted_as_text():
    assert read("text", ["value"], [b"v"], [b"\xff"]) == [("v",)]
    assert "the key is not UTF-8" in read("text", ["key"], [b"v"], [b"\xff"])[0]
    assert read("bytes", ["key", "value"], [b"v"], [b"\xff"]) == [(b"\xff", b"v")]


def test_json_picks_keys_beside_the_records_own_fields():
    values = [b'{"id": 18446744073709551617, "offset": "x"}', b"{}", None]
    rows = read("json", ["id", "offset", "value.offset"], values)
    assert rows == [(2**64 + 1, 0, "x"), (None, 1, None), (None, 2, None)]


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (b"{", "not valid JSON"),
        (b"", "not valid JSON"),
        (b'{"id": "\xff"}', "not valid JSON"),
        (b"[1]", "no JSON object"),
        (b"[" * 300 + b"]" * 300, "nests more than 200"),
        (b"[" * 100_000, "nests more than 200"),
    ],
    ids=range(6),
)
def test_bad_json_is_rejected_alone(value, why):
    before, bad, after = read("json", ["id"], [b'{"id": 1}', value, b'{"id": 2}'])
    assert (before, after) == ((1,), (2,)) and why in bad


@pytest.mark.parametrize("scheme", ["own_scheme.py:read", "own_scheme:read"])
def test_a_function_gives_fields_skips_or_rejects(scheme, tmp_path, monkeypatch):
    (tmp_path / "own_scheme.py").write_text(
        "RESULTS = {b'row': {'n': 1}, b'skip': None, b'list': [1], b'short': {}}\n"
        "def read(key, value): return RESULTS[value]\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    values = [b"row", b"skip", b"list", b"short", b"?"]
    row, not_a_dict, short, raised = read(scheme, ["n", "offset"], values)
    assert row == (1, 0)
    assert "not a dict" in not_a_dict and "no field 'n'" in short and "raised KeyError" in raised


def write(columns, **options):
    return encode(WriteOptions(brokers="b", **{"topic": "t"} | options), columns)


def test_text_bytes_and_null_go_as_they_are_and_the_rest_as_json():
    records = write({"value": ["é", b"\xff", None, {"a": [1.5]}, 2**70], "key": [1, 2, 3, 4, 5]})
    assert records.values == ["é", b"\xff", None, b'{"a":[1.5]}', b"%d" % 2**70]
    assert records.keys == [b"1", b"2", b"3", b"4", b"5"]


def test_options_choose_the_fields():
    columns = {"key": ["k"], "word": ["a"], "n": [None]}
    assert write(columns, value=["word", "n"], key="word")[1:] == (
        [b'{"word":"a","n":null}'],
        ["a"],
    )
    assert write(columns, value="word", format="json", key=False)[1:] == ([b'"a"'], [None])
    assert write(columns, value="n", format="json", topic_field="word") == (["a"], [None], ["k"])


@pytest.mark.parametrize("value", [float("nan"), [b"x"], {1: 2}, ExtType(16, b"")], ids=repr)
def test_a_value_that_json_would_alter_is_refused(value):
    with pytest.raises(ValueError, match="JSON cannot carry the value"):
        write({"value": [value]})


@pytest.mark.parametrize("topic", [None, ["t"], "", "..", "a b", "t\n"], ids=repr)
def test_a_field_that_names_no_topic_is_refused(topic):
    with pytest.raises(ValueError, match="cannot be a topic"):
        write({"value": ["v", "v"], "to": ["fine", topic]}, topic_field="to")
