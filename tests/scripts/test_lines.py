"""Values to lines and back, and which input a line answers."""

import random

import pytest

from anybolt.connectors.script.bundles import BundleSizer
from anybolt.connectors.script.errors import UnusableScriptError
from anybolt.connectors.script.lines import LineReader, WholeLines, as_clean_file, write_lines
from anybolt.connectors.script.matching import Replies, find_survivors, without_markers
from anybolt_bridge.errors import BadValueError

AWKWARD = ["\n", "\t", "\\", "\0", "\r", "n", "t", "0", "é", "\u2028", "\x85", "-", '"$', "𝄞", " "]


@pytest.mark.parametrize("line_format", ["tsv", "json"])
@pytest.mark.parametrize("fields", [["a"], ["a", "b", "c"]])
def test_any_text_is_one_field_of_one_line_and_comes_back(line_format, fields):
    chance = random.Random(4)
    reader = LineReader(fields, line_format, "utf-8", escaped=True)
    for _ in range(300):
        rows = range(chance.randint(1, 4))
        columns = [
            ["".join(chance.choices(AWKWARD, k=chance.randint(0, 5))) for _ in rows] for _ in fields
        ]
        data = write_lines(columns, fields, line_format, "utf-8")
        assert data.count(b"\n") == len(rows) and b"\0" not in data
        assert reader.read(data) == (columns, {})


def test_json_carries_every_kind_of_value():
    column = [None, True, 2**80, 0.1, float("inf"), b"\xff", [1, {"k": b""}], {1: 2}, {"$bytes": 1}]
    data = write_lines([column], ["v"], "json", "utf-8")
    assert LineReader(["v"], "json", "utf-8").read(data) == ([column], {})


def test_text_is_sent_as_it_is_and_other_values_as_json():
    column = ["a\\n\tb\r", "", 7, 0.5, None, True, ["x\n"]]
    expected = b'a\\n\tb\r\n\n7\n0.5\nnull\ntrue\n["x\\n"]\n'
    assert write_lines([column], ["v"], "text", "utf-8") == expected


@pytest.mark.parametrize("value", ["a\nb", "a\0b", b"bytes", float("nan"), "\ud800"])
def test_a_value_that_a_line_of_text_would_alter_is_refused(value):
    with pytest.raises(BadValueError, match="cannot send v"):
        write_lines([["fine", value]], ["v"], "text", "utf-8")


def test_backslashes_are_left_alone_unless_the_input_was_escaped():
    assert LineReader(["a", "b"], "tsv", "utf-8").read(b"C:\\new\t1") == ([["C:\\new"], ["1"]], {})


@pytest.mark.parametrize(
    ("line_format", "bad", "cause"),
    [
        ("tsv", b"a\tb\tc", "3 tab-separated values, not 2"),
        ("tsv", b"\xe9\tb", "is not utf-8"),
        ("json", b"{", "jq needs -c"),
        ("json", b'{"a": 1}', "no key 'b'"),
        ("json", b'["x", "y"] ["x", "y"]', "not one whole JSON value"),
        ("json", b"[1]", "array of 2"),
    ],
)
def test_an_unreadable_line_is_named_and_its_neighbours_survive(line_format, bad, cause):
    good = b"x\ty" if line_format == "tsv" else b'["x", "y"]'
    reader = LineReader(["a", "b"], line_format, "utf-8")
    columns, unreadable = reader.read(b"\n".join([good, bad, good]))
    assert columns == [["x", "x"], ["y", "y"]]
    assert list(unreadable) == [1] and cause in unreadable[1]


def test_a_short_line_and_a_long_one_do_not_cancel_out():
    assert list(LineReader(["a", "b"], "tsv", "utf-8").read(b"1\n2\t3\t4\n")[1]) == [0, 1]


def test_a_saved_file_reads_as_a_clean_one():
    assert as_clean_file(b"\xef\xbb\xbf1\r\n\r\n2", "json") == b"1\n2"
    assert as_clean_file(b"\xef\xbb\xbfa\r\n\r\nb", "text") == b"a\n\nb"


def test_a_line_with_no_end_is_refused_at_the_limit():
    lines = WholeLines(4)
    assert [lines.feed(chunk) for chunk in (b"ab", b"c\nd", b"ef")] == [b"", b"abc\n", b""]
    with pytest.raises(UnusableScriptError, match="over 4 bytes"):
        lines.feed(b"gh")


@pytest.mark.parametrize("marker", [b"END", b""])
def test_markers_are_counted_however_the_output_is_cut(marker):
    chance = random.Random(2)
    for _ in range(200):
        answers = [chance.choices([b"x", b"ENDS", b"xEND"], k=chance.randint(0, 2)) for _ in "abc"]
        output = b"".join(line + b"\n" for answer in answers for line in [*answer, marker])
        replies, position = Replies(3, marker), 0
        while position < len(output):
            assert replies.owed > 0
            replies.feed(output[position : (position := position + chance.randint(1, 5))])
        assert replies.owed == 0 and not replies.has_surplus()
        lines, parents = without_markers(replies.output, marker)
        assert list(zip(parents, lines.split())) == [
            (index, line) for index, answer in enumerate(answers) for line in answer
        ]


@pytest.mark.parametrize(
    ("marker", "output"), [(None, b"a\nb\n"), (None, b"a\nb"), (b".", b".\na\n"), (b".", b".\n.\n")]
)
def test_anything_after_the_last_reply_is_a_surplus(marker, output):
    replies = Replies(1, marker)
    replies.feed(output)
    assert replies.has_surplus()


@pytest.mark.parametrize(
    ("given", "printed", "survivors"),
    [
        ("abab", "aa", [0, 2]),
        ("aaba", "aba", [0, 2, 3]),
        ("baba", "aabb", [1, 3, 0, 2]),
        ("ab", "", []),
    ],
)
def test_equal_lines_each_go_to_an_input_of_their_own(given, printed, survivors):
    assert find_survivors([c.encode() for c in given], [c.encode() for c in printed]) == survivors


@pytest.mark.parametrize("printed", [[b"A"], [b"a", b"a"]])
def test_a_filter_may_not_change_or_repeat_a_line(printed):
    with pytest.raises(UnusableScriptError, match="mode: batch"):
        find_survivors([b"a", b"b"], printed)


@pytest.mark.parametrize(
    ("start", "per_line", "least", "most"),
    [(0.002, 1e-6, 50_000, 50_000), (2, 0.001, 2_000, 8_000), (0.002, 5, 1, 3)],
)
def test_batches_outweigh_a_slow_start_but_stay_inside_the_timeout(start, per_line, least, most):
    pace = BundleSizer(50_000, target=10)
    for _ in range(20):
        seconds = start + per_line * pace.size
        assert seconds < 60
        pace.record(pace.size, seconds)
    assert least <= pace.size <= most
