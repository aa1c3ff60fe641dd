"""Damaged state gives either the right answer or an error that names the directory."""

import random
import shutil
from collections import Counter

import pytest

from anybolt import load_topology
from anybolt.core.records import TaskRecord
from anybolt.state.database import FILE_NAME
from anybolt.state.dump import dump_lines
from anybolt.state.storage import LocalStorage
from anybolt.state.store import StateError, claimed, opened
from state.parts import FROM_WORDS, TASK, change, part, piece, rows, save, start
from support import anybolt

TASKS = [("count", n) for n in range(3)]
WAL = FILE_NAME + "-wal"


def files_of(directory):
    return {it.name: it.read_bytes() for it in directory.iterdir() if "shm" not in it.name}


def lay_out(directory, files):
    shutil.rmtree(directory)
    directory.mkdir()
    for name, data in files.items():
        (directory / name).write_bytes(data)


def written(project, killed):
    """The files of a directory with logs, tuples in flight and an unfinished checkpoint."""
    rng, directory = random.Random(0), project.folder / "state"
    epoch = start(project).epoch
    with opened(directory) as store:
        for number in range(1, 9):
            sizes = [rng.choice([3, 40, 5000]) for _ in TASKS]
            contents = {
                "changes": [(it, change([number], [bytes(n)])) for it, n in zip(TASKS, sizes)],
                "blocks": {0: rows("ab" * 900, range(1800), range(1800))},
                "pieces": [piece(0, [1, number], FROM_WORDS)],
                "tasks": [(TASK, TaskRecord(number, number))],
            }
            store.save(part(number, 0, 1 + (number == 8), epoch, **contents), directory / "dead")
        if killed:
            return files_of(directory)
    return files_of(directory)


def as_dumped(topology, directory):
    with opened(directory, read_only=True) as store:
        return list(dump_lines(store, sorted(store.layouts())))


def as_loaded(topology, directory):
    storage = LocalStorage(directory, False, directory / "dead")
    try:
        return storage.load(list(TASKS))
    finally:
        storage.close()


def as_run(topology, directory):
    with claimed(topology), opened(directory) as store:
        return store.begin_epoch(directory / "dead"), [store.load(task) for task in TASKS]


def harms(files, rng, count):
    """Most flips are at the ends of pages, where SQLite keeps its pointers and small records."""
    for _ in range(count):
        name = rng.choice([it for it in files for _ in range(min(len(files[it]), 200))])
        data = bytearray(files[name])
        at = rng.randrange(len(data))
        if rng.random() < 0.15:
            del data[rng.choice([at, at - at % 4096]) :]
        else:
            page = at - at % 4096
            at = rng.choice([at, rng.randrange(100), page + rng.randrange(24), page - at % 400])
            data[at % len(data)] ^= 1 << rng.randrange(8)
        yield files | {name: bytes(data)}
    for name in files:
        yield files | {name: b""}
        yield {other: data for other, data in files.items() if other != name}


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("read", [as_dumped, as_loaded, as_run])
def test_a_flipped_bit_or_a_cut_file_never_gives_other_state(counter, read, killed):
    files, directory = written(counter, killed), counter.folder / "state"
    assert (WAL in files) == killed
    topology, outcomes = load_topology(counter.save()), Counter()
    lay_out(directory, files)
    right = read(topology, directory)
    for harmed in harms(files, random.Random(read.__name__), 150):
        lay_out(directory, harmed)
        try:
            assert read(topology, directory) == right
            outcomes["right"] += 1
        except StateError as error:
            assert str(directory) in str(error)
            outcomes["refused"] += 1
    assert min(outcomes["right"], outcomes["refused"]) > 10


def test_lost_commits_are_given_up_only_when_the_user_says_so(counter):
    files, directory = written(counter, killed=True), counter.folder / "state"
    lay_out(directory, files | {WAL: files[WAL][: len(files[WAL]) // 2]})
    for _ in range(2):
        with pytest.raises(StateError, match=r"latest commits are gone.*remove \.last-commit"):
            start(counter)
    (directory / ".last-commit").unlink()
    assert 0 < start(counter).number < 7


def test_commands_name_a_damaged_directory_and_fresh_mends_it(counter):
    path = counter.folder / "state" / FILE_NAME
    before = start(counter)
    save(path.parent, changes=[(TASK, change(["k"], ["BALANCE-3000"]))])
    path.write_bytes(path.read_bytes().replace(b"BALANCE-3000", b"BALANCE-7000"))
    for command in (["run"], ["state", "list"], ["state", "dump"]):
        result = anybolt(*command, counter.save(), status=1)
        assert f"the state in {path.parent} is damaged" in result.stderr
        assert "Traceback" not in result.stderr and "BALANCE" not in result.stdout
    fresh, later = start(counter, fresh=True), start(counter)
    assert (before.fresh, fresh.fresh, later.fresh) == (False, True, True)
    assert before.directory_id != fresh.directory_id == later.directory_id
    assert before.component_ids["sink"] != fresh.component_ids["sink"]
    assert fresh.component_ids == later.component_ids
