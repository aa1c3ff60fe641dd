"""A function's keys, records and tuples in flight, when its tasks or its form change."""

import json
import random
import re
import subprocess
import time
from collections import defaultdict

import numpy as np
import pytest
from msgspec.structs import replace

from anybolt import load_topology
from anybolt.core.engine import Engine
from anybolt.core.records import Envelope, Heard, TaskRecord, TimeRecord
from anybolt.core.routing.groupings import Fields
from anybolt.placement.scheduler import schedule
from anybolt.state.revision import Revision
from anybolt.state.store import StateError, claimed, opened
from anybolt_bridge.messages import Greeted
from anybolt_bridge.values import unpack
from anybolt_client import canonical_key
from state.counting import BY_WORD
from state.parts import FROM_WORDS, change, flying, rows, save, start
from support import ANYBOLT, anybolt

VALUES = [
    *(f"w{n}" for n in range(30)),
    *range(-3, 9),
    *(1.0, True, 0.5, None, 2**70, 1e20, b"w1", [], [1, "a"], [True, "a"]),
    *("anybolt.unacked", "anybolt.windows", ["anybolt.unacked", 3], ["anybolt.window", 1, "a"]),
]
WORDS = [f"w{n}" for n in range(40)]


def as_function(project, **keys):
    (project.folder / "f.py").write_text("def count(word):\n    return word, 1\n")
    project.topology["bolts"]["count"].update(python="f.py:count", **keys)
    return project.topology["bolts"]["count"]


def as_class(project, **keys):
    project.topology["bolts"]["count"].update(python="count_.py", **keys)


def task_of(values, tasks):
    """The one that the grouping picks, for a tuple with these values."""
    names = list(map(str, range(len(values))))
    tuples = rows(*([value] for value in values)).unpacked()
    return Fields(range(tasks), names, names).choose(tuples, 0, None).shares[0][0]


def store_keys(project, keys):
    """As a run would, each with the task that it reaches."""
    bolt = project.topology["bolts"]["count"]
    width = len(bolt["inputs"][0].get("by", "?"))
    start(project)
    places = [task_of(key if width > 1 else [key], bolt["tasks"]) for key in keys]
    changes = [(("count", at), change([key], [7])) for at, key in zip(places, keys)]
    save(project.folder / "state", changes=changes)


def cells(project):
    """Each key with its task, value and expiry."""
    found = {}
    with opened(project.folder / "state") as store:
        for task in (it for it in store.tasks() if it[0] == "count"):
            own = {}
            for keys, values, expires, deleted in store.load(task):
                keys = list(map(canonical_key, unpack(keys)))
                expires = unpack(expires) if expires else [None] * len(keys)
                own |= {key: (task[1], *it) for key, *it in zip(keys, unpack(values), expires)}
                for key in unpack(deleted) if deleted else ():
                    own.pop(canonical_key(key), None)
            assert own.keys().isdisjoint(found), "two tasks hold one key"
            found |= {key: it for key, it in own.items() if (it[2] or 2e18) > time.time()}
    return found


def placed(keys, tasks):
    return {canonical_key(key): (task_of([key], tasks), 7, None) for key in keys}


def notes(project):
    told = []
    with claimed(load_topology(project.save()), tell=told.append):
        return told


def refusal(project):
    before = cells(project)
    with pytest.raises(StateError) as caught:
        start(project)
    assert cells(project) == before
    return str(caught.value)


def follow(project, advice, word):
    (command,) = [it for it in re.findall(r"`(anybolt [^`]*)`", advice) if word in it]
    command = command.replace("anybolt", " ".join(ANYBOLT)).replace("FILE", str(project.save()))
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("seed", range(12))
def test_keys_and_tuples_follow_any_series_of_changes(counter, seed):
    rng, by = random.Random(seed), ["word", "file"][: 1 + seed % 2]
    bolt = as_function(counter, tasks=rng.randint(1, 6), inputs=[BY_WORD | {"by": by}])
    model, queues, later, serial = {}, defaultdict(list), time.time() + 1000, 0

    def draw():
        values = rng.choices(VALUES, k=len(by))
        if len(by) > 1 and rng.random() < 0.1:
            values = ["anybolt.unacked", rng.randrange(3)]
        return values, canonical_key(values if len(by) > 1 else values[0])

    checkpoint = start(counter)
    for _ in range(4):
        changes, tuples = [], [(it.envelope, it.rows) for it in checkpoint.in_flight]
        for _ in range(60):
            (values, key), serial = draw(), serial + 1
            task = "count", task_of(values, bolt["tasks"])
            expires = rng.choice([None, None, later + serial, 1.0])
            if rng.random() < 0.15:
                changes.append((task, change([], [], deleted=[key])))
                model.pop(key, None)
            else:
                changes.append((task, change([key], [{"n": [serial]}], expires and [expires])))
                model[key] = {"n": [serial]}, expires
        batches = defaultdict(list)
        for _ in range(40):
            (values, key), serial = draw(), serial + 1
            batches[task_of(values, bolt["tasks"])].append((values[0], values[-1], serial))
            queues[key].append(serial)
        for task, batch in batches.items():
            tuples.append((replace(FROM_WORDS, receiver=("count", task)), rows(*zip(*batch))))
        save(counter.folder / "state", changes=changes, tuples=tuples)

        bolt["tasks"] = rng.choice([1, 2, 3, 5, 17])
        checkpoint = start(counter)
        assert cells(counter) == {
            key: (task_of(key if len(by) > 1 else [key], bolt["tasks"]), *it)
            for key, it in model.items()
            if it[1] != 1.0
        }
        found = defaultdict(list)
        for envelope, *values, number in flying(checkpoint):
            assert envelope.receiver == ("count", task_of(values[: len(by)], bolt["tasks"]))
            found[canonical_key(values if len(by) > 1 else values[0])].append(number)
        assert found == queues


def test_a_move_is_logged_once_and_one_that_is_cut_short_changes_nothing(counter, monkeypatch):
    bolt = as_function(counter)
    store_keys(counter, WORDS)
    bolt["tasks"] = 7
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Revision, "finish", lambda self: 1 / 0)
        notes(counter)
    assert cells(counter) == placed(WORDS, 4)
    assert notes(counter) == ["moved 40 keys of 'count' from 4 tasks to 7"]
    assert (notes(counter), cells(counter)) == ([], placed(WORDS, 7))


def test_output_in_flight_and_what_the_worker_knew_outlive_their_tasks(counter):
    bolt, sink = as_function(counter), ("sink", 0)
    numbered = Envelope(("count", 3), "default", ("word", "total"), sink, number=8)
    start(counter)
    records = [(sink, TaskRecord(7, 8)), (("count", 3), TaskRecord(may_repeat=2, has_memory=True))]
    save(counter.folder / "state", tuples=[(numbered, rows("a", [1]))], tasks=records)
    bolt["tasks"] = 2
    after = start(counter)
    assert flying(after) == [(replace(numbered, sender=("count", 1)), "a", 1)]
    assert dict(after.tasks) == {sink: records[0][1], ("count", 0): records[1][1]}


def test_an_exact_sink_numbers_an_old_tasks_output_before_a_new_ones(counter):
    """It sorts many small batches by their senders, and the key's new task is the earlier."""
    bolt, old = (
        as_function(counter),
        Envelope(("count", 3), "default", ("word", "total"), ("sink", 0)),
    )
    start(counter)
    save(counter.folder / "state", tuples=[(old, rows("a", [n])) for n in range(4)])
    bolt["tasks"] = 5
    checkpoint, topology = start(counter), load_topology(counter.save())
    rest = {"start": checkpoint, "randomness": np.random.SFC64(1), "make_custom": None}
    engine = Engine(topology, schedule(topology, 1), **rest)
    engine.step(0)
    [sink] = engine.graph.components["sink"].executors
    engine.greeted(sink, Greeted("batch", True, True, True), 0)
    new = sink.inbox.queue[0].take(slice(1))
    new.source_task, new.rows = topology.task_ids()["count"][0], rows("a", [4]).unpacked()
    sink.inbox.put(new, 0)
    sink.fill_sink()
    sink.cut()
    assert [n for it in sink.inputs.sink.items() for _, n in it.rows.tuples()] == [0, 1, 2, 3, 4]


def test_a_task_is_no_longer_the_origin_that_it_was(counter):
    bolt, sink = as_function(counter), ("sink", 0)
    own, other = Heard(("count", 0), 90, 1), Heard(("words", "in.jsonl"), 50, 1)
    sent = Envelope(("count", 0), "default", ("word", "total"), sink, origin=own.origin)
    start(counter)
    records = [(sink, TaskRecord(times=TimeRecord(heard=(own, other))))]
    save(counter.folder / "state", tuples=[(sent, rows("a", [1]))], tasks=records)
    bolt["tasks"] = 1
    after = start(counter)
    assert (after.tasks[0][1].times.heard, flying(after)[0][0].origin) == ((other,), None)


@pytest.mark.parametrize("grouping", [{}, {"grouping": "partial_key", "by": ["word"]}])
def test_a_function_with_no_state_takes_its_tuples_to_fewer_tasks(counter, grouping):
    bolt = as_function(counter, inputs=[{"from": "words"} | grouping])
    start(counter)
    tuples = [(replace(FROM_WORDS, receiver=("count", n)), rows("a", "f", [n])) for n in range(4)]
    save(counter.folder / "state", tuples=tuples)
    bolt["tasks"] = 2
    assert [(it.receiver[1], n) for it, *_, n in flying(start(counter))] == [
        (n % 2, n) for n in range(4)
    ]


@pytest.mark.parametrize("tasks", [1, 4])
def test_another_by_is_refused_until_the_user_vouches_for_it(counter, tasks):
    bolt = as_function(counter, tasks=tasks)
    store_keys(counter, VALUES[-4:] + WORDS)
    bolt.update(inputs=[BY_WORD | {"by": ["file"]}])
    advice = refusal(counter)
    assert "would mean something else" in advice
    bolt["tasks"] = 3
    assert refusal(counter) == advice
    follow(counter, advice, "repartition")
    start(counter)
    assert cells(counter) == placed(VALUES[-4:] + WORDS, 3)


@pytest.mark.parametrize("before", [as_function, as_class])
def test_a_function_that_would_have_no_keys_is_refused_until_a_reset(counter, before):
    before(counter, tasks=1)
    store_keys(counter, WORDS)
    as_function(counter, inputs=[{"from": "words"}])
    advice = refusal(counter)
    assert "`grouping: fields`" in advice
    follow(counter, advice, "reset")
    start(counter)


def test_keys_that_have_all_expired_bind_no_function(counter):
    bolt = as_function(counter)
    start(counter)
    save(counter.folder / "state", changes=[(("count", 3), change(["a"], [1], [1.0]))])
    bolt.update(tasks=2, inputs=[BY_WORD | {"by": ["file"]}])
    assert notes(counter) == []


@pytest.mark.parametrize(("before", "after"), [(1, 1), (1, 3), (4, 4), (4, 3)])
def test_a_function_takes_over_the_words_of_a_class_and_gives_them_back(counter, before, after):
    words = [*WORDS, "anybolt.unacked", "anybolt.yaml"]
    as_class(counter, tasks=before)
    store_keys(counter, words)
    as_function(counter, tasks=after)
    assert "takes over 42 keys as values of `word`" in notes(counter)[0]
    assert cells(counter) == placed(words, after)
    as_class(counter)
    assert (notes(counter), cells(counter)) == ([], placed(words, after))


def test_a_class_takes_a_functions_keys_to_other_tasks_only_by_a_dump(counter):
    words = ["anybolt.windows", ["a", "list"]]
    as_function(counter, tasks=1)
    store_keys(counter, words)
    as_class(counter, tasks=3)
    follow(counter, refusal(counter), "repartition")
    start(counter)
    assert cells(counter) == placed(words, 3)


@pytest.mark.parametrize(
    ("tasks", "key", "by", "why"),
    [
        (4, "total", ["word"], '"total" is not a value that reached its task'),
        (1, ["fox", "hits"], ["word"], "seems to have parts of its own"),
        (1, "total", ["word", "file"], '"total" is not a list of 2 values'),
    ],
)
def test_a_function_is_refused_the_keys_that_it_would_never_find(counter, tasks, key, by, why):
    as_class(counter, tasks=tasks, inputs=[BY_WORD | {"by": by}])
    start(counter)
    save(counter.folder / "state", changes=[(("count", 0), change([key], [1]))])
    as_function(counter)
    assert why in refusal(counter)
    as_function(counter, tasks=2)
    assert why in refusal(counter)


def test_a_class_is_refused_a_functions_key_that_it_would_take_for_an_emit(counter):
    as_function(counter)
    store_keys(counter, [["anybolt.unacked", 3]])
    as_class(counter)
    assert "in a class is the library's" in refusal(counter)


@pytest.mark.parametrize("place", ["t.yaml", "state"])
def test_a_dump_restores_into_other_tasks_with_no_flags(counter, place):
    bolt = as_function(counter)
    store_keys(counter, VALUES[-4:] + WORDS)
    to_its_task = replace(FROM_WORDS, receiver=("count", task_of(["w1"], 4)))
    save(counter.folder / "state", tuples=[(to_its_task, rows(["w1"], "f", [0]))])
    text = anybolt("state", "dump", counter.save()).stdout
    assert json.loads(text.splitlines()[1])["keyed"]
    start(counter, fresh=True)
    bolt["tasks"] = 9
    counter.save()
    anybolt("state", "restore", counter.folder / place, "-", input=text)
    assert [it.receiver[1] for it, *_ in flying(start(counter))] == [task_of(["w1"], 9)]
    assert cells(counter) == placed(VALUES[-4:] + WORDS, 9)


def test_keys_that_are_written_into_a_dump_are_placed_or_refused(counter):
    as_function(counter)
    head = {"component": "count", "tasks": 4, "groupings": [["fields", "word"]], "keyed": True}
    keys = [{"component": "count", "task": 0, "key": word, "value": 7} for word in WORDS]

    def restore(status, **edits):
        text = "\n".join(map(json.dumps, [head | edits, *keys]))
        return anybolt("state", "restore", counter.save(), "-", input=text, status=status).stderr

    assert "`keyed` needs" in restore(1, groupings=[])
    assert '`"tasks": 1`' in restore(1)
    restore(0, tasks=1)
    assert cells(counter) == placed(WORDS, 4)
