"""What read_file says that it has left, above all while nobody asks it for lines."""

import gzip
import os
import random
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def looking_costs_nothing(monkeypatch):
    monkeypatch.setattr("time.thread_time", lambda: 0)


def text(name, count):
    return "".join(f"{name} {number:05}\n" for number in range(count))


def append(path, data):
    with open(path, "a") as file:
        return file.write(data)


def left(*tasks):
    return sum(task.reader.measure_lag()["bytes"] for task in tasks)


def test_a_glob_is_counted_once_among_tasks_and_down_to_the_byte(start):
    size = sum(append(f"{name}.log", text(name, 300)) for name in "abc")
    tasks = [start("*.log", share=(index, 2)) for index in range(2)]
    assert left(*tasks) == size
    taken = tasks[0].lines(10) + tasks[1].lines(5)
    assert left(*tasks) == size - sum(len(line) + 1 for line in taken)
    for task in tasks:
        task.lines()
    reports = [task.reader.measure_lag() for task in tasks]
    assert [(it["bytes"], it["finite"]) for it in reports] == [(0, True)] * 2
    assert sum(it["read"] for it in reports) == size
    assert left(start("*.log", share=(0, 2))) == 0  # the next run


def test_a_compressed_file_counts_as_it_is_on_the_disk(start):
    rng = random.Random(1)
    rows = "n\n" + "".join(f"{rng.random()}\n" for _ in range(60_000))
    size = Path("in.csv.gz").write_bytes(gzip.compress(rows.encode(), 1))
    task, seen = start("in.csv.gz", ["n"], format="csv"), []
    for _ in range(4):
        seen.append(left(task) / size)
        task.rows(15_000)
    task.rows()
    assert seen == pytest.approx([1, 0.75, 0.5, 0.25], abs=0.1) and left(task) == 0


def test_half_a_line_is_no_lag_once_it_has_been_seen(start):
    append("app.log", "one\n")
    task = start("app.log", follow=True)
    append("app.log", "two\nthr")
    assert left(task) == 11
    assert task.lines() == ["one", "two"] and left(task) == 0
    assert not task.reader.measure_lag()["finite"]


def rename(path):
    os.rename("app.log", path)


def copy_and_truncate(path):
    Path(path).write_bytes(Path("app.log").read_bytes())
    os.truncate("app.log", 0)


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate])
@pytest.mark.parametrize(("pattern", "count"), [("app.log", 1), ("app.log*", 1), ("app.log", 3)])
def test_it_rises_through_rotations_while_nothing_is_read(start, rotate, pattern, count):
    append("app.log", text("first", 200))
    tasks = [start(pattern, follow=True, share=(index, count)) for index in range(count)]
    assert sum(len(task.lines()) for task in tasks) == 200 and left(*tasks) == 0
    written = append("app.log", text("more", 10))
    for generation in range(1, 4):
        assert left(*tasks) == written
        for number in range(generation - 1, 0, -1):
            os.rename(f"app.log.{number}", f"app.log.{number + 1}")
        rotate("app.log.1")
        written += append("app.log", text(f"generation {generation}", 300))
    assert left(*tasks) == written
    assert sum(len(task.lines(after=10) + task.lines(after=10)) for task in tasks) == 910
    assert left(*tasks) == 0


def test_new_files_count_once_and_a_generation_that_is_compressed_does_not_count_again(start):
    append("app.log", text("first", 200))
    append("empty.log", "")
    tasks = [start("*.log", follow=True, share=(index, 2)) for index in range(2)]
    for task in tasks:
        task.lines()
    written = sum(append(f"{name}.log", text(name, 7)) for name in ("app", "empty", "a", "b"))
    Path("app.log.1.gz").write_bytes(gzip.compress(Path("app.log").read_bytes()))
    os.remove("app.log")
    assert left(*tasks) == written
