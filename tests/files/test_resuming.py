import os
import random
import shutil
from pathlib import Path
from zlib import crc32

import pytest


@pytest.mark.parametrize("follow", [False, True])
def test_the_state_after_any_turn_resumes_at_the_next_line(start, monkeypatch, follow):
    """Good, rejected and skipped lines are mixed, and a turn may end anywhere in what was read."""
    monkeypatch.setattr("anybolt.connectors.files.cursor.READ_SIZE", 1100)
    for seed in range(10):
        rng, rows, rejected = random.Random(seed), [], []
        files = {
            name: [rng.choice([f'"{name}{n}é"'] * 3 + [f"bad {name}{n}", ""]) for n in range(200)]
            for name in "ab"
        }
        for name, lines in files.items():
            Path(name).write_text("\r\n".join(lines) + "\n")
        while True:
            task = start("?", format="jsonl", into="line", follow=follow)
            taken = [line for _ in range(3) for line in task.lines(rng.randrange(1, 30))]
            task.reader.close()
            if not taken and not task.rejected:
                break
            rows += taken
            rejected += [values[0] for values, _ in task.rejected]
        lines = files["a"] + files["b"]
        assert rows == [line.strip('"') for line in lines if line.startswith('"')], seed
        assert rejected == [line for line in lines if line.startswith("bad")], seed
        task.state.clear()


def test_positions_that_older_versions_stored_resume(start):
    Path("in").write_text("a\nb\nc\n")
    inode, modified = os.stat("in").st_ino, os.stat("in").st_mtime_ns
    entry = [b"in", b"in", inode, False, 2, 2, crc32(b"a\na\n")]
    for stored in (entry, [*entry, modified, None], [*entry, modified, crc32(b"a")]):
        state = start("in").state
        state.update({"begun": True, 1: stored})
        assert start("in").lines() == ["b", "c"]


def test_line_numbers_go_on_after_resuming(start):
    Path("in").write_bytes(b"a\nb")
    assert start("in").lines() == ["a", "b"]
    Path("in").write_bytes(b"a\nb\n\xff\nc\n")
    task = start("in")
    assert task.lines() == ["c"]
    assert task.rejected[0][1].startswith("in, line 3:")


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("before", ["", "a\n"])
def test_a_last_line_that_was_half_written_is_reported_and_comes_again_whole(start, follow, before):
    Path("in").write_text(before + "ha")
    assert start("in").lines() == [*before.split(), "ha"]
    Path("in").write_bytes(before.encode() + b"half\n\xff\n")
    task = start("in", follow=follow)
    assert task.lines(2) == ["half"]
    [(values, reason)] = task.rejected
    assert values == ["ha"]
    assert reason.startswith(f"in, line {len(before.split()) + 1}: it was emitted before its end")
    task = start("in", follow=follow)
    assert task.lines() == []
    assert task.rejected[0][1].startswith(f"in, line {len(before.split()) + 2}:")
    assert start("in").lines() == task.warnings == []


def test_a_first_line_after_a_hole_is_not_taken_for_half_a_line(start):
    Path("in").write_bytes(b"\0" * 20 + b"a\n\xff\n")
    assert start("in").lines(1) == ["a"]
    task = start("in")
    assert task.lines() == []
    assert task.rejected[0][1].startswith("in, line 2:")


@pytest.mark.parametrize("new", [["z"], ["x", "y"], ["a", "c", "d"]])
@pytest.mark.parametrize("in_place", [True, False])
def test_a_replaced_or_truncated_file_is_read_from_the_start(start, new, in_place):
    Path("in").write_text("a\nb\n")
    start("in").lines()
    Path("in" if in_place else "new").write_text("\n".join(new) + "\n")
    if not in_place:
        os.replace("new", "in")
    task = start("in")
    assert task.lines() == new
    assert task.warnings == ["in was truncated or replaced, so it is read from the start"]


@pytest.mark.parametrize("follow", [False, True])
def test_a_file_that_was_replaced_with_lines_left_is_one_dead_letter(start, follow):
    Path("in").write_text("1\n2\n")
    task = start("in", follow=follow)
    task.lines(1)
    task.reader.close()
    Path("in").write_text("3\n")
    task = start("in", follow=follow)
    assert task.lines() == ["3"]
    ((_, reason),) = task.rejected
    assert reason.startswith("in, line 2: the file went away")


def test_a_file_that_an_editor_saved_with_more_lines_goes_on(start):
    Path("in").write_text("a\n")
    start("in").lines()
    Path("new").write_text("a\nb\n")
    os.replace("new", "in")
    assert start("in").lines() == ["b"]


def test_a_renamed_file_is_not_read_again_but_a_twin_is_read(start):
    Path("a.txt").write_text("same\n")
    start("*.txt").lines()
    shutil.copy("a.txt", "b.txt")
    os.rename("a.txt", "c.txt")
    assert start("*.txt", fields=["file"]).lines() == ["b.txt"]


@pytest.mark.parametrize("follow", [False, True])
def test_a_new_file_with_the_inode_and_content_of_a_deleted_one_is_read(start, follow):
    Path("a.txt").write_text("ping\n")
    start("*.txt", follow=follow).lines()
    os.rename("a.txt", "b.txt")
    os.utime("b.txt", (3e9, 3e9))
    assert start("*.txt", follow=follow).lines() == ["ping"]


def test_a_glob_takes_no_state_and_takes_dead_letters_only_if_it_asks_for_them(start):
    os.mkdir("state")
    for name in ("a.jsonl", "t.dead.jsonl", "state/state.sqlite", "state/state.sqlite-wal"):
        Path(name).write_text(name)
    assert start("**/*").lines() == ["a.jsonl"]
    assert start("*.dead.jsonl", fresh=True).lines() == ["t.dead.jsonl"]


def test_positions_of_files_that_are_gone_are_forgotten(start):
    for name in "abc":
        Path(name).write_text(name)
        task = start("?")
        assert task.lines() == [name]
        assert len(task.entries) == 1
        os.remove(name)


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("emitted", [0, 1])
def test_a_file_that_went_away_with_lines_left_is_one_dead_letter(start, follow, emitted):
    Path("a.txt").write_text("1\n2\n")
    task = start("*.txt", follow=follow)
    task.lines(emitted)
    task.reader.close()
    # Another file with the same inode, as when one is deleted and the next is made.
    os.rename("a.txt", "b.txt")
    Path("b.txt").write_text("3\n4\n")
    start("*.txt", follow=follow)  # it ends before its first turn
    task = start("*.txt", follow=follow)
    assert task.lines() == ["3", "4"]
    ((_, reason),) = task.rejected
    assert reason.startswith(f"a.txt, line {emitted + 1}: the file went away")
    task = start("*.txt", follow=follow)
    assert task.lines() == task.rejected == []


@pytest.mark.parametrize("follow", [False, True])
def test_a_file_that_owes_nothing_or_can_be_found_is_no_dead_letter(start, follow):
    for name in ("done", "empty", "renamed", "saved", "unwanted"):
        Path(name).write_text("" if name == "empty" else name + "\n")
    assert start(["[ders]*", "unwanted"], follow=follow).lines(1) == ["done"]
    shutil.copy("saved", "new")
    os.replace("new", "saved")
    os.rename("renamed", "renamed2")
    os.remove("done")
    os.remove("empty")
    task = start("[ders]*", follow=follow)
    assert sorted(task.lines()) == ["renamed", "saved"]
    assert task.rejected == task.warnings == []


def test_each_file_is_read_once_in_order_whatever_its_name(start):
    os.makedirs("d/e.txt")
    for name in ("d/b.txt", "d/a.txt", "d/e.txt/c.txt", "[x].txt"):
        Path(name).write_text(name)
    lines = start(["[x].txt", "d/**/*.txt", "./d/a.txt"]).lines()
    assert lines == ["[x].txt", "d/a.txt", "d/b.txt", "d/e.txt/c.txt"]


def test_files_are_shared_evenly_and_a_new_one_moves_no_other(start):
    def shares():
        return [start("part-*", share=(index, 3), fresh=True).lines() for index in range(3)]

    for n in range(1, 7):
        Path(f"part-{n}").write_text(str(n))
    before = shares()
    assert sorted(before) == [["1", "4"], ["2", "5"], ["3", "6"]]
    Path("part-0").write_text("0")
    assert [[line for line in share if line != "0"] for share in shares()] == before


def test_a_file_that_changes_or_goes_under_the_reader_is_a_dead_letter(start):
    Path("big").write_text("line\n" * 100_000)
    Path("gone").write_text("a\n")
    changed, gone = start("big"), start("gone", fresh=True)
    changed.lines(1)
    Path("big").write_text("other\n" * 100_000)
    os.remove("gone")
    read = 1 + len(lines := changed.lines())
    assert set(lines) == {"line"} and gone.lines() == []
    assert changed.reasons[0].startswith(f"big, line {read + 1}: the file went away")
    assert gone.reasons[0].startswith("gone, line 1: the file went away")
    assert changed.reader.exhausted and gone.reader.exhausted
