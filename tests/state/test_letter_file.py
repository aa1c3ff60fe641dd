"""Each letter reaches the file once, and leaves it once, wherever a kill comes."""

import json

import pytest
from msgspec.structs import replace

from anybolt import load_topology
from anybolt.core.records import DeadLetters
from anybolt.state import dead_letters
from anybolt.state.redrive import deliveries, put_in_flight, read_lines
from anybolt.state.store import opened
from anybolt_bridge.columns import Column, PackedRows, Rows
from state.parts import FROM_WORDS, flying, letters, part, rows, start
from support import read_jsonl

ROOT = replace(FROM_WORDS, receiver=None)


class Killed(BaseException):
    pass


def words(path):
    return [letter["tuple"][0] for letter in read_jsonl(path)]


def save_until_killed(store, path, monkeypatch, size):
    def complete(path, lines, is_first_attempt):
        with open(path, "ab") as file:
            file.write(lines[:size])
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(dead_letters, "complete", complete)
        last = store.last_checkpoint()
        store.save(part(last.number + 1, epoch=last.epoch, letters=[letters(*"aab")]), path)


def test_an_append_that_is_cut_off_anywhere_is_completed(tmp_path, monkeypatch):
    path, sizes = tmp_path / "dead.jsonl", [*range(0, 600, 37), -1, None]
    with opened(tmp_path) as store:
        for size in sizes:
            save_until_killed(store, path, monkeypatch, size)
            before = path.read_bytes()
            store.begin_epoch(path)
            store.begin_epoch(path)
            assert path.read_bytes().startswith(before)
        assert words(path) == [*"aab"] * len(sizes)
        assert store.letters_written() == len({it["id"] for it in read_jsonl(path)})


def test_a_moved_file_gets_only_the_letters_that_were_still_due(tmp_path, monkeypatch):
    path = tmp_path / "dead.jsonl"
    with opened(tmp_path) as store:
        store.save(part(1, letters=[letters("old")]), path)
        save_until_killed(store, path, monkeypatch, 0)
        path.rename(tmp_path / "moved")
        store.begin_epoch(path)
        assert words(path) == [*"aab"]
        path.unlink()
        store.begin_epoch(path)
        assert (path.exists(), store.letters_written()) == (False, 4)


def test_a_torn_line_of_another_writer_spoils_no_letter(tmp_path, monkeypatch):
    path = tmp_path / "dead.jsonl"
    with opened(tmp_path) as store:
        save_until_killed(store, path, monkeypatch, 0)
        path.write_bytes(b'{"spout": "torn')
        store.begin_epoch(path)
    torn, *rest = path.read_bytes().splitlines()
    assert (torn, [json.loads(it)["tuple"][0] for it in rest]) == (b'{"spout": "torn', [*"aab"])


def post(project, *letters):
    dead_letters.append(project.folder / "t.dead.jsonl", dead_letters.as_lines(letters))
    return load_topology(project.save())


@pytest.mark.parametrize("removed", [False, True])
def test_letters_are_put_in_flight_once_through_a_kill(counter, monkeypatch, removed):
    def remove(path, lines, really=dead_letters.remove):
        if removed:
            really(path, lines)
        raise Killed

    twins = DeadLetters(ROOT, rows("aa", "ff", [0, 0]), "it failed")
    topology = post(counter, twins, DeadLetters(ROOT, rows("r", "f", [1]), "unread", True))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(dead_letters, "remove", remove)
        put_in_flight(topology, counter.folder / "state", print)
    assert put_in_flight(topology, counter.folder / "state", print)[1] == 2
    assert flying(start(counter)) == [(ROOT, "a", "f", 0)] * 2
    assert words(counter.folder / "t.dead.jsonl") == ["r"]


def test_removal_spares_a_new_letter_that_reads_the_same(tmp_path):
    (path := tmp_path / "dead.jsonl").write_bytes(b"a\nb\na\na\n")
    path.chmod(0o600)
    dead_letters.remove(path, map(dead_letters.mark, [b"a", b"a"]))
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"b\na\n", 0o600)


@pytest.mark.parametrize(
    "column",
    [
        Column(values=[b"\xff", float("inf"), 2**70, {1: [None]}, {"$bytes": "no tag"}, -0.0]),
        Column(values=["\ud800"]),
        Column(b"\x92\xa1\xff\x01"),  # text that is not UTF-8
        Column(b"\x91\x81\x91\x01\x02"),  # a map whose key is a list
    ],
)
def test_any_value_comes_back_from_a_letter_as_it_was(counter, column):
    count = len(column.listed) if column.listed else column.checked_length()
    sent = PackedRows.of(Rows(count, [Column(values=[0] * count), column, column], 0))
    topology = post(counter, DeadLetters(ROOT, sent, "it failed"))
    assert [it.rows for it in deliveries(list(read_lines(topology)))] == [sent]
