"""Compaction, expiry, and what the store refuses."""

import random
import sqlite3
from contextlib import closing

import pytest

from anybolt import load_topology
from anybolt.core.records import Change
from anybolt.state.compaction import net_effect
from anybolt.state.database import FILE_NAME
from anybolt.state.store import StateError, claimed, opened
from anybolt_bridge.values import pack, unpack
from state.counting import BY_WORD
from state.parts import TASK, applied, change


@pytest.mark.parametrize("seed", range(20))
def test_the_net_effect_of_a_log_is_the_same_state_with_each_live_key_once(seed):
    rng, log = random.Random(seed), []
    for n in range(40):
        keys = rng.choices([*range(12), "1", b"1", None], k=rng.randrange(5))
        expires = rng.choice([None, [rng.choice([None, 50.0, 150.0]) for _ in keys] or None])
        deleted = rng.sample(range(12), rng.randrange(3)) or None
        log.append(change(keys, [[n, at] for at in range(len(keys))], expires, deleted))
    merged = net_effect(log, now=100)
    assert applied(merged, 0) == applied(log, 100)
    assert sum(len(unpack(part.keys)) for part in merged) == len(applied(log, 100))


def test_large_values_are_not_merged_into_one_huge_change():
    log = [change([n], [bytes(size << 20)]) for n, size in enumerate([3, 3, 3, 9, 1, 1])]
    merged = net_effect(log, now=0)
    assert [unpack(part.keys) for part in merged] == [[0, 1], [2], [3], [4, 5]]
    assert applied(merged, 0) == applied(log, 0)


def test_a_key_is_one_key_however_msgpack_spells_it():
    signed = b"\x91\xd3" + (2**40).to_bytes(8)  # as the Node client writes it
    log = [change([2**40, 2**70], [1, 2]), Change(pack([]), pack([]), None, signed)]
    assert applied(net_effect(log, now=0), 0) == {2**70: (2, None)}


def claim(project, **options):
    with claimed(load_topology(project.save()), **options) as directory, opened(directory) as store:
        return store.load(TASK)


@pytest.fixture
def stored(counter):
    claim(counter)
    with opened(counter.folder / "state") as store:
        store.commit([(TASK, change(["a"], [1]))])
    return counter


@pytest.mark.parametrize(
    ("keys", "way_forward"),
    [
        ({"tasks": 3}, "Set `tasks: 4`.*--repartition.*--fresh"),
        ({"inputs": [{"from": "words"}]}, "Change it back, or have it start empty"),
        ({"inputs": [BY_WORD | {"by": ["file"]}]}, "Change it back"),
    ],
)
def test_a_layout_that_would_move_keys_is_refused_until_fresh(stored, keys, way_forward):
    stored.topology["bolts"]["count"].update(keys)
    for _ in range(2):
        with pytest.raises(StateError, match=way_forward):
            claim(stored)
    assert claim(stored, fresh=True) == []


def test_other_changes_to_the_topology_move_nothing(stored):
    stored.topology["bolts"]["count"]["parallelism"] = 3
    stored.topology["bolts"]["sink"]["tasks"] = 2
    stored.bolt("another", "", inputs=[{"from": "words"}])
    assert claim(stored) == [change(["a"], [1])]


def test_a_second_run_is_refused_and_discards_nothing(stored):
    with claimed(load_topology(stored.save())):
        assert "another run is using the state" in stored.run("--fresh", status=1)
    assert claim(stored) == [change(["a"], [1])]


def test_a_newer_format_is_refused_and_left_as_it_is(stored):
    path = stored.folder / "state" / FILE_NAME
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 3")
    before = path.read_bytes()
    assert "needs a newer anybolt" in stored.run(status=1)
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_named(stored):
    (stored.folder / "state" / FILE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(StateError, match=FILE_NAME):
        claim(stored)
