"""A redriven letter is in the file or in the last checkpoint, never both or neither."""

import threading

import pytest

from anybolt import load_topology
from anybolt.state import dead_letters, letter_queue
from anybolt.state.dead_letters import dead_letter_path, mark
from anybolt.state.letter_groups import EVERY_LETTER, Selector
from anybolt.state.storage import LocalStorage
from anybolt.state.store import opened
from letters.supervising import line
from state.parts import letters, part
from state.test_dead_command import picky
from state.test_letter_file import Killed, save_until_killed, words


@pytest.fixture
def topology(tmp_path):
    topology = load_topology(picky(tmp_path, state=True).save())
    dead_letter_path(topology).write_bytes(b"".join(map(line, "abc")))
    return topology


@pytest.fixture
def store(topology, tmp_path):
    (tmp_path / "state").mkdir()
    with opened(tmp_path / "state") as store:
        yield store


def marks(words):
    return b"".join(mark(line(word)[:-1]) for word in words)


def test_a_line_goes_only_once_every_part_of_its_checkpoint_is_stored(topology, store, path):
    store.save(part(1, 0, 2, redriven=marks("a")), path)
    assert (letter_queue.settle(topology), words(path)) == (0, [*"abc"])
    store.begin_epoch(path)
    store.save(part(1, 0, 2, epoch=1, redriven=marks("b")), path)
    for _ in range(2):  # a part may be saved again
        store.save(part(1, 1, 2, epoch=1, redriven=marks("c"), letters=[letters("new")]), path)
    store.begin_epoch(path)
    assert (store.letters_removed(), words(path)) == (2, ["a", "new"])


@pytest.mark.parametrize("removed", [False, True])
def test_a_removal_that_is_killed_is_finished_and_takes_no_twin_unsent(
    topology, store, path, monkeypatch, removed
):
    def remove(path, marks, really=dead_letters.remove):
        if removed:
            really(path, marks)
        raise Killed

    monkeypatch.setattr(letter_queue, "BATCH_LETTERS", 1)
    path.write_bytes(b"".join(map(line, "aba")))
    wanted = letter_queue.select(topology, EVERY_LETTER)
    first, _ = (it[0] for it in letter_queue.batches(topology, wanted, {("picky", 0): 0}))
    assert sum(it.rows.length for it in first.tuples) == 2
    store.save(part(1, redriven=b"".join(first.marks)), path)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(dead_letters, "remove", remove)
        letter_queue.settle(topology)
    letter_queue.forget_redriven(topology)  # as a listing does
    assert (store.letters_removed(), words(path)) == (2, ["b"])


def test_a_run_that_ends_during_a_redrive_leaves_no_sent_letter_listed(store, path, tmp_path):
    storage = LocalStorage(tmp_path / "state", True, path)
    storage.save(part(1, redriven=marks("ac")))
    storage.close()
    assert words(path) == ["b"]


def test_lines_that_an_earlier_version_had_taken_are_removed(store, path):
    with store._db.writing() as manifest:
        manifest.letters_taken = store._db.put(manifest, line("a") + line("c")[:-1])
    store.begin_epoch(path)
    assert words(path) == ["b"] and not store.has_redriven_letters()


def test_no_letter_comes_back_that_was_dropped_after_a_kill_in_its_append(
    topology, store, path, monkeypatch
):
    save_until_killed(store, path, monkeypatch, 250)
    assert letter_queue.drop(topology, EVERY_LETTER) == 6
    store.begin_epoch(path)
    assert not path.exists()


def test_drops_lose_no_letter_that_is_being_appended(topology, path):
    def append():
        for number in range(60):
            dead_letters.append(path, line(number, bolt="kept") + line(number))

    (writer := threading.Thread(target=append)).start()
    picked, dropped = Selector("picky"), 0
    while writer.is_alive():
        dropped += letter_queue.drop(topology, picked)
    assert (dropped + letter_queue.drop(topology, picked), words(path)) == (63, [*range(60)])
