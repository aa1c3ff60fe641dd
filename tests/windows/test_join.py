"""The built-in join."""

import random

import pytest

from anybolt import load_topology
from anybolt.topology.problems import TopologyError
from runtime.project import Project
from state.counting import append, dump, follow
from support import anybolt, read_jsonl, wait_until

BY_ID = {"grouping": "fields", "by": ["id"]}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.topology["state"] = "state"
    for name in "ab":
        (tmp_path / name).touch()
        options = {"with": {"path": name, "format": "jsonl"}}
        project.spout(name, use="read_file", fields=["id", "t", f"{name}n"], **options)
    inputs = [{"from": "b", **BY_ID}, {"from": "a", **BY_ID}]
    options = {"with": {"by": ["id"], "time": "t", "within": 5}}
    project.bolt("join", use="join", tasks=2, inputs=inputs, **options)
    project.sink(inputs=[{"from": "join"}, {"from": "join", "stream": "unmatched"}])
    return project


def options_of(project):
    return project.topology["bolts"]["join"]["with"]


def outcomes(project):
    rows = [(row["bn"], row["an"], row.get("side")) for row in project.records("out")]
    return sorted(rows, key=str)


def test_a_join_agrees_with_comparing_every_pair(project):
    rng, keys = random.Random(2), [*range(30), "x", ["x", 1], None]
    left, right = (
        [{"id": rng.choice(keys), "t": n // 2 - rng.randrange(9), name: n} for n in range(400)]
        for name in ("bn", "an")
    )
    append(project.folder / "b", left)
    append(project.folder / "a", right)
    options_of(project)["lateness"] = 9
    project.run()

    pairs = [
        (b["bn"], a["an"], None)
        for b in left
        for a in right
        if a["id"] == b["id"] is not None and abs(a["t"] - b["t"]) <= 5
    ]
    lefts = [(n, None, "left") for n in set(range(400)) - {pair[0] for pair in pairs}]
    rights = [(None, n, "right") for n in set(range(400)) - {pair[1] for pair in pairs}]
    assert outcomes(project) == sorted(pairs + lefts + rights, key=str)
    fields = {tuple(row) for row in project.records("out")}
    assert fields == {("id", "b_t", "bn", "a_t", "an"), ("id", "b_t", "bn", "a_t", "an", "side")}
    kept = {str(line.get("key")) for line in dump(project.folder / "state", "-c", "join")}
    assert not [key for key in kept if "rows" in key or "status" in key]


def test_a_tuple_waits_across_a_stop_until_the_watermark_passes_it(project):
    project.topology["bolts"]["join"]["tasks"] = 1
    follow(project)
    append(project.folder / "b", [{"id": n, "t": 0, "bn": n} for n in (1, 2, 3)])
    append(project.folder / "a", [{"id": 3, "t": 0, "an": 3}])
    with project.started():
        wait_until(lambda: outcomes(project))
        anybolt("kill", "t", "--wait", 90)
    assert outcomes(project) == [(3, 3, None)]

    append(project.folder / "a", [{"id": 1, "t": 5, "an": 1}, {"id": 8, "t": 99, "an": 8}])
    append(project.folder / "b", [{"id": 9, "t": 99, "bn": 9}])
    with project.started():
        wait_until(lambda: len(set(outcomes(project))) > 2)
    assert outcomes(project) == [(1, 1, None), (2, None, "left"), (3, 3, None)]


@pytest.mark.parametrize("is_read", [False, True])
def test_a_later_runs_tuple_is_late_if_its_partner_may_have_left(project, is_read):
    project.topology["bolts"]["join"]["tasks"] = 1
    if is_read:
        project.topology["bolts"]["sink"]["inputs"] = [{"from": "join", "stream": "late"}]
    append(project.folder / "b", [{"id": 1, "t": 10, "bn": 1}])
    project.run()
    append(project.folder / "a", [{"id": 1, "t": 15, "an": 1}, {"id": 1, "t": 16, "an": 2}])
    project.run(status=int(not is_read))
    if is_read:
        assert outcomes(project) == [(None, 1, "right")]
    else:
        assert outcomes(project) == [(1, None, "left"), (None, 2, "right")]
        (letter,) = read_jsonl(project.folder / "t.dead.jsonl")
        assert letter["tuple"] == [1, 15, 1]


def test_by_the_clock_a_lone_tuple_leaves_with_no_more_input(project):
    project.topology["bolts"]["join"]["with"] = {"by": ["id"], "within": 0.2}
    follow(project)
    append(project.folder / "a", [{"id": 1, "an": 1}])
    with project.started():
        assert wait_until(lambda: outcomes(project)) == [(None, 1, "right")]


def test_with_no_limit_a_tuple_waits_through_the_end_and_a_change_of_tasks(project):
    project.topology["bolts"]["join"]["with"] = {"by": ["id"], "within": "forever"}
    append(project.folder / "b", [{"id": n, "bn": n} for n in (1, 2, 3)])
    append(project.folder / "a", [{"id": 1, "an": 1}, {"id": None, "an": 0}])
    project.run()
    project.topology["bolts"]["join"]["tasks"] = 3
    append(project.folder / "a", [{"id": n, "an": n + 10} for n in (1, 2, 4)])
    project.run()
    assert outcomes(project) == [(1, 1, None), (1, 11, None), (2, 12, None), (None, 0, "right")]


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({}, {"within": "forever"}, "times make no difference; remove `time`"),
        ({"inputs": [{"from": "a", **BY_ID}, {"from": "b"}]}, {}, "give b `grouping: fields"),
        ({"inputs": [{"from": "a", **BY_ID}]}, {}, "exactly two"),
        ({}, {"right_by": ["an"]}, r"give a `grouping: fields, by: \[an\]`"),
        ({}, {"right_by": ["id", "an"]}, "as many fields"),
        ({}, {"time": "bn"}, "a has no field 'bn'.*right_time"),
        ({}, {"time": None, "lateness": 1}, "`lateness` needs `time`"),
        ({}, {"within": -1}, "within"),
        ({"fields": ["x"]}, {}, "takes its fields from its inputs"),
    ],
)
def test_mistakes_are_named(project, keys, options, message):
    project.topology["bolts"]["join"].update(keys)
    options_of(project).update(options)
    with pytest.raises(TopologyError, match=message):
        load_topology(project.save())


def test_a_join_needs_state_and_with_one_task_no_grouping(project):
    project.topology["bolts"]["join"].update(tasks=1, inputs=[{"from": "a"}, {"from": "b"}])
    assert load_topology(project.save()).components["join"].stateless
    del project.topology["state"]
    with pytest.raises(TopologyError, match="add `state: DIR`"):
        load_topology(project.save())
