"""Logs are merged in the background. test_checkpoints.py has merges between checkpoints."""

import random
import sqlite3
import time
from contextlib import closing

import pytest

from anybolt.state import merges
from anybolt.state.database import FILE_NAME
from anybolt.state.merge import Merge, OvertakenError
from anybolt.state.store import StateError, StateStore, opened
from anybolt.state.stretch import Stretch
from state.parts import TASK, applied, change
from support import wait_until

OTHER = ("count", 1)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(merges, "_SMALLEST_BYTES", 20_000)
    with closing(StateStore(tmp_path, durable=False)) as store:
        yield store


def count_up(store, times=20):
    store.commit([(TASK, change(["n"], [n])) for n in range(times)])


def test_seals_add_up():
    rng = random.Random(0)
    log = [change([n], [rng.randbytes(rng.randrange(1 << n))]) for n in range(18)]
    for cut in range(len(log) + 1):
        assert Stretch.of(log[:cut]).then(Stretch.of(log[cut:])) == Stretch.of(log)


@pytest.mark.parametrize("seed", range(5))
def test_the_state_is_the_same_after_every_step(store, monkeypatch, seed):
    monkeypatch.setattr("anybolt.state.merge._BYTES_PER_STEP", 1)
    monkeypatch.setattr("anybolt.state.compaction._KEYS_PER_CHANGE", 2)
    rng, log = random.Random(seed), []

    def add():
        keys, expires = rng.sample(range(12), 4), [rng.choice([None, 50, 150]) for _ in range(3)]
        log.append(change(keys[:3], [len(log)] * 3, rng.choice([None, expires]), keys[3:]))
        store.commit([(TASK, log[-1]), (OTHER, log[-1])])

    for _ in range(10):
        add()
    for _ in range(2):
        for _ in Merge(store._db, TASK, now=100).steps():
            assert applied(store.load(TASK), 100) == applied(log, 100)
            if rng.random() < 0.3:
                add()
    assert len(store.load(TASK)) < len(log)
    assert store.load(OTHER) == log


@pytest.mark.parametrize("length", [0, 20, 21])
def test_a_merge_leaves_a_replaced_log_alone(store, length):
    count_up(store)
    steps, new = Merge(store._db, TASK, 0).steps(), [change(["new"], [1])] * length
    with store.revising() as revision:
        revision.replace_log(TASK, new)
    with pytest.raises(OvertakenError):
        next(steps)
    assert store.load(TASK) == new


def test_a_grown_log_is_merged_and_a_later_run_knows_that(store, tmp_path):
    later, big = time.time() + 1e6, bytes(30_000)
    store.commit([(TASK, change(["old", "new", "gone"], [1, big, 3], [1.0, later, None]))])
    store.commit([(TASK, change([], [], deleted=["gone"]))])
    count_up(store)
    store.compact_grown()
    wait_until(lambda: len(store.load(TASK)) == 1)
    assert applied(store.load(TASK)) == {"new": (big, later), "n": (19, None)}
    with opened(tmp_path) as again:
        again.load(TASK)
        again.compact_grown()
        assert not again._merges._process


def test_a_short_run_finishes_a_merge_that_was_due_before_it(store, tmp_path):
    count_up(store)
    with opened(tmp_path) as short:
        short.load(TASK)
        short.compact_grown()
    assert store.load(TASK) == [change(["n"], [19])]


def test_writes_wait_for_a_merge_that_is_far_behind_and_hear_of_damage(
    store, tmp_path, monkeypatch
):
    monkeypatch.setattr(merges, "_SMALLEST_BACKLOG_BYTES", 0)
    count_up(store)
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database, database:
        database.execute("UPDATE changes SET vals = x'9107' WHERE id = 20")
    store.compact_grown()
    count_up(store, 30)
    with pytest.raises(StateError, match="fails its checksum"):
        store.compact_grown()


def test_a_process_that_keeps_dying_is_an_error(store, monkeypatch):
    monkeypatch.setattr(merges, "_SMALLEST_BACKLOG_BYTES", 0)
    monkeypatch.setattr("sys.executable", "false")
    with pytest.raises(StateError, match=r"failed 3 times in a row.* ended with status"):
        for turn in range(8):
            count_up(store, 20 * 3**turn)
            store.compact_grown()
