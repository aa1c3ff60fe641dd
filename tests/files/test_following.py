import os
import shutil
from pathlib import Path

import pytest

from anybolt.connectors.files.endings import LINGER_SECS
from anybolt.connectors.files.rotation import Kinship, kinship
from anybolt.connectors.files.scanner import COPY_WAIT_SECS

either_pattern = pytest.mark.parametrize("pattern", ["app.log", "app.log*"])


def append(text, path="app.log"):
    with open(path, "a") as file:
        file.write(text)


def rotate(how):
    """As logrotate does: older generations move up, and app.log starts empty."""
    for number in reversed(range(1, len(list(Path().glob("app.log.*"))) + 1)):
        os.rename(f"app.log.{number}", f"app.log.{number + 1}")
    how("app.log", "app.log.1")
    Path("app.log").write_text("")


either_rotation = pytest.mark.parametrize("how", [os.rename, shutil.copy])


def test_it_waits_for_the_file_and_for_the_end_of_each_line(start):
    task = start("*.log", follow=True)
    assert task.lines() == []
    Path("app.log").write_bytes(b"a\ncaf\xc3")
    assert task.lines() == ["a"]
    assert task.lines(after=LINGER_SECS * 2) == []
    with open("app.log", "ab") as file:
        file.write(b"\xa9\n")
    append("new\n", "other.log")
    assert task.lines() == ["café", "new"]
    assert not task.reader.exhausted


def test_starting_at_the_end_applies_only_to_files_there_at_the_first_start(start):
    append("old\nhal")
    start("*.log", follow=True, start="end")
    append("f\n")
    append("while stopped\n", "new.log")
    assert start("*.log", follow=True, start="end").lines() == ["half", "while stopped"]


@either_pattern
@either_rotation
@pytest.mark.parametrize("stopped", [False, True])
def test_rotation_loses_and_repeats_nothing(start, pattern, how, stopped):
    append("a\n")
    task = start(pattern, follow=True)
    assert task.lines() == ["a"]
    append("b\n")
    rotate(how)
    append("c\nlonger than before\n")
    task = start(pattern, follow=True) if stopped else task
    assert task.lines() == ["b", "c", "longer than before"]
    assert task.lines(after=LINGER_SECS * 2) == task.warnings == []
    assert start(pattern, follow=True).lines() == []


@either_pattern
@either_rotation
def test_a_generation_that_came_and_went_while_stopped_is_read(start, pattern, how):
    append("a\n")
    start(pattern, follow=True).lines()
    for line in "bc":
        append(line + "\n")
        rotate(how)
    append("d\n")
    assert sorted(start(pattern, follow=True).lines()) == ["b", "c", "d"]


@either_pattern
@either_rotation
def test_lines_are_found_after_rotation_though_none_of_the_file_was_emitted(start, pattern, how):
    append("a\n")
    start(pattern, follow=True)
    rotate(how)
    append("b\n")
    task = start(pattern, follow=True)
    assert sorted(task.lines()) == ["a", "b"]
    assert task.rejected == []


def age(*paths, since=1e9):
    """Oldest first. Generations are told apart by their times, which are coarser than a test."""
    for number, path in enumerate(paths):
        os.utime(path, (since + number, since + number))


@either_rotation
@pytest.mark.parametrize("windowed", [False, True])
@pytest.mark.parametrize("first", ["", "a\n"])
def test_without_follow_a_run_reads_what_was_rotated_since_the_last(start, how, windowed, first):
    append("older\n", "app.log.1")
    append(first)
    age("app.log.1", "app.log")
    assert start("app.log").lines() == first.split()
    for line in "bcd":
        append(line + "\n")
        rotate(how)
    append("e\n")
    age("app.log.3", "app.log.2", "app.log.1", "app.log", since=1.1e9)
    task = start("app.log", windowed=windowed)
    assert task.lines() == list("bcde") and task.reader.exhausted
    assert task.warnings == task.rejected == []
    assert task.origins.take_ended() == ["app.log"] * windowed
    append("late\n", "app.log.1")
    rotate(how)
    assert start("app.log").lines() == ["late"]
    for path in Path().glob("app.log.*"):
        path.unlink()
    append("a\nb\n")
    task = start("app.log")
    assert task.lines() == ["a", "b"] and len(task.entries) == 1


def test_another_log_is_not_taken_for_a_copy_of_one_that_was_empty(start):
    append("")
    age("app.log")
    start("app.log").lines()
    append("other\n", "app-2.log")
    append("a\n")
    assert start("app.log").lines() == ["a"]


def test_a_rotated_file_is_followed_until_it_falls_quiet(start):
    append("a\n")
    task = start("app.log", follow=True)
    with open("app.log", "a", buffering=1) as writer:
        rotate(os.rename)
        assert task.lines() == ["a"]
        os.remove("app.log.1")
        writer.write("late\nla")
        assert task.lines() == ["late"]
        writer.write("st")
    assert task.lines() + task.lines(after=LINGER_SECS + 1) == ["last"]
    assert task.lines(after=LINGER_SECS + 1) == task.rejected == []
    assert len(task.entries) == 1


@pytest.mark.parametrize("between", ["", "between\n"])
def test_the_copy_is_not_read_when_it_is_seen_before_the_truncation(start, between):
    append("a\n")
    task = start("app.log*", follow=True)
    task.lines()
    shutil.copy("app.log", "app.log.1")
    append(between)
    assert task.lines() == between.split()
    Path("app.log").write_text("b\n")
    assert task.lines() + task.lines(after=COPY_WAIT_SECS + 1) == ["b"]


@pytest.mark.parametrize(("name", "lines"), [("app.log.1", []), ("app.log-b", ["a"])])
def test_a_copy_whose_original_stays_is_a_new_file_unless_it_is_a_generation(start, name, lines):
    append("a\n")
    task = start("app.log*", follow=True)
    task.lines()
    shutil.copy("app.log", name)
    assert task.lines() == []
    assert task.lines(after=COPY_WAIT_SECS + 1) == lines


def test_truncation_is_seen_though_the_writer_keeps_its_offset(start):
    with open("app.log", "w", buffering=1) as writer:
        writer.write("the first line\nhalf")
        writer.flush()
        task = start("app.log", follow=True)
        task.lines()
        os.truncate("app.log", 0)
        writer.write("b\n")
    assert task.lines() == ["b"]
    assert "truncated" in task.warnings[0]


def test_half_a_line_that_its_writer_takes_back_is_no_truncation(start):
    append("a\nhal")
    task = start("app.log", follow=True)
    assert task.lines() == ["a"]
    os.truncate("app.log", 2)
    append("another\n")
    assert task.lines() == ["another"]
    assert task.warnings == []


@pytest.mark.parametrize(
    ("kin", "names"),
    [
        (
            Kinship.GENERATION,
            "app.log.1 app.log-2024-01-31 app.1.log app.log.2.gz app-202401.log.xz",
        ),
        (Kinship.NUMBERED, "app_2.log app-2.log.gz app.log-2 app.log.1.tmp"),
        (Kinship.SIMILAR, "app.log.old app.log.gz"),
        (Kinship.NONE, "app.log app2.log app.login app-x.log"),
    ],
)
def test_rotated_names(kin, names):
    assert {kinship(f"logs/{name}", "logs/app.log") for name in names.split()} == {kin}


def test_it_reads_on_when_a_deleted_generation_is_let_go_at_every_scan(start):
    append("")
    task, lines = start("app.log", follow=True), []
    for n in range(20):
        append(f"{n}\n")
        os.rename("app.log", f"app.log.{n}")
        append("")
        Path(f"app.log.{n - 2}").unlink(missing_ok=True)
        task.now += LINGER_SECS / 3
        lines += [line for piece in task.reader.take(9) for line in piece.columns[0]]
    assert len(lines) >= 18 and len(task.entries) <= 8
    assert lines + task.lines() == list(map(str, range(20)))
