"""Checkpoints from several workers, against a model of what should count."""

import random
import sqlite3
from contextlib import ExitStack, closing
from itertools import islice

import pytest

from anybolt.core.records import TaskRecord
from anybolt.state.database import FILE_NAME
from anybolt.state.merge import Merge
from anybolt.state.store import StateError, StateStore, opened
from state.parts import TASK, TO_COUNT, applied, change, flying, letters, part, piece, rows
from support import read_jsonl


@pytest.mark.parametrize("seed", range(12))
def test_only_whole_checkpoints_count_through_epochs_and_compactions(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("anybolt.state.merge._BYTES_PER_STEP", 5000)
    monkeypatch.setattr("anybolt.state.compaction._KEYS_PER_CHANGE", 2)
    merges = {}  # Each takes a few steps at a time, and some are left off.
    rng, path, resources = random.Random(seed), tmp_path / "dead.jsonl", ExitStack()
    path.touch()
    stores = [resources.enter_context(closing(StateStore(tmp_path, False))) for _ in range(3)]
    logs, dead, in_flight, records = {n: [] for n in range(3)}, [], [], []
    epoch = number = 0
    held = {n: {} for n in range(3)}  # the blocks that each worker's last part named
    with resources:
        for turn in range(25):
            workers = 3 if seed % 2 else 1
            order, parts = rng.sample(range(workers), workers), {}
            for worker in order[: rng.choice([workers] * 3 + [workers - 1])]:
                task, new = ("count", worker), {turn: [f"{turn}.{worker}.{n}" for n in range(4)]}
                blocks = {key: it for key, it in (held[worker] | new).items() if rng.random() < 0.7}
                chosen = {key: rng.choice([None, rng.sample(range(4), 2)]) for key in blocks}
                mine = part(
                    number + 1,
                    worker,
                    workers,
                    epoch,
                    changes=[(task, change([rng.randrange(4)], [turn])) for _ in range(2)],
                    letters=[letters(f"{turn}.{worker}")] * rng.randrange(2),
                    blocks={turn: rows(new[turn])},
                    pieces=[piece(*it) for it in chosen.items()],
                    tasks=[(task, TaskRecord(turn, turn))],
                )
                for _ in range(rng.randint(1, 2)):
                    stores[worker].save(mine, path)
                if worker not in merges or rng.random() < 0.1:
                    merges[worker] = Merge(stores[worker]._db, task, 0).steps()
                if len(list(islice(merges[worker], steps := rng.randrange(8)))) < steps:
                    del merges[worker]
                latest = logs[worker] + [it for _, it in mine.changes]
                assert applied(stores[worker].load(task)) == applied(latest)
                words = [blocks[key][n] for key, its in chosen.items() for n in its or range(4)]
                parts[worker], held[worker] = (mine, latest, words), blocks
                if len(parts) < workers:
                    assert applied(stores[0].load_counted(task)) == applied(logs[worker])
            if len(parts) == workers:
                number += 1
                logs |= {worker: it[1] for worker, it in parts.items()}
                dead += [f"{turn}.{worker}" for worker in order if parts[worker][0].letters]
                in_flight = [(TO_COUNT, word) for n in range(workers) for word in parts[n][2]]
                records = [it for n in range(workers) for it in parts[n][0].tasks]
                checkpoint = stores[1].last_checkpoint()
            else:
                checkpoint, epoch = stores[2].begin_epoch(path), epoch + 1
                held = {n: {} for n in range(3)}
            assert (checkpoint.epoch, checkpoint.number) == (epoch, number)
            assert (flying(checkpoint), checkpoint.tasks) == (in_flight, records)
            assert [it["tuple"][0] for it in read_jsonl(path)] == dead
            assert stores[0].letters_written() == len(dead)
            for worker, log in logs.items():
                assert applied(stores[worker].load(("count", worker))) == applied(log)
        stores[0].save(part(number + 1, epoch=epoch), path)
        for worker in logs:
            list(Merge(stores[0]._db, ("count", worker), 0).steps())
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        assert database.execute("SELECT id FROM blobs").fetchall() == [(0,)], "all else is freed"
        assert database.execute("SELECT count(*) FROM changes").fetchone()[0] <= 6


@pytest.mark.parametrize(
    ("wrong", "why"),
    [
        (part(1, 1, 2, epoch=0), "of epoch 0"),
        (part(1, 1, 2, epoch=2), "of epoch 2"),
        (part(2, 1, 2, epoch=1), "the last that counts is 0"),
        (part(1, 1, 3, epoch=1), "does not go with"),
        (part(1, 1, 2, epoch=1, pieces=[piece(7)]), "block 7"),
    ],
)
def test_a_part_that_does_not_belong_is_refused_and_stores_nothing(tmp_path, wrong, why):
    path = tmp_path / "dead.jsonl"
    wrong.changes = [(TASK, change(["a"], [1]))]
    with opened(tmp_path) as store:
        store.begin_epoch(path)
        store.save(part(1, 0, 2, epoch=1), path)
        with pytest.raises(StateError, match=why):
            store.save(wrong, path)
        assert (store.last_checkpoint().number, store.load(TASK)) == (0, [])


def test_a_reader_keeps_to_one_moment(tmp_path):
    with opened(tmp_path) as store:
        store.save(part(1, changes=[(TASK, change(["a"], [1]))]), tmp_path / "dead")
        with opened(tmp_path, read_only=True) as reader:
            store.save(part(2, changes=[(TASK, change(["a"], [2]))]), tmp_path / "dead")
            assert reader.load_counted(TASK) == [change(["a"], [1])]
