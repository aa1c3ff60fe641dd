"""Tuples in flight, when the topology changes or a dump is restored."""

import json

import pytest
from msgspec.structs import replace

from anybolt import load_topology
from anybolt.core.records import Envelope, TaskRecord
from anybolt.state.dump import dump_lines, read_dump
from anybolt.state.redrive import read_lines
from anybolt.state.store import StateError, opened
from state.counting import BY_WORD
from state.parts import FROM_WORDS, TASK, applied, change, flying, rows, save, start
from support import anybolt

SINK = ("sink", 0)
TO_SINK = Envelope(("count", 3), "default", ("word", "total"), SINK)
UNROUTED = replace(TO_SINK, receiver=None)
WORDS = rows("abcdefgh", "ffffffff", range(8))


def stored(project, *tuples, **contents):
    before = start(project)
    save(project.folder / "state", tuples=list(tuples), **contents)
    return before, project.topology["bolts"]


def restore(project, lines):
    with opened(project.folder / "state") as store, store.revising() as revision:
        for name, dumped in read_dump(line.encode() for line in lines).items():
            dumped.restore(name, revision)


@pytest.mark.parametrize(
    ("envelope", "edit", "why"),
    [
        (TO_SINK, {"sink": None}, "has no 'sink'"),
        (TO_SINK, {"sink": {"inputs": [{"from": "words"}]}}, "'sink' does not read"),
        (TO_SINK, {"count": None, "sink": {"inputs": [{"from": "words"}]}}, "has no 'count'"),
        (TO_SINK, {"count": {"fields": ["total", "word"]}}, "had the fields"),
        (replace(TO_SINK, stream="gone"), {}, "no stream 'gone'"),
        (replace(TO_SINK, receiver=("sink", 1)), {}, "no task 1"),
        (replace(UNROUTED, direct=SINK), {}, "no longer direct"),
        (UNROUTED, {"sink": {"inputs": [{"from": "count", "grouping": "direct"}]}}, "now direct"),
        (FROM_WORDS, {"count": {"tasks": 5}}, "picks other tasks"),
    ],
)
def test_tuples_that_no_longer_fit_keep_a_run_from_starting(counter, envelope, edit, why):
    _, bolts = stored(counter, (envelope, WORDS if envelope is FROM_WORDS else rows("a", [1])))
    for name, keys in edit.items():
        bolts[name].update(keys) if keys else bolts.pop(name)
    for _ in range(2):
        with pytest.raises(StateError, match=f"{why}.*anybolt dead evict"):
            start(counter)


def test_evicted_tuples_are_letters_that_follow_the_new_grouping(counter):
    _, bolts = stored(counter, (FROM_WORDS, WORDS), (TO_SINK, rows("a", [1])))
    bolts["count"]["tasks"] = 2
    assert "Added 8 dead letters" in anybolt("dead", "evict", counter.save()).stderr
    assert flying(start(counter)) == [(replace(TO_SINK, sender=("count", 1)), "a", 1)]
    lines = list(read_lines(load_topology(counter.save())))
    assert [line.letter.values[0] for line in lines] == [*"abcdefgh"]
    assert {line.delivery.envelope.receiver for line in lines} == {TASK, ("count", 1)}


def test_a_sink_that_comes_back_has_its_numbers(counter):
    before, bolts = stored(counter, tasks=[(SINK, TaskRecord(7, 7))])
    sink = bolts.pop("sink")
    assert start(counter).tasks == []
    save(counter.folder / "state")
    bolts["sink"] = sink
    after = start(counter)
    assert (after.tasks, after.component_ids) == ([(SINK, TaskRecord(7, 7))], before.component_ids)


def test_a_restored_dump_has_its_tuples_in_flight_under_new_numbers(counter):
    others = [(replace(UNROUTED, unsent=True), rows("u", [b"\xff"]))]
    others += [(replace(FROM_WORDS, partly_done=True), WORDS)]
    numbered = [(replace(TO_SINK, number=n), rows("ab", [n, n + 1])) for n in (44, 41)]
    records = [(SINK, TaskRecord(40, 45)), (("words", 0), TaskRecord(may_repeat=3))]
    before, _ = stored(counter, *others, *numbered, tasks=records)
    old = flying(start(counter))
    with opened(counter.folder / "state", read_only=True) as store:
        lines = list(dump_lines(store, ["count", "sink", "words"]))
    save(counter.folder / "state", tuples=[(TO_SINK, rows(["later"], [0]))])
    restore(counter, lines)
    after = start(counter)
    first = replace(TO_SINK, number=1)
    assert flying(after) == old[:9] + [(first, *row[1:]) for row in old[11:] + old[9:11]]
    assert dict(after.tasks) == {SINK: TaskRecord(0, 4), ("words", 0): TaskRecord(may_repeat=3)}
    assert set(after.component_ids.values()).isdisjoint(before.component_ids.values())

    restore(counter, [json.dumps({"component": "count", "tasks": 4, "groupings": []})])
    last = start(counter)
    assert (flying(last), last.tasks) == (flying(after)[9:], after.tasks)
    assert last.component_ids["sink"] == after.component_ids["sink"]


def test_repartitioning_moves_tuples_in_flight_with_their_keys(counter):
    counter.topology["bolts"]["count"]["tasks"] = 1
    stored(counter, (FROM_WORDS, WORDS), changes=[(TASK, change([*"abcdefgh"], [1] * 8))])
    counter.topology["bolts"]["count"]["tasks"] = 3
    text = anybolt("state", "dump", counter.save()).stdout
    anybolt("state", "restore", counter.save(), "-", "--repartition", "--key={word}", input=text)
    sent = {word: envelope.receiver for envelope, word, *_ in flying(start(counter))}
    with opened(counter.folder / "state") as store:
        assert sent == {key: task for task in store.tasks() for key in applied(store.load(task))}
    assert (len(sent), len(set(sent.values()))) == (8, 3)


def test_unacked_emits_in_a_dump_of_version_1_go_in_flight_in_their_order(counter):
    count = counter.topology["bolts"]["count"]
    count["streams"] = {"aimed": ["word"]}
    counter.bolt(
        "z", "", tasks=2, inputs=[{"from": "count", "stream": "aimed", "grouping": "direct"}]
    )
    target = load_topology(counter.save()).task_ids()["z"][1]
    values = {n: ["default", ["a", n], None] for n in (300, 2, 10)} | {7: ["aimed", ["b"], target]}
    keys = [(["anybolt.unacked", n], it) for n, it in values.items()] + [("anybolt.unacked!", 1)]
    head = {"component": "count", "tasks": 4, "groupings": [["fields", *BY_WORD["by"]]]}
    entries = [{"component": "count", "task": 3, "key": key, "value": it} for key, it in keys]
    start(counter)
    restore(counter, map(json.dumps, [{"dump": "begin"}, head, *entries, {"dump": "end"}]))
    aimed = Envelope(("count", 3), "aimed", ("word",), direct=("z", 1))
    expected = [(UNROUTED, "a", 2), (aimed, "b"), (UNROUTED, "a", 10), (UNROUTED, "a", 300)]
    assert [flying(start(counter)) for _ in range(2)] == [expected] * 2
    with opened(counter.folder / "state") as store:
        assert list(applied(store.load(("count", 3)))) == ["anybolt.unacked!"]
