import gzip
import os
import random
import shutil
from pathlib import Path

import pytest

from anybolt.connectors.files.fileset import COPY_WAIT_SECS, LINGER_SECS
from anybolt.connectors.files.reader import ReadError
from anybolt.connectors.files.rotation import originals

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
    assert task.lines() == ["a", "b"] and len(task.state) == 2


def test_another_log_is_not_taken_for_a_copy_of_one_that_was_empty(start):
    append("")
    age("app.log")
    start("app.log").lines()
    append("other\n", "app-2.log")
    append("a\n")
    assert start("app.log").lines() == ["a"]


@pytest.mark.parametrize(("name", "rest"), [("app.log.1", ["b"]), ("app.log.done", [])])
def test_without_follow_or_a_successor_only_a_numbered_name_is_a_rotation(start, name, rest):
    append("a\n")
    append("", "other.log")
    start("*.log").lines()
    append("b\n")
    os.rename("app.log", name)
    assert start("*.log").lines() == rest


@either_rotation
@pytest.mark.parametrize(("follow", "first"), [(False, ""), (False, "a\n"), (True, "a\n")])
def test_a_rest_that_is_compressed_is_reported_and_later_ones_are_read(start, how, follow, first):
    Path("old.gz").write_bytes(gzip.compress(b"older\n"))
    append(first)
    age("old.gz", "app.log")
    start("app.log", follow=follow).lines()
    for line in "bc":
        append(line + "\n")
        rotate(how)
    Path("app.log.2.gz").write_bytes(gzip.compress(Path("app.log.2").read_bytes()))
    os.remove("app.log.2")
    os.rename("old.gz", "app.log.3.gz")
    append("d\n")
    task = start("app.log", follow=follow)
    assert task.lines() == ["c", "d"]
    (warning,) = task.warnings
    assert warning.startswith("lines of app.log may have been missed")
    assert "into app.log.2.gz, and" in warning


def test_a_glob_that_takes_a_compressed_generation_is_told_to_name_the_log(start):
    append("a\n")
    start("app.log*").lines()
    append("b\n")
    rotate(os.rename)
    append("c\n")
    Path("app.log.2.gz").write_bytes(gzip.compress(b"old\n"))
    with pytest.raises(ReadError, match=r"2.gz is compressed \(gzip\); name the log .*`app.log`"):
        start("app.log*", fresh=True).lines()
    with pytest.raises(ReadError, match="unpack it"):
        start("*.gz", fresh=True).lines()
    assert start("app.log").lines() == ["b", "c"]


def test_a_rotated_file_is_followed_until_it_falls_quiet(start):
    append("a\n")
    task = start("app.log", follow=True)
    with open("app.log", "a", buffering=1) as writer:
        rotate(os.rename)
        assert task.lines() == ["a"]
        os.remove("app.log.1")
        writer.write("late\nlast")
    assert task.lines() == ["late"]
    assert task.lines(after=LINGER_SECS + 1) == ["last"]
    assert len(task.state) == 2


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


def test_a_copy_whose_original_is_never_truncated_is_a_new_file(start):
    append("a\n")
    task = start("app.log*", follow=True)
    task.lines()
    shutil.copy("app.log", "app.log.1")
    assert task.lines() == []
    assert task.lines(after=COPY_WAIT_SECS + 1) == ["a"]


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


def test_a_compressed_generation_is_passed_over_with_one_warning(start):
    Path("app.log.2.gz").write_bytes(gzip.compress(b"old\n"))
    append("a\n")
    task = start("app.log*", follow=True)
    assert task.lines() == ["a"]
    assert task.warnings == ["app.log.2.gz is compressed, so it is not followed"]


@either_pattern
@pytest.mark.parametrize("tasks", [1, 3])
def test_random_writes_rotations_and_restarts_give_each_line_once(start, pattern, tasks):
    for seed in range(12):
        os.mkdir(str(seed))
        os.chdir(str(seed))
        rng, written, read = random.Random(seed), [], []
        how = rng.choice([os.rename, shutil.copy])
        append("")
        running = [start(pattern, follow=True, share=(i, tasks)) for i in range(tasks)]
        for step in range(12):
            for burst in range(2):
                lines = [f"{step} {burst} {n} {rng.random()}" for n in range(rng.choice([1, 90]))]
                written += lines
                append("\n".join(lines) + "\n")
                if burst == 0:
                    read += [line for task in running for line in task.lines()]
            if rng.random() < 0.6:
                rotate(how)
                # Generations are told apart by their times, which are coarser than this loop.
                os.utime("app.log.1", (1e9 + step, 1e9 + step))
            if rng.random() < 0.5:
                index = rng.randrange(tasks)
                running[index].reader.close()
                running[index] = start(pattern, follow=True, share=(index, tasks))
        for task in running:
            read += task.lines() + task.lines(after=COPY_WAIT_SECS + 1)
            task.reader.close()
            task.state.clear()
        assert sorted(read) == sorted(written), seed
        os.chdir("..")


@pytest.mark.parametrize(
    ("name", "numbered"),
    [
        *[(name, True) for name in ("app.log.1", "app.log-2024-01-31", "app.1.log", "app_2.log")],
        *[(name, False) for name in ("app.log.old", "app.log.2.gz")],
        *[(name, None) for name in ("app.log", "app2.log", "app.login", "app-x.log")],
    ],
)
def test_rotated_names(name, numbered):
    assert originals(f"logs/{name}").get("logs/app.log") is numbered
