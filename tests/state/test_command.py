"""`anybolt state`."""

import json
import shutil
import signal
from collections import Counter

import pytest

from anybolt import load_topology
from anybolt.core.records import Change
from anybolt.state.dump import dump_lines, read_dump
from anybolt.state.layout import Layout
from anybolt.state.repartition import repartitioned
from anybolt.state.store import StateError, opened
from anybolt_bridge.values import pack
from runtime.project import children_of, send_signal
from state.counting import BY_WORD, dump, feed, follow, totals
from support import anybolt, wait_until

HEAD = {"component": "count", "tasks": 4, "groupings": [["fields", "word"]]}


def lines(*records):
    return [json.dumps(record).encode() + b"\n" for record in records]


def entry(key, **more):
    return {"component": "count", "task": 0, "key": key, "value": 1} | more


def flight(*values, **more):
    head = {"component": "count", "task": 0, "stream": "default", "fields": ["word"]}
    return head | {"tuple": values} | more


def fill(directory, changes):
    with opened(directory) as store, store.revising() as revision:
        for task, change in changes:
            revision.set_layout(task[0], Layout(1, "[]"))
            revision.replace_log(task, [change])


def test_list_and_dump_work_during_a_run_and_restore_does_not(counter):
    feed(counter, "abcab")
    follow(counter)
    with counter.started():
        wait_until(lambda: len(counter.records("out")) == 5)
        wait_until(lambda: totals(counter.folder / "t.yaml") == {"a": 2, "b": 2, "c": 1})
        head, *rows = map(str.split, anybolt("state", "list", counter.save()).stdout.splitlines())
        assert head == ["COMPONENT", "TASK", "KEYS", "BYTES", "IN-FLIGHT"]
        assert sum(int(keys) for name, _, keys, *_ in rows if name == "count") == 3
        refused = anybolt("state", "restore", counter.save(), "-", input=json.dumps(HEAD), status=1)
        assert "another run is using the state" in refused.stderr


def test_repartitioned_counts_go_on_with_other_tasks(counter):
    words = [f"w{n % 97}" for n in range(300)]
    feed(counter, words)
    counter.run()
    counter.topology["bolts"]["count"]["tasks"] = 3
    assert "--repartition" in counter.run(status=1)
    text = anybolt("state", "dump", counter.save()).stdout
    restore = ["state", "restore", counter.save(), "-"]
    assert "4 tasks" in anybolt(*restore, input=text, status=1).stderr
    anybolt(*restore, "--repartition", input=text)
    feed(counter, words)
    counter.run()
    assert totals(counter.folder / "state") == Counter(words * 2)


@pytest.mark.parametrize(
    ("head", "keys", "inputs", "why"),
    [
        (HEAD, [["seen", n] for n in range(20)], [BY_WORD], "not a value that it was grouped by"),
        (HEAD | {"tasks": 1}, ["anybolt.windows"], [BY_WORD], "holds windows"),
        (
            HEAD | {"tasks": 1},
            ["a"],
            [BY_WORD | {"by": ["word", "file"]}],
            "does not have the form",
        ),
        (HEAD, ["a"], [BY_WORD | {"by": ["file"]}], "belong to the groupings"),
        (HEAD, ["a"], [{"from": "words"}], "needs `grouping: fields`"),
    ],
)
def test_keys_that_would_end_up_astray_are_not_repartitioned(counter, head, keys, inputs, why):
    counter.topology["bolts"]["count"].update(tasks=3, inputs=inputs)
    dumped = read_dump(lines(head, *map(entry, keys)))["count"]
    topology = load_topology(counter.save())
    with pytest.raises(StateError, match=why):
        repartitioned(dumped, topology.components["count"], topology)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ([], "empty"),
        ([*lines(HEAD), b'{"component": "count", "ta'], "line 2"),
        ([b"\xff\n"], "line 1"),
        ([b"[" * 100_000], "line 1"),
        (lines(entry("a")), "must come first"),
        (lines(HEAD, HEAD), "a second line"),
        (lines(HEAD, entry("a", task=4)), "from 0 to 3"),
        (lines(HEAD, entry({"a": 1})), "a key cannot hold a map"),
        (lines(HEAD, entry("\ud800")), "surrogate"),
        (lines(HEAD, entry("a", value={"$bytes": "!"})), "malformed"),
        (lines(HEAD, entry("a", ttl=5)), "ttl"),
        (lines({"dump": "begin", "version": 3}), "needs a newer anybolt"),
        (lines(HEAD, flight("a", "b")), "differ in length"),
        (lines(HEAD, flight("a", packed=[0])), "not bytes"),
        (lines(HEAD, flight({"$bytes": "kg=="}, packed=[0])), "not readable"),
        (lines(HEAD, flight("a", stream="\ud800")), "surrogate"),
    ],
)
def test_a_bad_dump_is_refused_with_its_cause(text, why):
    with pytest.raises(StateError, match=why):
        read_dump(text)


def test_a_dump_that_failed_is_not_restored(tmp_path):
    changes = [(("count", 0), Change(pack(["a"]), pack([{(1, 2): "Node allows this key"}])))]
    fill(tmp_path, changes)
    text = anybolt("state", "dump", tmp_path, status=1).stdout
    refused = anybolt("state", "restore", tmp_path, "-", input=text, status=1)
    assert "keys may be missing" in refused.stderr


def test_a_dump_that_is_cut_off_anywhere_is_refused(tmp_path):
    changes = [((name, 0), Change(pack(["x", "y"]), pack([1, 2]))) for name in "ab"]
    fill(tmp_path, changes)
    with opened(tmp_path) as store:
        first, second = ([line.encode() for line in dump_lines(store, name)] for name in "ab")
        whole = "\n".join(dump_lines(store, "ab")).encode()
    assert read_dump(whole.splitlines()) == read_dump(first + second)
    for size in range(len(whole)):
        with pytest.raises(StateError):
            read_dump(whole[:size].splitlines())
    with pytest.raises(StateError, match="cut off"):
        read_dump(first[:-2] + second)


def test_a_dump_as_an_editor_saves_it_reads_the_same():
    head, key = lines(HEAD, entry("a"))
    edited = [b"\xef\xbb\xbf" + head.replace(b"\n", b"\r\n"), b"\r\n", key.rstrip()]
    assert read_dump(edited) == read_dump([head, key])


def test_looking_at_a_directory_with_no_state_makes_none(tmp_path):
    assert "there is no state" in anybolt("state", "list", tmp_path, status=1).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_dump_of_a_live_run_restores_whole(counter):
    """The sink is stuck, so the dump has tuples in flight, and the first run's numbers."""
    words = [f"w{n % 7}" for n in range(50)]
    feed(counter, words[:10])
    follow(counter)
    with counter.started() as run:
        wait_until(lambda: len(counter.records("out")) == 10)
        wait_until(lambda: not any("tuple" in line for line in dump(counter.folder / "state")))
        (sink,) = [pid for pid, it in children_of(run.pid).items() if "files.bolt" in it]
        send_signal(sink, signal.SIGSTOP)
        feed(counter, words[10:])
        wait_until(lambda: sum("number" in line for line in dump(counter.folder / "state")) == 40)
        text = anybolt("state", "dump", counter.save()).stdout
        run.kill()  # first, or it would start another sink
        run.wait()
        send_signal(sink)
    shutil.rmtree(counter.folder / "state")
    assert (
        "40 tuples in flight" in anybolt("state", "restore", counter.save(), "-", input=text).stderr
    )
    feed(counter, words)
    follow(counter, False)
    counter.run()
    expected = [(word, n + 1) for word, count in Counter(words * 2).items() for n in range(count)]
    assert sorted((it["word"], it["total"]) for it in counter.records("out")) == sorted(expected)


@pytest.mark.parametrize(("options", "kept"), [(["--repartition"], True), ([], False)])
def test_a_sink_keeps_its_id_through_a_repartition_of_the_whole_dump(counter, options, kept):
    """With a new one it would write again the rows that it had not acked before a kill."""

    def ids():
        with opened(counter.folder / "state") as store:
            return store.last_checkpoint().component_ids["sink"]

    feed(counter, "abc")
    counter.run()
    before, text = ids(), anybolt("state", "dump", counter.save()).stdout
    anybolt("state", "restore", counter.save(), "-", *options, input=text)
    assert (ids() == before) == kept
