"""However a bolt is written, a bad row alone becomes a dead letter, and is not counted."""

from collections import defaultdict
from itertools import product
from pathlib import Path

import pytest

from runtime.project import Project
from state.counting import append, dump

PROGRAMS = Path(__file__).with_name("bad_rows")
ROWS, BAD = 60, [20, 33, 34, 59]
FAULTS = ["fail", "raise", "never", "emit"]
BOLTS = {
    "py": [
        *product(["each", "columns", "batching", "window"], FAULTS),
        *product(["each", "columns", "batching"], ["key"]),
        *product(["holding"], ["fail"]),
    ],
    "js": [
        *product(["each", "concurrent", "columns", "window"], FAULTS),
        *product(["holding"], ["fail"]),
    ],
    "sh": [*product(["each", "holding"], ["fail", "raise"])],
}


def build(folder, has_state):
    project = Project(folder)
    project.topology |= {"stateless": True} | ({"state": "state"} if has_state else {})
    project.configure(max_retries=1, serializations={"opaque": 16})
    rows = [{"time": n, "bad": n in BAD, "x": "text" if n in BAD else 1} for n in range(ROWS)]
    append(folder / "in.jsonl", rows)
    options = {"with": {"path": "in.jsonl", "format": "jsonl"}}
    project.spout("rows", use="read_file", fields=[*rows[0]], **options)
    return project


def dead_rows(project):
    found = defaultdict(list)
    for letter in project.records("t.dead.jsonl"):
        found[letter["bolt"]].append(letter["tuple"][0])
    return {name: sorted(times) for name, times in found.items()}


@pytest.mark.parametrize("has_state", [True, False])
@pytest.mark.parametrize("language", BOLTS)
def test_users_bolts(tmp_path, language, has_state):
    project, path = build(tmp_path, has_state), str(PROGRAMS / f"count.{language}")
    names = ["-".join(it) for it in BOLTS[language]]
    for name, arguments in zip(names, BOLTS[language]):
        program = {
            "py": {"python": [path, *arguments]},
            "js": {"command": ["node", path, *arguments]},
            "sh": {"command": ["bash", path, *arguments, str(has_state)]},
        }[language]
        project.bolt(name, fields=["n"], inputs=[{"from": "rows"}], **program)
    project.sink(tasks=2, inputs=[{"from": it, "grouping": "fields", "by": ["n"]} for it in names])
    project.run(status=1)
    assert dead_rows(project) == dict.fromkeys(names, BAD)
    good, windows = ROWS - len(BAD), [it for it in names if it.startswith("window")]
    assert project.output() == [good] * 2 * len(windows)
    if has_state:
        lines = [it for it in dump(tmp_path / "state") if it.get("key") == "n"]
        counts = {it["component"]: it["value"] for it in lines}
        assert counts == {name: good for name in names if name not in windows}


@pytest.mark.parametrize("has_state", [True, False])
def test_window(tmp_path, has_state):
    project = build(tmp_path, has_state)
    options = {"time": "time", "size": 1000, "compute": {"n": "count", "sum": {"sum": "x"}}}
    project.bolt("window", use="window", **{"with": options})
    project.sink()
    project.run(status=1)
    assert dead_rows(project) == {"window": BAD}
    assert [(it["n"], it["sum"]) for it in project.records("out")] == [(56, 56)]


def test_join(tmp_path):
    project = build(tmp_path, has_state=True)
    project.topology["spouts"]["same"] = project.topology["spouts"]["rows"]
    options = {"with": {"by": ["time"], "time": "x", "within": 1}}
    project.bolt("join", use="join", inputs=[{"from": "rows"}, {"from": "same"}], **options)
    project.sink()
    project.run(status=1)
    assert dead_rows(project) == {"join": sorted(BAD * 2)}
    assert sorted(it["time"] for it in project.records("out")) == sorted({*range(ROWS)} - {*BAD})
