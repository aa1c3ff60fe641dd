import sqlite3
from contextlib import closing

import pytest

from anybolt.connectors.write_http.journal import Journal
from anybolt.connectors.write_http.planner import Changes, Request
from anybolt.state.errors import DiskFullError, StateError


@pytest.fixture
def opened(tmp_path, closed_at_end):
    return lambda: closed_at_end(Journal(tmp_path / "journals", "id"))


@pytest.fixture
def journal(opened):
    (journal := opened()).take_over(0)
    journal.store(Changes([Request(1, 4, b"first"), Request(5, 8, b"second")], 0))
    return journal


def test_halves_replace_their_request_and_finished_ones_go(journal, opened):
    journal.store(Changes([Request(5, 6, b"left"), Request(7, 8, b"right")], 5))
    requests, done = opened().take_over(8)
    assert [(it.first, it.last, it.body) for it in requests] == [(5, 6, b"left"), (7, 8, b"right")]
    assert done == 5


def test_finished_requests_leave_the_disk(journal):
    journal.store(Changes([Request(9, 9, b"private " * 100_000)], 8))
    journal.store(Changes([], 9))
    journal.close()
    left = journal._path.read_bytes()
    assert len(left) < 100_000 and b"private" not in left


def test_a_process_that_was_taken_for_dead_can_store_nothing(journal, opened):
    opened().take_over(9)
    with pytest.raises(StateError, match="taken over"):
        journal.store(Changes([Request(9, 9, b"late")], 8))
    assert len(opened().take_over(9).requests) == 2


def test_a_full_disk_loses_nothing(journal, opened):
    changes = Changes([Request(9, 9, bytes(100_000))], 4)
    journal._db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(DiskFullError):
        journal.store(changes)
    journal._db.execute("PRAGMA max_page_count = 1000")
    journal.store(changes)
    assert [it.first for it in opened().take_over(9).requests] == [5, 9]


@pytest.mark.parametrize(
    "change", ["requests SET body = x'00'", "requests SET last = 8", "progress SET done = 4"]
)
def test_damage_is_noticed(journal, opened, change):
    with closing(sqlite3.connect(journal._path)) as db, db:
        db.execute(f"UPDATE {change}")
    with pytest.raises(StateError, match="fails its checksum"):
        opened().take_over(8)


def test_one_that_is_ahead_of_the_checkpoint_is_refused(journal, opened):
    with pytest.raises(StateError, match="newer than the rest"):
        opened().take_over(7)
