"""Stored state outlives the version that wrote it."""

import json
import shutil
from pathlib import Path

import pytest

from state.counting import append, dump
from support import anybolt, read_jsonl

TESTS = Path(__file__).parents[1]


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(TESTS / "windows", tmp_path / "windows")
    return shutil.copytree(TESTS / "state/format_1", tmp_path / "state/format_1")


def spelled(records):
    """This tells 1 from 1.0 and True."""
    return sorted(map(json.dumps, records))


def test_format_1_dumps_as_it_did_and_a_dump_round_trips(stored, tmp_path_factory):
    expected = spelled(read_jsonl(stored / "dump.jsonl"))
    assert spelled(dump(stored / "state")) == expected

    other = tmp_path_factory.mktemp("restored")
    head = {"component": "values", "tasks": 9, "groupings": []}
    stale = {"component": "values", "task": 8, "key": "stale", "value": 1}
    anybolt("state", "restore", other, "-", input="\n".join(map(json.dumps, [head, stale])))
    anybolt("state", "restore", other, stored / "dump.jsonl")
    assert spelled(dump(other)) == expected


def test_looking_at_format_1_does_not_convert_it(stored):
    before = (stored / "state/state.sqlite").read_bytes()
    anybolt("state", "list", stored / "state")
    assert (stored / "state/state.sqlite").read_bytes() == before


def test_a_run_that_was_killed_in_format_1_goes_on_and_loses_nothing(stored):
    folder = shutil.copytree(TESTS / "state/format_1_killed", stored.with_name("killed"))
    anybolt("run", "topology.yaml", cwd=folder)
    output = read_jsonl(folder / "out.jsonl")
    assert spelled(output) == spelled(read_jsonl(folder / "expected.jsonl"))
    starts = [row[3] for row in output if row[0] == "by_time"]
    assert starts == sorted(starts)
    assert "anybolt.unacked" not in json.dumps(dump(folder / "state"))


def test_a_run_goes_on_from_format_1(stored):
    append(stored / "events.jsonl", [{"key": "c", "time": 14, "n": 5}])
    append(stored / "events.jsonl", [{"key": "b", "time": 3, "n": 6}])
    anybolt("run", "topology.yaml", cwd=stored)

    def emitted(component, stream="default"):
        rows = read_jsonl(stored / "out.jsonl")
        return spelled(row[2:] for row in rows if row[:2] == [component, stream])

    lines = read_jsonl(stored / "dump.jsonl")
    values = [
        [it["key"], it["value"]] for it in lines if it["component"] == "values" and "key" in it
    ]
    values.remove(["b", 1])
    assert emitted("values") == spelled([*values, ["b", 2], ["c", 1]])
    assert emitted("by_time") == spelled(
        [
            ["a", -5, 5, [1], False],
            ["a", 0, 10, [1, 3], False],
            ["b", 0, 10, [2], False],
            ["a", 5, 15, [3, 4], True],
            ["b", 5, 15, [2], True],
            ["c", 5, 15, [5], True],
            ["a", 10, 20, [4], True],
            ["c", 10, 20, [5], True],
        ]
    )
    assert emitted("by_time", "late") == spelled([["b", 3, 6]])
    assert emitted("by_count") == spelled(
        [
            ["a", 0, 2, [1, 3], False],
            ["b", 0, 2, [2, 6], False],
            ["a", 2, 4, [4], True],
            ["c", 0, 2, [5], True],
        ]
    )
    assert emitted("join") == spelled([["b", 7, 2, 9, 1], ["c", 14, 5, 13, 2]])
    lone = [("a", 1, 1), ("a", 8, 3), ("a", 12, 4), ("b", 3, 6)]
    assert emitted("join", "unmatched") == spelled([*row, None, None, "left"] for row in lone)


def windows_of(events):
    """Those of format_1_open, as a batch job would compute them."""
    windows = {}
    for key, time, n in events:
        for start in (time // 5 * 5 - 5, time // 5 * 5):
            windows.setdefault((key, start, start + 10), []).append(n)
    return [[*window, value] for window, value in windows.items()]


def joined(events, others, are_partners):
    """The `n` and `m` of each pair and each lone tuple."""
    pairs = [[one[2], other[2]] for one in events for other in others if are_partners(one, other)]
    lefts = [[n, None] for *_, n in events if n not in {pair[0] for pair in pairs}]
    rights = [[None, m] for *_, m in others if m not in {pair[1] for pair in pairs}]
    return pairs + lefts + rights


@pytest.mark.parametrize("gets_more", [True, False])
def test_open_windows_and_joins_of_format_1_give_each_result_once(stored, gets_more):
    folder = shutil.copytree(TESTS / "state/format_1_open", stored.with_name("open"))
    paths = folder / "events.jsonl", folder / "others.jsonl"
    for path in paths if gets_more else ():
        append(path, read_jsonl(path.with_name(f"more_{path.name}")))
    events, others = ([list(row.values()) for row in read_jsonl(path)] for path in paths)

    def output(component):
        return [row[1:] for row in read_jsonl(folder / "out.jsonl") if row[0] == component]

    anybolt("run", "topology.yaml", cwd=folder)
    for client in "python", "node":
        assert spelled(row[1:5] for row in output(client)) == spelled(windows_of(events))
    near = joined(events, others, lambda a, b: a[0] == b[0] and abs(a[1] - b[1]) <= 4)
    assert spelled([row[3], row[5]] for row in output("by_time")) == spelled(near)
    by_clock = [
        [n if key else None, n if other_key else None]
        for _, n, key, _, other_key, *_ in output("by_clock")
    ]
    assert spelled(by_clock) == spelled(joined(events, others, lambda a, b: a[2] == b[2]))
    assert "anybolt.join.row" not in json.dumps(dump(folder / "state"))

    before = {name: output(name) for name in ("python", "node", "by_time")}
    old = [["a", max(time for _, time, _ in events), 0], *([key, 20, 0] for key in "abcde")]
    append(paths[0], [dict(zip(["key", "time", "n"], row)) for row in old])
    anybolt("run", "topology.yaml", cwd=folder, status=1)
    for client in "python", "node":
        assert spelled(output(client)) == spelled(before[client] + [["late", *row] for row in old])
    assert output("by_time") == before["by_time"]
    letters = read_jsonl(folder / "fixture.dead.jsonl")
    assert spelled(letter["tuple"] for letter in letters) == spelled(old)


@pytest.mark.parametrize("source", ["directory", "dump"])
def test_a_run_goes_on_from_format_2(stored, source):
    folder = shutil.copytree(TESTS / "state/format_2", stored.with_name("format_2"))
    if source == "dump":
        shutil.rmtree(folder / "state")
        anybolt("state", "restore", "topology.yaml", "dump.jsonl", cwd=folder)
    else:
        assert spelled(dump(folder / "state")) == spelled(read_jsonl(folder / "dump.jsonl")[1:-1])
    due = [["z", 0, -1]] if source == "directory" else []
    anybolt("run", "topology.yaml", cwd=folder, status=len(due))
    expected = read_jsonl(TESTS / "state/format_1_killed/expected.jsonl")
    expected = [row for row in expected if row[0] != "by_count"]
    assert spelled(read_jsonl(folder / "out.jsonl")) == spelled(expected)
    assert read_jsonl(folder / "copy.jsonl") == read_jsonl(folder / "events.jsonl")[3:]
    assert [letter["tuple"] for letter in read_jsonl(folder / "fixture.dead.jsonl")] == due
    assert "unfinished" not in json.dumps(dump(folder / "state"))
