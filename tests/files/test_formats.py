import json
import math
from pathlib import Path

import pytest

from anybolt.connectors.files.encoding import encode_jsonl, encode_text
from anybolt.connectors.files.reader import ReadError
from anybolt_bridge.tagged import to_tagged
from anybolt_bridge.values import ExtType

VALUES = [
    *(None, True, 1.0, -(2**200), 2**64, math.inf, 'é\n"\u2028', b"\xff", ExtType(16, b"p")),
    *([1, [b""]], [[-math.inf]], {"a": {"b": 1}}, {1: 2}, {"$bytes": "aa"}, {"$ref": 1}),
]


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"", []),
        (b"\xef\xbb\xbf", []),
        (b"\n", [""]),
        ("\ufeff\ufeffa\ufeffb\n".encode(), ["ab"]),
        (b"a\nb", ["a", "b"]),
        (b"\xef\xbb\xbfa\r\n\r\n b \r\n", ["a", "", " b "]),
        ("a\rb\v\f\x1c\x85\u2028\0c\n\ufeffd\n".encode(), ["a\rb\v\f\x1c\x85\u2028\0c", "d"]),
    ],
)
def test_lines_are_read_as_people_save_them(start, data, lines):
    Path("in").write_bytes(data)
    task = start("in")
    assert task.lines() == lines
    assert task.reader.exhausted


def test_lines_of_other_kinds_are_skipped_and_a_restart_goes_on_among_them(start):
    lines = [{"a": {"n": n}} if n % 5 == 2 else {"b": n} for n in range(20)] + [{"a": 1}]
    Path("in").write_text("".join(json.dumps(line) + "\n" for line in lines[:-1]))
    options = {"format": "jsonl", "fields": ["n"], "under": "a"}
    assert start("in", **options).lines(2) == [2, 7]
    Path("in").write_text("".join(json.dumps(line) + "\n" for line in lines))
    task = start("in", **options)
    assert task.lines() == [12, 17]
    assert task.reasons == ["in, line 21: the value under 'a' is not an object"]
    assert start("in", fresh=True, into="n", **options).lines()[-2:] == [{"n": 17}, 1]


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize(("under", "keys"), [("c", "'a', 'b'"), ("a.c", "'a.n'")])
def test_a_warning_says_why_every_line_is_skipped(start, follow, under, keys):
    Path("in").write_text('{"b": 1}\n{"a": {"n": 1}}\n')
    task = start("in", format="jsonl", fields=["n"], under=under, follow=follow)
    assert task.lines() == []
    assert len(task.warnings) == follow  # A run that follows has no end at which to say it.
    task.reader.close()
    assert task.warnings == [
        f"no line in this run has had anything under {under!r} (2 skipped). The first have"
        f" {keys}. If `under` is wrong, mend it and add `--fresh` to read them again"
    ]


def test_file_and_byte_offset_come_in_the_order_asked(start):
    Path("in").write_bytes("é\r\n\nb".encode())
    rows = start("in", fields=["offset", "line", "file"]).rows()
    assert rows == [(0, "é", "in"), (4, "", "in"), (5, "b", "in")]


def test_a_bad_line_is_rejected_alone_with_its_place(start):
    Path("in").write_bytes(b"a\ncaf\xe9\n" + b"x" * 3000 + b"\nb\n")
    task = start("in", max_line=2000)
    assert task.lines() == ["a", "b"]
    assert task.rejected[0][0] == [b"caf\xe9"]
    assert task.reasons[0].startswith("in, line 2: not valid UTF-8: byte 4 is 0xe9")
    assert task.rejected[1][1].startswith("in, line 3: longer than the limit of 2000 bytes")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        *[("hello\n".encode(name), "UTF-16") for name in ("utf-16", "utf-16-le", "utf-16-be")],
        (b"\x28\xb5\x2f\xfd\x00", "`zstd -dc`"),
        (b"PK\x03\x04\x00", "`unzip -p`"),
    ],
)
def test_a_file_that_is_not_utf8_text_gets_one_message(start, data, cause):
    Path("in").write_bytes(data)
    task = start("in")
    with pytest.raises(ReadError, match=f"^in is .*{cause}"):
        task.lines()
    assert task.rejected == []


def test_a_file_with_only_carriage_returns_is_not_taken_for_one_line(start):
    Path("in").write_bytes(b"a\rb\r")
    task = start("in")
    assert task.lines() == []
    [(values, reason)] = task.rejected
    assert values == ["a\rb\r"]
    assert "carriage returns but no line feed" in reason


@pytest.mark.parametrize("document", [[{"a": 1}], {"a": 1}])
def test_indented_json_gets_one_message(start, document):
    Path("in").write_text(json.dumps(document, indent=2))
    with pytest.raises(ReadError, match="not JSON Lines"):
        start("in", fields=["a"], format="jsonl").lines()


def test_jsonl_picks_keys_and_skips_blank_lines(start):
    Path("in").write_bytes(b'\xef\xbb\xbf{"a": 1, "b": 2}\r\n \r\n\n{"b": 3, "file": "own"}')
    task = start("in", fields=["b", "a", "file", "offset"], format="jsonl")
    assert task.rows() == [(2, 1, "in", 0), (3, None, "own", 25)]
    assert task.rejected == []
    assert start("in", fields=["a"], format="jsonl").rows() == []


def test_into_takes_each_whole_value(start):
    Path("in").write_text('{"file": 1}\n[2]\n')
    rows = start("in", fields=["all", "file"], format="jsonl", into="all").rows()
    assert rows == [({"file": 1}, "in"), ([2], "in")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"a": ', "not valid JSON"),
        ('{"a": 1} {"a": 2}', "not valid JSON"),
        ('{"a": "\\ud800 "}', "not valid JSON"),
        ('{"a": 1e999}', "out of range"),
        ("[1]", "not a JSON object"),
        ('{"a": {"$bytes": "!"}}', "malformed $bytes"),
        ('{"a": ' + "[" * 201 + "]" * 201 + "}", "more than 200 levels"),
        ("[" * 100_000, "more than 200 levels"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_json_line_is_rejected_alone_with_its_place(start, line, cause):
    Path("in").write_text(f'{{"a": 1}}\n\n{line}\n{{"a": 2}}\n')
    task = start("in", fields=["a"], format="jsonl")
    assert task.lines() == [1, 2]
    [(values, reason)] = task.rejected
    assert values == [line]
    assert reason.startswith("in, line 3: ")
    assert cause in reason


def test_nesting_up_to_the_limit_is_read(start):
    nested = "[" * 200 + "]" * 200
    Path("in").write_text(f'{{"a": {nested}}}')
    assert start("in", fields=["a"], format="jsonl").lines() == [json.loads(nested)]


@pytest.mark.parametrize("field", ["v", 'a "b"\\\n', "$bytes"])
def test_every_value_survives_writing_and_reading(start, field):
    together = encode_jsonl([field], [VALUES], len(VALUES))
    assert together == b"".join(encode_jsonl([field], [[value]], 1) for value in VALUES)
    assert list(map(json.loads, together.splitlines())) == [{field: to_tagged(v)} for v in VALUES]
    Path("in").write_bytes(together)
    assert repr(start("in", fields=[field], format="jsonl").lines()) == repr(VALUES)


def test_text_has_tabs_between_fields_and_json_for_other_values():
    columns = [["a", "é"], [1, 2.5], [None, "x"], [["\n"], b"a"]]
    expected = 'a\t1\tnull\t["\\n"]\né\t2.5\tx\t{"$bytes":"YQ=="}\n'
    assert encode_text(list("abcd"), columns, 2) == expected.encode()
    assert encode_text(["line"], [["a\tb", ""]], 2) == b"a\tb\n\n"


@pytest.mark.parametrize(("value", "name"), [("x\ny", "line feed"), ("x\ty", "tab")])
def test_text_refuses_a_value_that_would_split(value, name):
    with pytest.raises(ValueError, match=f"'b' holds a {name}"):
        encode_text(["a", "b"], [["1"], [value]], 1)


def dead_letter(values, spout="s", fields=("a", "b"), **more):
    letter = {"spout": spout, "fields": fields, "tuple": to_tagged(values), "reason": "why"}
    return json.dumps(letter | more) + "\n"


def test_dead_letters_are_replayed_intact_and_only_those_there_at_the_start(start):
    Path("in").write_text(dead_letter([b"\xff", ExtType(16, b"p")]) * 2)
    task = start("in", fields=["b", "a"], format="dead_letters")
    with open("in", "a") as file:
        file.write(dead_letter(["later", 0]))
    assert task.rows() == [(ExtType(16, b"p"), b"\xff")] * 2
    assert task.reader.exhausted


@pytest.mark.parametrize(
    ("choice", "replayed", "warned"),
    [
        ({}, [1, 2, 3], False),
        ({"spout": "s"}, [1, 2], True),
        ({"bolt": "second"}, [3], False),
        ({"spout": "s", "bolt": "first"}, [2], False),
    ],
)
def test_dead_letters_of_spouts_and_bolts_can_be_chosen(start, choice, replayed, warned):
    heads = [
        {"spout": "s"},
        {"bolt": "first", "from": "s"},
        {"bolt": "second", "from": "first"},
        {},
    ]
    letters = [head | {"fields": ["a"], "tuple": [n], "id": n} for n, head in enumerate(heads, 1)]
    Path("in").write_text("\n".join(map(json.dumps, letters)))
    task = start("in", fields=["a"], format="dead_letters", **choice)
    assert task.lines() == replayed
    assert "line 4: not a dead letter" in task.rejected[0][1]
    task.reader.close()
    assert ["letters of second were passed over" in text for text in task.warnings] == [
        True
    ] * warned


def test_a_dead_letter_with_packed_values_is_not_replayed_as_bytes(start):
    Path("in").write_text(dead_letter([b"\xc1", 2], packed=[0]))
    task = start("in", fields=["a"], format="dead_letters")
    assert task.lines() == []
    assert "could not be read" in task.rejected[0][1]


def test_dead_letters_that_do_not_fit_stay_dead(start):
    other, raw = dead_letter([3], "other", ["c"]), dead_letter([b"\xff"], rejected=True)
    Path("in").write_text(dead_letter([1, 2]) + other + raw)
    task = start("in", fields=["a"], format="dead_letters")
    assert task.lines() == [1]
    assert "from other has the fields c and not a" in task.rejected[0][1]
    assert task.rejected[1] == ([b"\xff"], "why")
    task = start("in", fields=["c"], format="dead_letters", spout="other", fresh=True)
    assert (task.lines(), task.rejected) == ([3], [])


def test_a_file_that_is_gone_at_a_restart_is_not_taken_for_finished(start):
    Path("in").write_text("a\nb\n")
    assert start("in").lines(1) == ["a"]
    Path("in").unlink()
    task = start("in")
    assert task.lines() == [] and task.reasons[0].startswith("in, line 2: the file went away")
    with pytest.raises(ReadError, match="no file matches in"):
        start("in", fresh=True)


@pytest.mark.parametrize(("count", "warned_early"), [(1, False), (10_000, True)])
def test_a_key_that_no_line_has_is_named_once(start, count, warned_early):
    Path("in").write_text('{"rare": null}\n' + '{"a": {"b": 1}}\n' * count)
    task = start("in", fields=["a.b", "rare", "file"], format="jsonl")
    task.rows()
    assert bool(task.warnings) == warned_early
    task.reader.close()
    assert task.warnings == ["no line so far has had the key 'a.b', so that field is all null"]
