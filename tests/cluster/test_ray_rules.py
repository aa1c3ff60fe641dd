"""What a cluster changes, as far as it can be tested without one."""

import socket
import threading
from contextlib import closing, suppress

import pytest

from anybolt import load_topology
from anybolt.cluster import wire
from anybolt.cluster.errors import ControlError, RefusedError
from anybolt.cluster.hosting.remote_storage import RemoteStorage, StorageServer
from anybolt.cluster.on_ray import rules
from anybolt.core.records import Change
from anybolt.placement import changes
from anybolt.state.storage import LocalStorage
from anybolt.topology.resizing import resized
from cluster.workload import Load
from state.parts import letters
from support import read_jsonl, write_files


@pytest.mark.parametrize(
    ("source", "sink", "reason"),
    [
        ("with: {path: in.txt}", "with: {path: out.jsonl}", "'out' would write into Ray's copy"),
        ("with: {path: in.txt, follow: true}", "with: {path: ~/out}", "'lines' would follow"),
        ("with: {path: in.txt}", "with: {path: ~/out}, cwd: ..", "`cwd` outside"),
    ],
)
def test_a_set_up_that_would_lose_data_is_refused(tmp_path, source, sink, reason):
    topology = f"""
        spouts:
          lines: {{use: read_file, {source}}}
        bolts:
          out: {{use: write_file, {sink}, inputs: [{{from: lines}}]}}
    """
    write_files(tmp_path, {"t.yaml": topology, "in.txt": ""})
    with pytest.raises(RefusedError, match=reason):
        rules.check(load_topology(tmp_path / "t.yaml"))


def test_input_that_ray_left_out_of_its_copy_is_named(tmp_path):
    topology = f"""
        spouts:
          lines: {{use: read_file, with: {{path: ["*", "{tmp_path}/far.txt"]}}, cwd: data}}
        bolts:
          out: {{use: write_file, with: {{path: ~/out}}, inputs: [{{from: lines}}]}}
    """
    files = ["far.txt", "own/data/a.txt", "own/data/b.log", "copy/data/a.txt"]
    write_files(tmp_path, {"own/t.yaml": topology} | dict.fromkeys(files, ""))
    inputs = rules.travelling_inputs(load_topology(tmp_path / "own/t.yaml"))
    assert "lacks the input data/b.log. " in rules.left_behind(inputs, tmp_path / "copy")
    assert rules.left_behind(inputs, tmp_path / "own") is None


def test_files_stay_in_the_first_worker_through_rebalances(tmp_path):
    topology, assignment = load_topology(Load(tmp_path, 3).file), None
    for workers, stamps in [(3, 2), (5, 6), (1, 3), (4, 1)]:
        topology = resized(topology, workers, {"stamp": stamps})
        assignment = changes.assign(topology, rules.pinned(topology), assignment)
        assert {it.worker for it in assignment.executors if it.component in ("lines", "out")} == {0}
        assert len({it.worker for it in assignment.executors}) >= min(workers, 3)


def test_a_call_that_ray_repeats_writes_its_dead_letters_once(tmp_path):
    def append(number):
        call = [1, 0, number, "append_letters", [letters(f"call {number}")]]
        return wire.decode_reply(keeper.answer(wire.encode(call)))

    path = tmp_path / "later/dead.jsonl"
    with closing(StorageServer(LocalStorage(tmp_path, False, path))) as keeper:
        assert all(isinstance(append(1), ControlError) for _ in range(2)), "it was never written"
        path.parent.mkdir()
        assert [append(number) for number in (2, 2, 3, 3)] == [None] * 4
    assert [it["tuple"] for it in read_jsonl(path)] == [["call 2"], ["call 3"]]


def test_a_replaced_worker_cannot_change_stored_state(tmp_path):
    def storage(incarnation):
        def relay():
            with near, suppress(OSError):
                while True:
                    wire.send_frame(near, keeper.answer(wire.receive_frame(near)))

        near, far = socket.socketpair()
        threading.Thread(target=relay).start()
        return closing(RemoteStorage(far, 1, incarnation))

    task, change = ("count", 0), Change(b"\x91\x01", b"\x91\x02")
    keeper = StorageServer(LocalStorage(tmp_path, False, tmp_path / "dead.jsonl"))
    with closing(keeper), storage(0) as old, storage(1) as new:
        old.commit([(task, change)])
        old.append_letters([letters("word")])
        assert new.load([task]) == [[change]]
        with pytest.raises(ControlError, match="replaced"):
            old.commit([(task, change)])
        assert new.load([task]) == [[change]]
    assert [it["tuple"] for it in read_jsonl(tmp_path / "dead.jsonl")] == [["word"]]
