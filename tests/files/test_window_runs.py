"""read_file above a window, under `anybolt run`."""

import json
from collections import Counter

import pytest

from files.test_following import append
from files.test_runs import running
from support import anybolt, read_jsonl, wait_until

COPY = {"script": "cat", "mode": "batch", "fields": ["ts", "kind"]}
ONLY_HITS = {"script": "grep hit", "mode": "filter"}


@pytest.fixture
def topology(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(middle=None, spout=None, idle_secs=600, **read):
        options = {"path": "*.log", "format": "jsonl", **read}
        source = {"use": "read_file", "with": options, "fields": ["ts", "kind"], **(spout or {})}
        window = {"time": "ts", "size": 10, "idle_secs": idle_secs, "compute": {"n": "count"}}
        bolts = {"middle": middle | {"inputs": [{"from": "source"}]}} if middle else {}
        bolts["tens"] = {
            "use": "window",
            "with": window,
            "inputs": [{"from": [*bolts, "source"][0]}],
        }
        bolts["sink"] = {"use": "write_file", "with": {"path": "out"}, "inputs": [{"from": "tens"}]}
        path = tmp_path / "t.yaml"
        path.write_text(json.dumps({"name": "t", "spouts": {"source": source}, "bolts": bolts}))
        return path

    return write


def log(name, times, kind="hit"):
    append("".join(f'{{"ts": {time}, "kind": "{kind}"}}\n' for time in times), name)


def counts(path):
    rows = read_jsonl(path.parent / "out")
    assert len({row["start"] for row in rows}) == len(rows)
    return {row["start"]: row["n"] for row in rows}


def tens(*logs):
    return Counter(time // 10 * 10 for times in logs for time in times)


@pytest.mark.parametrize(
    "middle",
    [None, COPY, COPY | {"mode": "map"}],
    ids=["direct", "batch script", "map script"],
)
def test_a_skewed_backlog_makes_nothing_late(topology, middle):
    logs = [[n // 50 for n in range(100_000)], range(2000), range(1500, 3000), range(0, 3000, 7)]
    for number, times in enumerate(logs):
        log(f"{number}.log", times)
    for number in range(len(logs)):
        log(f"{number}.log", [5000])
    # It is followed, so that only watermarks can close the windows.
    with running(path := topology(middle, follow=True)):
        wait_until(lambda: 2990 in counts(path))
    assert counts(path) == tens(*logs)
    assert not read_jsonl(path.parent / "t.dead.jsonl")


def test_files_of_several_tasks_end_one_by_one_with_nothing_late(topology):
    logs = [[day * 500 + n // 40 for n in range(20_000)] for day in reversed(range(6))]
    for number, times in enumerate(logs):
        log(f"{number}.log", times)
    anybolt("run", path := topology(spout={"parallelism": 2}))
    assert counts(path) == tens(*logs)


def test_empty_quiet_and_filtered_files_become_idle(topology):
    log("empty.log", [])
    log("quiet.log", [1])
    log("busy.log", range(25))
    times = iter(range(25, 10**9))

    def closed_while_lines_come():
        log("filtered.log", [0] * 100, "miss")
        log("busy.log", [next(times)])
        return 10 in counts(path)

    with running(path := topology(ONLY_HITS, idle_secs=0.5, follow=True)):
        wait_until(closed_while_lines_come)
    assert (counts(path)[0], counts(path)[10]) == (11, 10)


@pytest.mark.parametrize(("pattern", "tasks"), [("app.log", 1), ("app.log*", 1), ("app.log", 3)])
def test_rotation_makes_nothing_late_and_holds_no_window(topology, tmp_path, pattern, tasks):
    log("app.log", [0])
    with running(path := topology(spout={"tasks": tasks}, path=pattern, follow=True)):
        for start in range(0, 300, 100):
            log("app.log", [start + 10])
            wait_until(lambda start=start: start in counts(path))
            log("app.log", [start + 10 + n // 500 for n in range(40_000)])
            (tmp_path / "app.log").rename(f"app.log.{start}")
            log("app.log", [start + 100])
        wait_until(lambda: 280 in counts(path))
    assert sum(counts(path).values()) == 3 * 40_002
    assert not read_jsonl(tmp_path / "t.dead.jsonl")
