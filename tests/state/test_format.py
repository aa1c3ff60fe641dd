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
