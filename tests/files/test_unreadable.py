"""Files that cannot be read, or not yet, beside ones that can."""

import bz2
import errno
import gzip
import json
import lzma
import os
import subprocess
from pathlib import Path

import pytest

from anybolt.connectors.files.reader import ReadError
from files.test_following import append

either_mode = pytest.mark.parametrize("follow", [False, True])


@either_mode
@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_compressed_file_is_read_once_whatever_its_name(start, module, follow):
    Path("in").write_bytes(module.compress(b"a\r\nb\n") + module.compress(b"c"))
    assert start("in", follow=follow, fields=["line", "offset"]).rows(2) == [("a", 0), ("b", 3)]
    assert start("in", follow=follow).lines() == ["c"]
    assert start("in", follow=follow).lines() == []


@either_mode
def test_a_compressed_file_waits_for_its_writer(start, follow):
    data = gzip.compress(b"a\nb\n")
    with open("in.gz", "wb", buffering=0) as writer:
        writer.write(data[:14])
        task = start("*.gz", follow=follow)
        assert task.lines() == task.rejected == []
        writer.write(data[14:])
    assert (task if follow else start("*.gz")).lines() == ["a", "b"]


@either_mode
def test_a_damaged_archive_gives_its_whole_lines_and_one_dead_letter(start, follow):
    lines = [os.urandom(20).hex() for _ in range(2000)]
    data = gzip.compress("\n".join(lines).encode())
    Path("a.gz").write_bytes(data[: len(data) // 2])
    task = start("*.gz", follow=follow)
    assert 900 < len(read := task.lines()) < 1100
    assert task.reasons == [
        f"a.gz, line {len(read) + 1}: the file cannot be unpacked from here on: it is cut short"
    ]
    Path("a.gz").write_bytes(data)
    assert read + start("*.gz", follow=follow).lines() == lines


@either_mode
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ('{"a": 2}\n'.encode("utf-16"), "is UTF-16 text"),
        (b"PK\x03\x04..", "is compressed (zip)"),
        (b'[\n  {"a": 2}\n]', "is JSON spread over several lines"),
    ],
)
def test_one_such_file_in_a_glob_is_one_dead_letter_and_the_rest_go_on(start, follow, data, cause):
    Path("1.in").write_text('{"a": 1}\n')
    Path("2.in").write_bytes(data)
    Path("3.in").write_text('{"a": 3}\n')
    options = {"fields": ["a"], "format": "jsonl", "follow": follow}
    task = start("*.in", **options)
    assert task.lines() + task.lines(after=100) == [1, 3]
    [reason] = task.reasons
    assert reason.startswith(f"2.in, line 1: the file {cause}")
    task = start("*.in", **options)
    assert task.lines() == task.rejected == [] and cause in task.warnings[0]
    Path("2.in").write_text('{"a": 2}\n')
    assert start("*.in", **options).lines() == [2]


def test_the_advice_on_an_encoding_works(start):
    Path("a.log").write_text("é\n", encoding="utf-16")
    (task := start("*.log")).lines()
    assert task.reasons[0].endswith("read it with `encoding: utf-16`")
    assert start("*.log", encoding="utf-16").lines() == ["é"]


@pytest.mark.parametrize("document", [[{"a": 1}, {"a": 2}], {"a": 1}])
def test_the_advice_on_indented_json_works(start, document):
    Path("in").write_text(json.dumps(document, indent=2))
    with pytest.raises(ReadError) as error:
        start("in", fields=["a"], format="jsonl").lines()
    subprocess.run(str(error.value).split("`")[1] + " < in > out", shell=True, check=True)
    assert start("out", fields=["a"], format="jsonl").lines() == [1, 2][: len(document)]


@pytest.fixture
def forbidden(monkeypatch):
    """Paths that may not be opened, and with a slash, entered. No mode would keep root out."""
    forbidden = set()

    def guard(function, is_forbidden):
        def guarded(path, *arguments, **options):
            if is_forbidden(str(path)):
                raise PermissionError(errno.EACCES, "Permission denied")
            return function(path, *arguments, **options)

        monkeypatch.setattr(os, function.__name__, guarded)

    guard(os.open, lambda path: path.startswith(tuple(forbidden)))
    guard(os.stat, lambda path: os.path.dirname(path) + "/" in forbidden)
    guard(os.scandir, lambda path: os.path.basename(path) + "/" in forbidden)
    return forbidden


def test_a_copy_that_may_not_be_opened_goes_on_at_the_position_later(start, forbidden):
    append("a\n")
    start("app.log").lines()
    Path("app.log.1.gz").write_bytes(gzip.compress(b"a\nb\n"))
    Path("app.log").write_text("c\n")
    forbidden.add("app.log.1.gz")
    task = start("app.log")
    assert task.lines() == ["c"]
    assert task.reasons == ["app.log, line 2: app.log.1.gz cannot be read: Permission denied"]
    forbidden.clear()
    assert start("app.log").lines() == ["b"]


def test_a_directory_that_may_not_be_entered_is_named_and_keeps_its_positions(start, forbidden):
    for name in "ab":
        os.mkdir(name)
        append(name + "\n", f"{name}/app.log")
    start("*/*.log").lines()
    append("more\n", "b/app.log")
    forbidden.add("b/")
    task = start("*/*.log")
    assert task.lines() == [] and "b/app.log" in task.reasons[0]
    assert "b/ cannot be listed" in task.warnings[0]
    forbidden.clear()
    assert start("*/*.log").lines() == ["more"]


def test_an_unreadable_file_is_forgotten_once_it_is_deleted(start):
    Path("a.log").write_text("text\n", encoding="utf-16")
    (task := start("*.log", follow=True)).lines()
    os.remove("a.log")
    assert task.lines() + task.lines(after=100) + task.lines() == task.entries == []


@either_mode
@pytest.mark.parametrize("tasks", [1, 2])
def test_a_file_that_may_not_be_opened_is_reported_and_read_later(start, forbidden, follow, tasks):
    def start_all():
        return [start("*.log", follow=follow, share=(index, tasks)) for index in range(tasks)]

    forbidden.add("b.log")
    for name in "abc":
        append(name + "\n", name + ".log")
    running = start_all()
    assert sorted(line for task in running for line in task.lines()) == ["a", "c"]
    [reason] = [reason for task in running for reason in task.reasons]
    assert reason.startswith("b.log") and reason.endswith("cannot be read: Permission denied")
    forbidden.clear()
    running = running if follow else start_all()
    assert [line for task in running for line in task.lines(after=10)] == ["b"]


def test_a_broken_link_in_a_glob_is_a_dead_letter(start):
    append("a\n")
    os.symlink("nowhere", "b.log")
    task = start("*.log")
    assert task.lines() == ["a"] and task.reader.exhausted
    assert task.reasons == ["b.log cannot be read: No such file or directory"]


def test_a_last_line_is_left_for_the_next_run_while_its_writer_has_the_file_open(start):
    with open("in", "wb", buffering=0) as writer:
        writer.write(b"a\nhal")
        task = start("in")
        assert task.lines() == ["a"] and task.reader.exhausted
        assert task.warnings == [
            "the last line of in is still being written, so it is left for the next run"
        ]
        assert start("in", fresh=True, announce=lambda: None).lines() == ["a", "hal"]
        writer.write(b"f")
    task = start("in")
    assert task.lines() == ["half"] and task.rejected == []


def test_a_line_that_was_left_for_the_next_run_is_reported_if_it_is_gone_by_then(start):
    with open("in", "wb", buffering=0) as writer:
        writer.write(b"a\nhal")
        start("in").lines()
    Path("in").write_text("b\n")
    task = start("in")
    assert task.lines() == ["b"] and task.reasons[0].startswith("in, line 2: the file went away")
