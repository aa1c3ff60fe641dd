"""What read_file says of its files when a window is below, and in which order it reads them."""

import gzip
import os
import random
import shutil
import tracemalloc
from itertools import count, groupby
from pathlib import Path

import pytest

from anybolt.connectors.files.endings import LINGER_SECS
from anybolt.connectors.files.lines import READ_SIZE
from anybolt.connectors.files.origins import HAND_OVER_SECS
from anybolt.connectors.files.scanner import COPY_WAIT_SECS
from anybolt.connectors.files.turns import SAMPLE_SIZE, Turns
from files.test_following import append, either_pattern, either_rotation, rotate

WIDTH = 1000


def fill(name, size):
    append(f"{name:<{WIDTH - 1}}\n" * (size // WIDTH), name)


def runs(lines):
    return [line.strip() for line, _ in groupby(lines)]


def test_unread_files_are_listed_and_each_ends_after_its_last_line(start):
    for name, text in {
        "part-0": "a\nb",
        "part-1": "other\n",
        "part-2": "",
        "part-4": "c\n",
    }.items():
        Path(name).write_text(text)
    task = start("part-*", share=(sum(b"part-0") % 2, 2), windowed=True)
    assert task.lines(1) == ["a"]
    assert task.origins.take_opened() == ["part-0", "part-2", "part-4"]
    is_caught_up = task.reader.catch_up(["part-0"])
    assert not is_caught_up()
    assert task.lines() == ["b", "c"] and is_caught_up()
    assert sorted(task.origins.take_ended()) == ["part-0", "part-2", "part-4"]
    assert task.origin_of == {"a": "part-0", "b": "part-0", "c": "part-4"}


def test_files_take_turns_until_they_are_ranked_and_then_go_in_that_order(start):
    for name in "abcd":
        fill(name, 4 * READ_SIZE)
    task = start("?", windowed=True)
    assert runs(task.lines(150))[:6] == list("abcdab")
    task.origins.behind = ["d", "a"]
    order = runs(task.lines())
    assert order[-2:] == ["d", "a"] and set(order[1:-2]) == {"b", "c"} and len(order) > 8


def test_without_a_window_files_are_read_one_after_the_other(start):
    for name in "ab":
        fill(name, 2 * READ_SIZE)
    assert runs(start("?").lines()) == ["a", "b"]


@pytest.mark.parametrize("follow", [False, True])
def test_files_take_turns_only_from_the_first_advice(start, follow):
    """The host also asks for origins when an attached bolt, which may be no window, is below."""
    for name in "abcd":
        fill(name, 2 * READ_SIZE)
    task, lines = start("?", follow=follow), []
    task.origins.wanted = True
    while len(lines) < 3 * READ_SIZE // WIDTH:
        lines += task.lines(50, after=1)
        if follow:
            fill("a", WIDTH)
    assert runs(lines) == ["a", "b"]
    assert task.origins.take_opened() == list("abcd")
    task.origins.behind = []
    assert runs(task.lines()).count("d") > 1


def test_a_new_file_is_listed_during_the_backlog_of_one_that_gets_no_advice(start):
    fill("a", 4 * READ_SIZE)
    task = start("?", follow=True)
    task.origins.wanted = True
    task.lines(1)
    fill("b", WIDTH)
    task.lines(100, after=1)
    assert "b" in task.origins


def test_a_file_that_awaits_its_turn_keeps_no_block_in_memory(start):
    for number in range(100):
        fill(str(number), 3 * SAMPLE_SIZE)
    task = start("*", windowed=True)
    tracemalloc.start()
    try:
        task.lines(100 * 16)
        assert tracemalloc.get_traced_memory()[0] < 100 * SAMPLE_SIZE
    finally:
        tracemalloc.stop()


def test_a_quick_file_that_stays_behind_does_not_starve_another(start):
    fill("quick", READ_SIZE)
    fill("slow", 2 * READ_SIZE)
    task, lines = start("*", follow=True, windowed=True), []
    task.origins.behind = ["quick", "slow"]
    for _ in range(30):
        fill("quick", READ_SIZE)
        lines += task.lines(100, after=1)
    assert sum(line.startswith("slow") for line in lines) == 2 * READ_SIZE // WIDTH


def test_catching_up_covers_what_was_written_before_it_even_during_a_backlog(start):
    fill("big", 20 * READ_SIZE)
    append("a\n")
    task = start("*", follow=True, windowed=True)
    task.origins.behind = ["big", "app.log"]
    assert "a" in task.lines(50)
    append("b\n")
    os.rename("app.log", "app.log.1")
    append("c\nhal")
    is_caught_up, lines = task.reader.catch_up(["app.log"]), []
    while not is_caught_up():
        lines += task.lines(1, after=1)
    assert [line for line in lines if len(line) == 1] == ["b", "c"] and len(lines) < 1000


def test_a_quiet_or_truncated_file_has_caught_up_once_it_has_been_scanned(start):
    append("a\n")
    task = start("app.log", follow=True, windowed=True)
    for change in (lambda: None, lambda: os.truncate("app.log", 0)):
        task.lines()
        is_caught_up = task.reader.catch_up(["app.log"])
        change()
        assert not is_caught_up()
        assert task.lines() + task.lines(after=COPY_WAIT_SECS + 1) == [] and is_caught_up()


def test_a_pipe_catches_up_with_what_is_readable_and_ends_with_its_input(start):
    os.mkfifo("fifo")
    task = start("fifo", windowed=True)
    with open("fifo", "wb", buffering=0) as writer:
        writer.write(b"first\n")
        assert task.lines() == ["first"]
        writer.write(b"before\n" * 100 + b"hal")
        is_caught_up = task.reader.catch_up(["fifo"])
        writer.write(b"f\n" + b"after\n" * 1000)
        assert len(task.lines(99)) == 99 and not is_caught_up()
        assert task.lines(2) == ["before", "half"] and is_caught_up()
    assert len(task.lines()) == 1000 and task.origins.take_ended() == ["fifo"]


@either_pattern
@either_rotation
@pytest.mark.parametrize("stopped", [False, True])
def test_a_rotated_file_and_its_successor_are_one_origin_in_that_order(
    start, pattern, how, stopped
):
    numbers, lines = count(), []
    append(f"{next(numbers)}\n")
    task = start(pattern, follow=True, windowed=True)
    for _ in range(3):
        lines += task.lines(after=10)
        append("".join(f"{next(numbers)}\n" for _ in range(20_000)))
        rotate(how)
        append(f"{next(numbers)}\n")
        assert task.origins.take_ended() == []
        task = start(pattern, follow=True, windowed=True) if stopped else task
    lines += task.lines(after=10) + task.lines(after=2 * LINGER_SECS) + task.lines()
    assert lines == list(map(str, range(next(numbers))))
    assert (task.origins.take_opened(), task.origins.take_ended()) == (["app.log"], [])


def test_a_file_that_is_unpacked_or_long_gone_holds_nothing(start):
    append("a\n")
    Path("app.log.1.gz").write_bytes(gzip.compress(b"old\n"))
    task = start("app.log*", follow=True, windowed=True)
    assert sorted(task.lines()) == ["a", "old"]
    assert sorted(task.origins.take_opened()) == ["app.log", "app.log.1.gz"]
    assert task.origins.take_ended() == ["app.log.1.gz"]
    os.remove("app.log")
    assert task.lines() + task.lines(after=2 * LINGER_SECS) + task.lines() == []
    assert task.origins.take_ended() == ["app.log"]


def test_a_successor_that_goes_to_another_task_is_an_origin_of_its_own(start):
    append("0\n")
    old, new = (start("app.log", follow=True, share=(n, 2), windowed=True) for n in (0, 1))
    assert (old.lines(), new.lines()) == (["0"], [])
    assert (old.origins.take_opened(), new.origins.take_opened()) == (["app.log (task 0)"], [])
    rotate(shutil.move)
    assert new.lines() == [] and new.origins.take_opened() == ["app.log (task 1)"]
    assert old.lines() == []
    append("1\n")
    assert (old.lines(), new.lines(), old.origins.take_ended()) == ([], ["1"], [])
    assert old.lines(after=HAND_OVER_SECS) == []
    assert (old.origins.take_ended(), new.origins.take_ended()) == (["app.log (task 0)"], [])


@pytest.mark.parametrize("seed", range(30))
def test_every_origin_is_read_to_its_end_whatever_the_advice(seed):
    """`quick` never ends, and often comes first."""
    rng, turns = random.Random(seed), Turns()
    unread, advice = {str(n): rng.randint(0, 20) * SAMPLE_SIZE for n in range(8)}, []
    unread["quick"] = 10 * SAMPLE_SIZE
    turns.offer(dict(unread))
    for _ in range(1000):
        if rng.random() < 0.2:
            turns.offer(dict(unread))
        if rng.random() < 0.2:
            advice = rng.sample(["quick"], rng.randint(0, 1)) + rng.sample("0123456789", 6)
        if rng.random() < 0.1:
            turns.prompt(rng.sample("0123456789", 2))
        if unread[origin := turns.choose(advice)]:
            unread[origin] -= 0 if origin == "quick" else SAMPLE_SIZE
            turns.note_read(origin, SAMPLE_SIZE)
        else:
            del unread[origin]
            turns.drop(origin)
    assert list(unread) == ["quick"]
