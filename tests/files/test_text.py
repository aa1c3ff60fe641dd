"""The options `encoding` and `multiline`."""

import os
import random
from pathlib import Path

import pytest

from anybolt.connectors.files.reader import ReadError
from anybolt.connectors.files.records import PAUSE_SECS
from files.test_following import append

# In UTF-16, the middle three have a line feed's byte in them, or between them.
TRICKY = "é\u0a0a\u0100\u0a00😀"
TRACE = "2024 failed\nTraceback:\n  File x\n\nValueError"


@pytest.mark.parametrize(
    ("saved_as", "encoding", "text"),
    [
        ("latin-1", "latin-1", "café ÿ"),
        ("cp1252", "Windows-1252", "€ ™"),
        ("shift_jis", "sjis", "表示"),
        ("utf-8-sig", "utf-8-sig", "é"),
        *[(name, name, TRICKY) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")],
    ],
)
def test_text_is_read_in_its_encoding(start, saved_as, encoding, text):
    Path("in").write_bytes(f"first {text}\r\n\r\n{text}\n{text}".encode(saved_as))
    assert start("in", encoding=encoding).lines() == [f"first {text}", "", text, text]


def test_a_byte_order_mark_gives_the_order_and_is_dropped_wherever_cat_put_it(start):
    for name in ("utf-8", "utf-16-be", "utf-16-le"):
        Path(name).write_bytes(
            '\ufeff{"a": "x\ufeffy"}\r\n'.join(["", "\ufeff", "", ""]).encode(name)
        )
        task = start(name, fields=["a"], format="jsonl", encoding=name.removesuffix("-be"))
        assert task.lines() == ["x\ufeffy"] * 3


@pytest.mark.parametrize(
    ("saved_as", "encoding", "advice"),
    [
        ("utf-8", "utf-16", "utf-8"),
        ("utf-8-sig", "latin-1", "utf-8"),
        ("utf-16-be", "utf-16", "utf-16-be"),
        ("utf-32", "utf-16", "utf-32"),
    ],
)
def test_a_file_in_another_encoding_is_named(start, saved_as, encoding, advice):
    Path("in").write_bytes(b"hello\n".decode().encode(saved_as))
    with pytest.raises(ReadError, match=f"read it with `encoding: {advice}`"):
        start("in", encoding=encoding).lines()
    assert start("in", encoding=advice).lines() == ["hello"]


def test_a_line_that_does_not_fit_its_encoding_or_the_limit_is_rejected_alone(start):
    Path("in").write_bytes(b"a\n\x81\n" + b"\x80" * 900 + b"\nb\n")
    task = start("in", encoding="cp1252", max_line=2000)
    assert task.lines() == ["a", "b"]
    assert task.reasons[0].startswith("in, line 2: not valid CP1252: byte 1 is 0x81")
    assert task.reasons[1].startswith("in, line 3: longer than the limit")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-32-be"])
@pytest.mark.parametrize("multiline", [None, "#"])
def test_rows_are_the_same_however_writes_and_restarts_cut_them(start, encoding, multiline):
    for seed in range(8):
        rng, path = random.Random(seed), f"{seed}.txt"
        rows = [f"# {n} {TRICKY * rng.choice([0, 1, 90])}" for n in range(60)]
        if multiline:
            rows = [row + f"\n {TRICKY}" * rng.randrange(4) for row in rows]
        data = "".join(row + "\n" for row in rows).encode(encoding)
        options = {"encoding": encoding, "multiline": multiline, "fields": ["line", "offset"]}
        task, read = None, []
        with open(path, "wb", buffering=0) as writer:
            while writer.tell() < len(data):
                writer.write(data[writer.tell() :][: rng.choice([1, 7, 300, 3000])])
                if not task or multiline or rng.random() < 0.3:
                    task = start(path, follow=True, **options)
                read += task.rows(rng.choice([1, 5, 100]))
        read += start(path, **options).rows()
        assert [row for row, _ in read] == rows, seed
        assert all(data.startswith(row.encode(encoding), offset) for row, offset in read)


def test_lines_are_joined_into_records(start):
    Path("in").write_bytes(f"banner\n{TRACE}\n2024 ok\n{TRACE}".replace("\n", "\r\n").encode())
    assert start("in", multiline=r"\d{4} ").lines() == ["banner", TRACE, "2024 ok", TRACE]


def test_many_lines_that_the_pattern_never_fits_are_not_taken_for_a_record(start):
    task = start("app.log", multiline="#", follow=True)
    append("[2024] started\n" * 30)
    assert task.lines() + task.lines(after=2 * PAUSE_SECS) == []
    [([lines], reason)] = task.rejected
    assert lines.count("started") == 30 and "none of these 30 lines begins with '#'" in reason
    append("banner\n" * 30 + "# a\n" + " more\n" * 30, "other.log")
    assert len(start("other.log", multiline="#").lines()) == 2


def test_a_record_can_be_indented_json(start):
    Path("in").write_text('{\n  "a": 1\n}\n{\n  "a": oops\n}\n{"a": 3}\n{"a": 4}\n')
    task = start("in", fields=["a"], format="jsonl", multiline=r"\{")
    assert task.lines() == [1, 3, 4]
    assert task.rejected[0][0] == ['{\n  "a": oops\n}']
    assert task.reasons[0].startswith("in, line 4: not valid JSON")


@pytest.mark.parametrize("more", [" more\n" * 1000, " " + "x" * 3000 + "\n"])
def test_a_record_past_the_limit_is_one_dead_letter(start, more):
    Path("in").write_text(f"# a\n# b\n{more}# c\n")
    task = start("in", multiline="#", max_line=2000)
    assert task.lines() == ["# a", "# c"]
    [([value], reason)] = task.rejected
    assert reason.startswith("in, line 2: longer than the limit") and len(value) <= 1024


def test_a_followed_record_is_whole_when_the_next_begins_or_the_file_pauses(start):
    append("# a\n more\n")
    task = start("app.log", multiline="#", follow=True)
    assert task.lines() == []
    append(" still more\n# b\n ha")
    assert task.lines() == ["# a\n more\n still more"]
    assert task.lines(after=2 * PAUSE_SECS) == []
    append("lf\n")
    assert task.lines() + task.lines(after=2 * PAUSE_SECS) == ["# b\n half"]


def test_a_record_that_is_being_written_is_left_for_the_next_run(start):
    with open("in", "wb", buffering=0) as writer:
        writer.write(b"# a\n# b\n")
        os.utime("in", (4e9, 4e9))  # which is now
        assert start("in", multiline="#").lines() == ["# a"]
        writer.write(b" more\n")
        assert start("in", multiline="#").lines() == ["# b\n more"]


def test_a_pipe_gives_its_last_record_after_a_pause_and_at_a_stop(start):
    os.mkfifo("fifo")
    task = start("fifo", multiline="#")
    with open("fifo", "wb", buffering=0) as writer:
        writer.write(b"# a\n more\n")
        assert task.lines() == []
        assert task.lines(after=2 * PAUSE_SECS) == ["# a\n more"]
        writer.write(b"# b\n")
        assert task.lines() == []
        assert [piece.columns for piece in task.reader.take_unrepeatable()] == [[["# b"]]]
