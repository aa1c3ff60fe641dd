"""Windows under the real runtime."""

import json
import re
import signal

import pytest

from runtime.project import Project
from support import REPO, anybolt, read_jsonl, wait_until, write_files
from windows.host import COMMANDS, FIELDS, RESULT

LINES = 2000


def windowed(folder, client, settings, follow=False):
    project = Project(folder)
    project.topology["state"] = "state"
    rows = [{"key": n % 5, "time": n, "n": n} for n in range(LINES)]
    (folder / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = {"path": "in.jsonl", "format": "jsonl", "follow": follow}
    project.spout("events", use="read_file", fields=FIELDS, **{"with": options})
    project.bolt(
        "windows",
        command=list(map(str, COMMANDS[client])),
        tasks=2,
        stateless=True,
        config={"settings": settings},
        streams={"default": RESULT, "late": FIELDS},
        inputs=[{"from": "events", "grouping": "fields", "by": ["key"]}],
    )
    return project


def gathered(project):
    return sorted(n for row in project.records("out") for n in row["value"])


def is_all_acked(project):
    """The source's stored position is the end of its file."""
    dump = anybolt("state", "dump", project.folder / "state", "-c", "events", status=None).stdout
    return re.search(rf"\b{(project.folder / 'in.jsonl').stat().st_size}\b", dump)


def test_input_is_acked_while_its_window_is_open_and_a_stop_leaves_it_open(tmp_path, client):
    project = windowed(tmp_path, client, {"size": 1e12}, follow=True)
    project.sink()
    with project.started() as run:
        wait_until(lambda: is_all_acked(project))
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 0, project.log
    assert gathered(project) == []

    project.run("--until-idle", "0.1")
    assert gathered(project) == list(range(LINES))


def test_results_survive_a_downstream_bolt_that_fails_them_and_crashes(tmp_path, client):
    project = windowed(tmp_path, client, {"by": "time", "size": 100})
    flaky = """
        class Flaky(Bolt):
            def process(self, tup):
                if tup["start"] == 300 and first_time("fail"):
                    raise OSError
                if tup["partial"] and first_time("crash"):
                    os._exit(1)
                self.emit(tup.values)
        Flaky().run()
    """
    project.bolt("flaky", flaky, fields=RESULT, stateless=True)
    project.sink()
    project.run()
    assert gathered(project) == list(range(LINES))


def test_each_tuple_is_in_one_result_though_the_window_bolt_is_killed(tmp_path):
    project = windowed(tmp_path, "python", {})
    dying = """
        class Dying(WindowBolt):
            size, by = 7, "count"
            def key_of(self, tup): return tup["key"]
            def fold(self, value, tup):
                if tup["n"] == 900 and first_time("fold"):
                    os._exit(1)
                return [*(value or ()), tup["n"]]
            def close_window(self, window):
                self.emit(window)
                if 1500 in window.value and first_time("close"):
                    os._exit(1)
        Dying().run()
    """
    inputs = project.topology["bolts"]["windows"]["inputs"]
    project.bolt("windows", dying, tasks=2, stateless=True, fields=RESULT, inputs=inputs)
    project.sink()
    project.run()
    assert gathered(project) == list(range(LINES))


def test_a_window_that_cannot_close_is_a_dead_letter(tmp_path, client):
    project = windowed(tmp_path, client, {"by": "count", "size": 1})
    (tmp_path / "in.jsonl").write_text('{"key": 1, "n": "bad close"}\n{"key": 1, "n": 5}\n')
    project.sink()
    project.run(status=1)
    (letter,) = project.records("t.dead.jsonl")
    assert letter["tuple"] == [1, 0, 1, ["bad close"]]
    assert "cannot close" in letter["reason"]
    assert gathered(project) == [5]


@pytest.mark.parametrize("dialect", ["batch", "json"])
def test_cleanup_says_whether_the_input_has_ended(tmp_path, dialect):
    project = Project(tmp_path)
    project.lines(1)
    python = """
        class It(Bolt):
            def process(self, tup): record("seen", 1)
            def cleanup(self): self.emit([self.input_ended])
        It().run()
    """
    node = """
        (class extends require("anybolt-client").Bolt {
          process() {}
          cleanup() { this.emit([this.inputEnded]); }
        }).run();
    """
    write_files(tmp_path, {"it.js": node})
    shared = {"fields": ["ended"], "dialect": dialect, "inputs": [{"from": "lines"}]}
    project.bolt("python", python, **shared)
    project.bolt("node", command="node it.js", **shared)
    project.sink(inputs=[{"from": "python"}, {"from": "node"}])
    project.run()
    project.topology["spouts"]["lines"]["with"]["follow"] = True
    with project.started() as run:
        wait_until(lambda: len(project.records("seen")) == 2)
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 0, project.log
    assert project.output() == [True, True, False, False]


def test_the_examples_in_the_manual_run(tmp_path, client):
    manual = (REPO / "docs/windows.md").read_text()
    files = dict(re.findall(r"```\w+\n(?://|#) (\S+)\n(.*?)```", manual, re.S))
    if client == "node":
        files["sales.yaml"] = files["sales.yaml"].replace(
            "python: sales.py", "command: node sales.js"
        )
    write_files(tmp_path, files)
    lines = []
    # What the first run closes is late in the second, whatever the timing.
    for sales in ([("a", 1, 5), ("a", 61, 1), ("a", 59, 2), ("a", 70, 1)], [("a", 30, 9)]):
        lines += [json.dumps(dict(zip(["shop", "time", "amount"], sale))) + "\n" for sale in sales]
        (tmp_path / "sales.jsonl").write_text("".join(lines))
        anybolt("run", "sales.yaml", cwd=tmp_path)
    totals = [list(row.values()) for row in read_jsonl(tmp_path / "totals.jsonl")]
    assert totals == [["a", 0, 7], ["a", 60, 2]]
    assert [row["amount"] for row in read_jsonl(tmp_path / "late.jsonl")] == [9]


def test_a_window_that_declares_no_stream_and_cannot_close_is_a_dead_letter_too(tmp_path):
    project = windowed(tmp_path, "python", {})
    del project.topology["bolts"]["windows"]
    source = """
        from anybolt_client import WindowBolt

        class Failing(WindowBolt):
            size, by = 10**6, "count"

            def fold(self, value, tup):
                return 1

            def close_window(self, window):
                raise ValueError("bad close")

        Failing().run()
    """
    write_files(tmp_path, {"failing.py": source})
    project.bolt("windows", python="failing.py", stateless=True, inputs=[{"from": "events"}])
    project.run(status=1)
    (letter,) = project.records("t.dead.jsonl")
    assert "bad close" in letter["reason"]


def test_a_window_that_fails_to_close_is_listed_as_a_window(tmp_path, client):
    project = windowed(tmp_path, client, {"by": "time", "size": 100})
    (tmp_path / "in.jsonl").write_text('{"key": "a", "time": 1, "n": "bad close"}\n')
    project.sink()
    project.run(status=1)
    listed = anybolt("dead", "list", project.save()).stdout
    assert '{"key": "a", "start": 0, "end": 100, "value": ["bad close"]}' in listed
    assert "cannot be redriven: it is a window that failed to close" in listed
