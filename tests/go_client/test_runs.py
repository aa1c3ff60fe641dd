"""What the conformance kit cannot see, under the real runtime."""

import json
import os
import signal
from collections import Counter
from pathlib import Path

import pytest

from runtime.project import Project
from support import wait_until, write_files

pytestmark = pytest.mark.external

COUNT = 600


@pytest.fixture(scope="module")
def go(build):
    program = build(Path(__file__).with_name("program"))
    env = {"GORACE": "halt_on_error=1 atexit_sleep_ms=0"}
    return lambda name: {"command": [str(program), name], "env": env}


def done(project):
    return {path.name.removeprefix("did-") for path in project.folder.glob("did-*")}


def test_nothing_that_prints_or_reads_can_touch_the_protocol(tmp_path, go):
    project = Project(tmp_path)
    project.lines(2)
    project.bolt("noisy", fields=["read"], **go("noisy"))
    project.sink()
    log = project.run()
    assert project.output() == ["", ""]
    for text in ("from an early init", "from Go", "from C", "from a child, with no ANYBOLT_STDIO"):
        assert text in log


@pytest.mark.parametrize("dialect", ["batch", "json"])
def test_each_count_is_stored_once_though_every_process_and_the_run_die(tmp_path, go, dialect):
    project = Project(tmp_path)
    project.topology |= {"state": "state", "stateless": True}
    (tmp_path / "table.json").write_text("{}")
    project.spout(
        "numbers", fields=["n"], config={"count": COUNT}, dialect=dialect, **go("numbers")
    )
    project.bolt("count", fields=["key", "total"], dialect=dialect, **go("count"))
    project.bolt("table", dialect=dialect, **go("table"))

    with project.started():
        wait_until(lambda: "after-commit" in done(project))
    project.run()

    totals = Counter(n % 7 for n in range(COUNT))
    rows = json.loads((tmp_path / "table.json").read_text())["Rows"]
    assert sorted(rows) == [[key, n + 1] for key in totals for n in range(totals[key])]
    assert done(project) >= {"spout", "counter", "before-commit", "fail-550"}


def test_a_function_goes_on_from_the_state_of_a_python_function(tmp_path, go):
    code = """
        def tally(k, state):
            state.value = (state.value or 0) + 1
            return state.value
    """
    keys = [200, 70000, -200, 2**70, 3.0, 0.5, "é" * 40, None, [1, ["a"]]]
    lines = "".join(json.dumps({"k": key}) + "\n" for key in keys)
    write_files(tmp_path, {"tally.py": code})
    project = Project(tmp_path)
    project.topology |= {"state": "state", "stateless": True}
    options = {"with": {"path": "in.jsonl", "format": "jsonl"}}
    project.spout("keys", use="read_file", fields=["k"], **options)
    inputs = [{"from": "keys", "grouping": "fields", "by": ["k"]}]
    for times, program in enumerate([{"python": "tally.py:tally"}, go("tally"), go("tally")], 1):
        (tmp_path / "in.jsonl").write_text(lines * times)
        project.bolt("tally", fields=["n"], tasks=3, inputs=inputs, **program)
        project.sink()
        project.run()
    assert project.output() == [n for n in (1, 2, 3) for _ in keys]


def test_a_supervised_process_outlives_term(tmp_path, go):
    project = Project(tmp_path)
    project.lines(1)
    project.bolt("waiting", fields=["signal"], **go("waiting"))
    project.sink()
    with project.started() as run:
        pid = wait_until(lambda: next(tmp_path.glob("pid-*"), None)).name.removeprefix("pid-")
        os.kill(int(pid), signal.SIGTERM)
        (tmp_path / "go-on").touch()
        assert run.wait(90) == 0, project.log
    assert project.output() == ["signal: terminated"]


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("nosy", {}, 'no component "nosy", only ["count" "noisy"'),
        ("noisy", {"transport": "zmq"}, "the Go client has only stdio"),
        ("noisy", {"dialect": "msgpack"}, "remove `dialect: msgpack`"),
        ("numbers", {}, "this component is a spout, but the topology has it as a bolt"),
        ("table", {}, "needs anybolt, with `state: DIRECTORY`"),
    ],
)
def test_a_wrong_topology_ends_the_run_with_the_cause(tmp_path, go, name, keys, message):
    project = Project(tmp_path)
    project.lines(1)
    project.bolt("bolt", **keys, **go(name))
    assert message in project.run(status=1)
