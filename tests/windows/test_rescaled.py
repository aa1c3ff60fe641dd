"""Windows and joins agree with a batch job, while the store shares them among other tasks."""

import math
import random
import shutil
from collections import Counter
from itertools import count

import pytest

from anybolt.connectors.join import rescaling as join_rescaling
from anybolt.connectors.window import aggregator, fixed, rescaling, sliding
from anybolt.core.records import Heard, TaskRecord, TimeRecord
from anybolt.state.store import StateError, opened
from anybolt_bridge.values import unpack
from runtime.project import Project
from state.parts import change, save, start
from state.test_rescaling import task_of
from support import REPO, anybolt, read_jsonl
from windows import test_builtin_model as window
from windows import test_join_matcher as join


class Stored:
    """A topology's bolt `it`, whose tasks' states pass through the real store."""

    def __init__(self, folder, use, sources, fields, options):
        self.project = project = Project(folder)
        project.topology["state"] = "state"
        project.configure(max_frame_bytes=4096)
        for name in sources:
            (folder / name).touch()
            read = {"with": {"path": name, "format": "jsonl"}}
            project.spout(name, use="read_file", fields=fields, **read)
        project.bolt("it", use=use, inputs=[], **{"with": options})
        self._sources = sources

    def arrange(self, tasks, by):
        """With no `by`, it is grouped as `global`, or by nothing if it has one task."""
        self.tasks, self.by = tasks, by
        way = (
            {"grouping": "fields", "by": by} if by else {"grouping": "global"} if tasks > 1 else {}
        )
        inputs = [{"from": name} | way for name in self._sources]
        self.project.topology["bolts"]["it"].update(tasks=tasks, inputs=inputs)
        return start(self.project)

    def rescale(self, states, tasks, by):
        with opened(self.project.folder / "state") as store, store.revising() as revision:
            logs = [[change(list(it), list(it.values()))] if it else [] for it in states]
            revision.replace_logs("it", dict(enumerate(logs)))
        self.arrange(tasks, by)
        with opened(self.project.folder / "state") as store:
            assert all(index < tasks for name, index in store.tasks() if name == "it")
            logs = store.load_each([("it", index) for index in range(tasks)])
        return [
            {key: value for it in log for key, value in zip(unpack(it.keys), unpack(it.values))}
            for log in logs
        ]

    def shares(self, rows, fields):
        found = {}
        for row in rows:
            key = [row[fields.index(field)] for field in self.by]
            found.setdefault(task_of(key, self.tasks) if key else 0, []).append(row)
        return found.items()


def window_tasks(states, **options):
    tasks = [window.Task(**options) for _ in states]
    for task, state in zip(tasks, states):
        task.state = state
        task.restart()
    return tasks


def stored_window(folder, **options):
    options = {"time": "t", "compute": window.COMPUTE} | options
    return Stored(folder, "window", ["a"], window.FIELDS, options)


@pytest.mark.parametrize("kind", ["tumbling", "sliding", "sessions", "zone"])
@pytest.mark.parametrize("seed", range(10))
def test_windows_equal_a_batch_job(tmp_path, kind, seed, monkeypatch):
    """At each change, some tasks have missed the watermark, and some are part way through it."""
    rng = random.Random(f"{kind}{seed}")
    for module in aggregator, rescaling:
        monkeypatch.setattr(module, "RESULTS_AT_ONCE", 3)
    for module in fixed, sliding:
        monkeypatch.setattr(module, "ROWS_AT_ONCE", 4)
    options, covering, time_at = window.scenario(kind, rng)
    width, keys, gap = rng.choice([0, 1, 2, 2]), rng.choice(window.KEYS), options.get("gap")
    options["by"] = window.FIELDS[:width]
    stored, number = stored_window(tmp_path, **options), rng.choice(window.NUMBERS[:-1])

    def layout():
        return rng.choice([1, 2, 3, 7]), rng.sample(options["by"], rng.randint(0, width))

    stored.arrange(*layout())
    tasks = window_tasks([{} for _ in range(stored.tasks)], **options)
    taken, results, watermark = [], [], -math.inf
    for turn in range(6):
        rows = [
            [*rng.choices(keys, k=2), time, number(rng), rng.choice(keys)]
            for _ in range(rng.choice([2, 40]))
            for time in [time_at(turn / 6 + rng.uniform(-0.3, 0.2))]
        ]
        for index, own in stored.shares(rows, window.FIELDS):
            late = tasks[index].fold(own)[1]
            for at, row in enumerate(own):
                is_late = row[2] < watermark if gap else covering(row[2])[0][1] <= watermark
                assert (at in late) == is_late
                taken += [row] * (not is_late)
        watermark, before = float(time_at(turn / 6 - 0.05)), (stored.tasks, stored.by)
        first, *others = rng.sample(tasks, len(tasks))
        first.advance(watermark)
        for task in others:
            task.it.advance(watermark)
            for _ in range(rng.randrange(3)):
                if task.it.is_closing:
                    task.results += zip(*task.it.close_some() or ())
        results += [it for task in tasks for it in task.results]
        tasks = window_tasks(stored.rescale([it.state for it in tasks], *layout()), **options)
        for task in tasks:
            if before == (stored.tasks, stored.by):  # Nothing has moved.
                task.it.advance(watermark)
            ends = [it[width + 1] for it in task.close()]
            assert ends == sorted(ends) and all(end <= watermark for end in ends)
    for task in tasks:
        task.finish(float(time_at(1.2)))
        results += task.results
    expected = window.batch_job(taken, width, covering, gap)
    assert sorted(map(repr, results)) == sorted(map(repr, expected))


@pytest.mark.parametrize("lengths", [{"size": 10}, {"size": 10, "slide": 5}, {"gap": 4}])
def test_windows_that_the_end_was_closing_close_once_and_stay_closed(
    tmp_path, lengths, monkeypatch
):
    monkeypatch.setattr(fixed, "ROWS_AT_ONCE", 1)
    options = {"by": ["a"], **lengths}
    stored = stored_window(tmp_path, **options)
    stored.arrange(3, ["a"])
    done, begun, _ = tasks = window_tasks([{}, {}, {}], **options)
    rows = [it for key in range(12) for it in window.rows_at(1, 25, key=key)]
    for index, own in stored.shares(rows, window.FIELDS):
        tasks[index].fold(own)
    done.finish(25.0)
    begun.it.finish(25.0)
    results = [*done.results, *zip(*begun.it.close_some())]
    for task in window_tasks(stored.rescale([it.state for it in tasks], 20, ["a"]), **options):
        results += task.close()
        assert task.fold(window.rows_at(25, 40))[1] == [0]
    covering = None if "gap" in lengths else window.even_windows(10, lengths.get("slide", 10))
    assert sorted(results) == sorted(window.batch_job(rows, 1, covering, lengths.get("gap")))


def test_the_times_of_all_tasks_outlive_them(tmp_path):
    stored, (a, b) = stored_window(tmp_path, by=["a"], size=10), [("a", it) for it in "xy"]
    stored.arrange(3, ["a"])
    one = TimeRecord(10, 50, (Heard(a, 50, 1), Heard(b, 15, 4)), 7, 1, (9e99,), ((a, 9e99),))
    other = TimeRecord(20, 30, (Heard(b, 30, 2),), 5)
    records = [(("it", 1), TaskRecord(times=one)), (("it", 2), TaskRecord(times=other))]
    save(tmp_path / "state", tasks=records)
    whole = TimeRecord(20, 50, (Heard(a, 50, 1), Heard(b, 30, 4)), 12, 1, (9e99,), ((a, 9e99),))
    for tasks in 2, 4:
        after = [it.times for _, it in sorted(stored.arrange(tasks, ["a"]).tasks)]
        assert after == [whole] + [TimeRecord(20, 50)] * (tasks - 1)


def test_a_window_with_other_options_is_refused_before_it_moves(tmp_path):
    stored = stored_window(tmp_path, by=["a"], size=10)
    stored.arrange(1, [])
    [task] = window_tasks([{}], by=["a"], size=20)
    with pytest.raises(StateError, match=r"`size` 20\.0, not 10\.0\. Change it back"):
        stored.rescale([task.state], 2, ["a"])


@pytest.mark.parametrize("seed", range(12))
def test_a_join_equals_comparing_every_pair(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(join_rescaling, "BLOCK_ROWS", 20)
    rng, within, zero = random.Random(seed), [0, 3, 20][seed % 3], [0, 10**22 + 1][seed % 2]
    stored = Stored(
        tmp_path, "join", "ab", join.FIELDS, {"by": ["k"], "time": "t", "within": within}
    )
    keys = [1, 1.0, True, 2**80, "x", b"x", ["x", [1]], None, *range(rng.choice([2, 30]))]
    stored.arrange(rng.randint(1, 4), ["k"])
    rigs = [join.Rig(within) for _ in range(stored.tasks)]
    model, serials, results = join.Model(within), count(), []
    for now in range(0, 120, 20):
        for side in 0, 1:
            rows = [(rng.choice(keys), now + rng.randrange(40), next(serials)) for _ in range(60)]
            model.send(side, rows)
            for index, own in stored.shares(rows, join.FIELDS):
                rigs[index].send(side, [(key, zero + time, n) for key, time, n in own])
        for rig in rigs if not zero else ():
            if rng.random() < 0.7:
                rig.watermark(now + 20)
        results += [it for rig in rigs for it in rig.results]
        tasks = rng.choice([1, 2, 3, 7])
        states = stored.rescale([it.state for it in rigs], tasks, ["k"] * (tasks > 1))
        rigs = [join.Rig(within, state) for state in states]
    model.watermark(math.inf)
    for rig in rigs:
        rig.finish()
        results += rig.results
    assert Counter(results) == Counter(model.results)


def test_a_tuple_whose_partner_has_left_is_late_at_any_new_task(tmp_path):
    stored = Stored(tmp_path, "join", "ab", join.FIELDS, {"by": ["k"], "time": "t", "within": 5})
    stored.arrange(1, [])
    rig = join.Rig(5)
    rig.send(0, [("k", 10, 0)])
    rig.watermark(20)
    for state in stored.rescale([rig.state], 3, ["k"]):
        rig = join.Rig(5, state)
        rig.send(1, [("k", 15, 1), ("k", 16, 2)])
        assert rig.results == [("late", None, 1)]


def test_rows_of_a_join_by_the_clock_keep_their_ages(tmp_path):
    stored = Stored(tmp_path, "join", "ab", join.FIELDS, {"by": ["k"], "within": 60})
    stored.arrange(2, ["k"])
    rigs = [join.Rig(60, time=None) for _ in range(2)]
    rigs[0].send(0, [("a", 5000, 0), ("a", 5050, 1)])
    rigs[1].send(0, [("b", 3, 2), ("b", 33, 3)])
    [state] = stored.rescale([it.state for it in rigs], 1, [])
    rig = join.Rig(60, state, time=None)
    for secs, gone in (0, []), (20, [0]), (40, [0, 2]):
        rig.watermark(5050 + secs)
        assert [n for _, n, _ in rig.results] == gone


@pytest.mark.parametrize(("name", "by_dump"), [("format_1_killed", True), ("format_2", False)])
def test_a_join_that_an_earlier_version_stored_rescales(tmp_path, name, by_dump):
    for folder in "windows", "state/format_1", f"state/{name}":
        shutil.copytree(REPO / "tests" / folder, tmp_path / folder)
    path, way = tmp_path / "state" / name / "topology.yaml", "grouping: fields, by: [key]"
    grouped = f"tasks: 3\n    inputs: [{{from: events, {way}}}, {{from: others, {way}}}]"
    path.write_text(path.read_text().replace("inputs: [{from: events}, {from: others}]", grouped))
    if by_dump:
        text = anybolt("state", "dump", path).stdout
        log = anybolt("state", "restore", path, "-", input=text).stderr
        anybolt("run", path)
    else:
        log = anybolt("run", path, status=1).stderr  # It has a dead letter that is due.
    assert "oved the state of 'join' from 1 task to 3" in log
    expected = read_jsonl(REPO / "tests/state/format_1_killed/expected.jsonl")
    found = read_jsonl(path.with_name("out.jsonl"))
    joined = [sorted(repr(row) for row in it if row[0] == "join") for it in (found, expected)]
    assert joined[0] == joined[1] != []
