"""The built-in `window` under the real runtime."""

import json
import os
import re
import signal
import time
from collections import Counter

import pytest

from anybolt.testing import BoltHarness, TopologyHarness
from runtime.project import Project, children_of, send_signal
from support import REPO, anybolt, wait_until

FIELDS = ["page", "ts", "size"]
COMPUTE = {"n": "count", "bytes": {"sum": "size"}}


def append(project, rows):
    with open(project.folder / "in.jsonl", "a") as file:
        file.writelines(json.dumps(dict(zip(FIELDS, row))) + "\n" for row in rows)


def windowed(folder, rows, state=True, follow=False, tasks=1, **options):
    project = Project(folder)
    if state:
        project.topology["state"] = "state"
    append(project, rows)
    source = {"path": "in.jsonl", "format": "jsonl", "follow": follow}
    project.spout("hits", use="read_file", fields=FIELDS, **{"with": source})
    options = {"by": ["page"], "time": "ts", "compute": COMPUTE} | options
    inputs = [{"from": "hits", "grouping": "fields", "by": ["page"]}]
    project.bolt("w", use="window", tasks=tasks, inputs=inputs, **{"with": options})
    project.sink()
    return project


def results(project, name="out"):
    return sorted(tuple(record.values()) for record in project.records(name))


def minutes(rows):
    counts, sums = Counter(), Counter()
    for page, ts, size in rows:
        window = page, ts // 60 * 60, ts // 60 * 60 + 60
        counts[window] += 1
        sums[window] += size
    return sorted((*window, counts[window], sums[window]) for window in counts)


def hits(start, stop):
    return [(f"/{n * n % 7}", n // 10, n) for n in range(start, stop)]


def dead_letters(project):
    return "".join(path.read_text() for path in project.folder.rglob("*dead*") if path.is_file())


@pytest.mark.parametrize("state", [True, False])
def test_a_finite_input_gives_what_a_batch_job_would(tmp_path, state):
    project = windowed(tmp_path, hits(0, 20_000), state, tasks=2, size=60)
    project.run()
    assert results(project) == minutes(hits(0, 20_000))


def test_wrong_and_late_rows_are_dead_letters_and_the_others_count_once(tmp_path):
    project = windowed(tmp_path, [("a", 1, 5)], size=60)
    project.run()
    append(project, [("a", 61, 1), ("a", 2, 2), ("a", 62, "big"), ("a", "soon", 4), ("a", 63, 8)])
    project.run(status=None)
    assert results(project) == [("a", 0, 60, 1, 5), ("a", 60, 120, 2, 9)]
    letters = dead_letters(project)
    assert len(letters.splitlines()) == 3
    for reason in (
        "closed up to the time 60. ",
        "'size': 'big' is text",
        "'ts': 'soon' is not a time",
    ):
        assert reason in letters


def test_late_tuples_go_to_a_bolt_that_reads_them(tmp_path):
    project = windowed(tmp_path, [("a", 1, 1), ("a", 20, 2)], gap=30)
    inputs = [{"from": "w", "stream": "late"}]
    project.bolt("stragglers", use="write_file", inputs=inputs, **{"with": {"path": "late"}})
    project.run()
    append(project, [("a", 50, 4), ("b", 49, 8)])
    assert re.search(r"late\n.*\nw .* 1\n", project.run()), "the summary counts it"
    assert results(project) == [("a", 1, 50, 2, 3), ("a", 50, 80, 1, 4)]
    assert project.records("late") == [{"page": "b", "ts": 49, "size": 8}]


def test_windows_stay_open_between_runs_and_their_options_cannot_change(tmp_path):
    project = windowed(tmp_path, hits(0, 1000), size=60)
    project.run("--keep-open")
    assert results(project) == minutes(hits(0, 600))
    options = project.topology["bolts"]["w"]["with"]
    options["size"] = 30
    assert re.search("stored windows have `size` 60.*already written stays", project.run(status=1))
    options["size"] = 60
    append(project, hits(1000, 2000))
    project.run()
    assert results(project) == minutes(hits(0, 2000))


def test_kept_tuples_move_with_their_keys_and_cannot_lose_a_field(tmp_path):
    first = [("a", 1, 9), ("a", 2, 3), ("b", 3, 1), ("c", 4, None), ("d", 5, 2)]
    project = windowed(tmp_path, first, size=60, compute={}, keep={"max": "size"})
    project.run("--keep-open")
    project.topology["spouts"]["hits"]["fields"] = [*FIELDS, "user"]
    assert "stored windows have `keep` max: size, of the fields" in project.run(status=1)
    project.topology["spouts"]["hits"]["fields"] = FIELDS
    project.topology["bolts"]["w"]["tasks"] = 3
    append(project, [("a", 6, 9.0), ("b", 7, 2), ("d", 8, 1)])
    project.run()
    best = [("a", 1, 9), ("a", 6, 9.0), ("b", 7, 2), ("d", 5, 2)]
    assert results(project) == [(*row, 0, 60) for row in best]


def test_each_result_comes_once_through_kills(tmp_path):
    project = windowed(tmp_path, [], follow=True, size=60)
    step, sent = 30_100, 0

    def send_more():
        nonlocal sent
        before = len(project.records("out"))
        append(project, hits(sent, sent := sent + step))
        wait_until(lambda: len(project.records("out")) > before)

    for _ in range(2):
        with project.started(start_new_session=True) as run:
            send_more()
            [bolt] = [pid for pid, it in children_of(run.pid).items() if "connectors.window" in it]
            send_signal(bolt)
            send_more()
            os.killpg(run.pid, signal.SIGKILL)
    project.topology["spouts"]["hits"]["with"]["follow"] = False
    project.run()
    assert results(project) == minutes(hits(0, sent))


@pytest.mark.parametrize("length", [{"size": 0.2}, {"size": 0.2, "slide": 0.1}, {"gap": 0.2}])
def test_without_a_time_the_clock_closes_windows(tmp_path, length):
    compute = {"n": "count", "first": {"first": "size"}, "last": {"last": "size"}}
    rows = [("a", 0, 5), ("a", 0, 9), ("a", 0, 1)]
    project = windowed(tmp_path, rows, follow=True, time=None, compute=compute, **length)
    began, copies = time.time(), 2 if "slide" in length else 1
    with project.started():
        wait_until(lambda: sum(row[3] for row in results(project)) == 3 * copies)
    found = results(project)
    assert (found[0][4], found[-1][5]) == (5, 1)
    assert began < found[0][2] <= found[-1][2] <= time.time()


def test_without_state_a_stop_closes_all(tmp_path):
    project = windowed(tmp_path, [("a", 1, 1), ("a", 61, 2)], state=False, follow=True, size=60)
    with project.started() as run:
        wait_until(lambda: results(project))
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 0
    assert results(project) == [("a", 0, 60, 1, 1), ("a", 60, 120, 1, 2)]


def test_the_manuals_example_gives_the_result_shown(tmp_path):
    page = (REPO / "docs" / "window.md").read_text()
    topology, result = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:2]
    (tmp_path / "t.yaml").write_text(topology)
    (tmp_path / "hits.jsonl").write_text(
        '{"page": "/", "ts": "2023-11-14T22:14:05Z", "size": 200, "ms": 31.5}\n'
        '{"page": "/", "ts": 1700000099, "size": 500, "ms": 4}\n'
    )
    anybolt("run", tmp_path / "t.yaml")
    assert (tmp_path / "minutes.jsonl").read_text() == result


def test_a_time_from_inside_sliding_windows_is_not_late_below(tmp_path):
    project = windowed(tmp_path, [], size=60, slide=10, compute={"since": {"min": "ts"}})
    options = {"time": "since", "size": 10, "compute": {"n": "count"}}
    project.bolt("below", use="window", inputs=[{"from": "w"}], **{"with": options})
    with TopologyHarness(project.save()) as topology:
        steps = [topology.feed([page, ts, 0]) for page, ts in zip("abcc", (15, 55, 61, 200))]
        steps.append(topology.cleanup())
    counts = [row[2] for step in steps for row in step.by("below")]
    assert sum(counts) == sum(len(step.by("w")) for step in steps) == 24


def test_in_a_harness_feeding_moves_the_watermark_and_cleanup_closes_the_rest(tmp_path):
    with BoltHarness(windowed(tmp_path, [], size=60).save(), "w") as window:
        assert window.feed(["a", 1, 5]).emitted == []
        assert window.feed(["a", 61, 7]).emitted == [["a", 0, 60, 1, 5]]
        assert window.cleanup().emitted == [["a", 60, 120, 1, 7]]
