"""A full disk is an outage. A limit on the size of files stands in for one."""

import resource
import socket
import threading
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from types import SimpleNamespace

import pytest

from anybolt.cluster import wire
from anybolt.cluster.hosting.remote_storage import RemoteStorage, StorageServer
from anybolt.state.storage import LocalStorage
from anybolt.state.store import opened
from anybolt.worker.disk import Disk
from state.parts import TASK, TO_COUNT, change, flying, letters, part, piece, rows
from support import read_jsonl, wait_until

LIMIT = 1 << 20
BIG = "x" * LIMIT


@contextmanager
def little_room():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (LIMIT, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def remote(storage):
    """Each request arrives twice, as it may on Ray."""

    def relay():
        with near, suppress(OSError):
            while request := wire.receive_frame(near):
                server.answer(request)
                wire.send_frame(near, server.answer(request))

    near, far = socket.socketpair()
    with closing(StorageServer(storage)) as server:
        (thread := threading.Thread(target=relay)).start()
        yield RemoteStorage(far, 0, 0)
        thread.join()


@pytest.fixture
def heard():
    return []


@pytest.fixture(params=["local", "remote"])
def disk(request, tmp_path, heard):
    def on_outage(reason):
        heard.append("over" if reason is None else str(tmp_path) in reason and "outage")

    storage = LocalStorage(tmp_path, False, tmp_path / "dead.jsonl")
    mailbox = SimpleNamespace(post=lambda call: call())
    with (
        (remote if request.param == "remote" else nullcontext)(storage) as storage,
        closing(Disk(storage, mailbox, lambda _: heard.append("error"), on_outage)) as disk,
    ):
        yield disk


def nearly_fill(path):
    path.write_text(f'{{"tuple": ["{BIG[:-300]}"]}}\n')


@pytest.mark.parametrize("full", ["state", "letters"])
def test_a_checkpoint_waits_for_room_and_is_stored_once(disk, heard, tmp_path, full):
    nearly_fill(path := tmp_path / "dead.jsonl")
    changes = [(TASK, change(["a"], [BIG if full == "state" else 1]))]
    contents = {"letters": [letters(*"abc")], "blocks": {5: rows("pq")}, "pieces": [piece(5, [1])]}
    with little_room():
        disk.save(part(1, changes=changes, **contents), partial(heard.append, "saved"))
        disk.load([TASK], heard.append)
        wait_until(lambda: heard)
        assert heard == ["outage"]
    wait_until(lambda: len(heard) == 4)
    assert heard == ["outage", "over", "saved", [[changes[0][1]]]]
    assert [it["tuple"] for it in read_jsonl(path)[1:]] == [["a"], ["b"], ["c"]]
    with opened(tmp_path) as store:
        assert (flying(store.last_checkpoint()), store.letters_written()) == ([(TO_COUNT, "q")], 3)


@pytest.mark.parametrize("full", ["state", "letters"])
def test_without_checkpoints_writes_wait_too_and_keep_their_order(disk, heard, tmp_path, full):
    nearly_fill(path := tmp_path / "dead.jsonl")
    first, second = change(["a"], [BIG if full == "state" else 1]), change(["a"], [2])
    with little_room():
        disk.commit([(TASK, first)], partial(heard.append, 1))
        disk.write_dead_letters(letters(*"abc"), partial(heard.append, 2))
        disk.load([TASK], heard.append)
        disk.commit([(TASK, second)], partial(heard.append, 3))
        wait_until(lambda: "outage" in heard)
        assert 2 not in heard
    wait_until(lambda: 3 in heard)
    assert [it for it in heard if type(it) is str] == ["outage", "over"]
    assert [it for it in heard if type(it) is not str] == [1, 2, [[first]], 3]
    assert [it["tuple"] for it in read_jsonl(path)[1:]] == [["a"], ["b"], ["c"]]


def test_closing_gives_up_on_an_outage(disk, heard, tmp_path):
    with little_room():
        disk.save(part(1, changes=[(TASK, change(["a"], [BIG]))]), partial(heard.append, "saved"))
        wait_until(lambda: heard)
        disk.close()
    assert heard == ["outage", "error"]
    with opened(tmp_path) as store:
        assert (store.last_checkpoint().number, store.load(TASK)) == (0, [])


def test_any_other_failure_is_an_error(disk, heard):
    disk.save(part(1, epoch=7), partial(heard.append, "saved"))
    disk.close()
    assert heard == ["error"]
