import os
import signal
import subprocess
import tempfile

import pytest

from anybolt import StartError, connect, list_topologies, load_topology
from cluster.workload import Load, is_running, pids, worker_of
from support import ANYBOLT, wait_until, write_files


def test_killing_each_worker_under_load_loses_no_tuple(tmp_path, cluster):
    """The time-out is too long to help, and there is no `state:` to keep the position."""
    load = Load(tmp_path, 3, config={"topology.message.timeout.secs": 600})
    running = cluster.submit(load_topology(load.file))
    with load:
        load.catch_up()
        wait_until(lambda: running.overview().totals["lines"].acked > 200)
        for place in running.overview().workers:
            os.kill(place.pid, signal.SIGKILL)
            load.catch_up()
            wait_until(lambda: len(running.overview().reports) == 3)
    load.check()
    assert [place.restarts for place in running.overview().workers] == [1, 1, 1]
    result = running.kill()
    assert (result.status, result.components["lines"].restarts) == (0, 1)
    assert result.components["lines"].acked > 200
    assert load.output.read_text().count('{"number":0,') == 1, "the spout began again"


def test_a_dead_worker_takes_a_bolts_memory_with_it(tmp_path, cluster):
    load = Load(tmp_path, 2, stamp={"stateless": False})
    running = cluster.submit(load_topology(load.file))
    load.write(80)
    load.check()
    os.kill(worker_of(running.overview(), "stamp").pid, signal.SIGKILL)
    wait_until(lambda: "was killed by SIGKILL" in str(running.logs()))
    assert any("bolt 'stamp' was in it" in line.text for line in running.logs())
    result = running.kill()
    assert result.status == 3
    assert "bolt 'stamp'" in result.problems[0]


@pytest.fixture
def piped(tmp_path):
    """Start a run on standard input, and return it with its overview."""

    def start(workers):
        topology = f"""
            config: {{topology.workers: {workers}}}
            spouts:
              lines: {{use: read_file, with: {{path: "-"}}}}
            bolts:
              out: &out {{use: write_file, with: {{path: "-"}}, inputs: [{{from: lines}}]}}
              kept: {{<<: *out, with: {{path: kept}}, stateless: false, parallelism: 2}}
        """
        write_files(tmp_path, {"pipe.yaml": topology})
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        run = subprocess.Popen([*ANYBOLT, "run", "pipe.yaml"], cwd=tmp_path, text=True, **streams)
        runs.append(run)
        print("hello", file=run.stdin, flush=True)
        assert "hello" in run.stdout.readline()
        with connect("pipe") as control:
            wait_until(lambda: None not in pids(control.overview()))
            return run, control.overview()

    runs = []
    yield start
    for run in runs:
        with run:
            run.kill()


def test_losing_the_reader_of_a_pipe_ends_the_run(piped):
    run, overview = piped(2)
    os.kill(worker_of(overview, "lines").pid, signal.SIGKILL)
    assert run.wait() == 1
    log = run.stderr.read()
    assert "standard input cannot be read twice" in log
    assert "restarted" not in log


@pytest.mark.parametrize("workers", [1, 2])
def test_killing_the_supervisor_leaves_nothing_behind(piped, anybolt_home, workers):
    run, overview = piped(workers)
    run.kill()
    wait_until(lambda: not any(map(is_running, pids(overview))))
    wait_until(lambda: not list(anybolt_home.rglob("*.sock")))
    assert list_topologies() == []
    assert piped(1)[1].name == "pipe"


def test_a_signal_drains_several_workers(piped):
    run, overview = piped(2)
    run.send_signal(signal.SIGINT)
    assert run.wait() == 0
    assert not any(map(is_running, pids(overview)))


def test_a_worker_that_cannot_listen_says_why(tmp_path, cluster, monkeypatch):
    (deep := tmp_path / ("x" * 110)).mkdir()
    topology = load_topology(Load(tmp_path, 2).file)
    tempfile.gettempdir()  # this process remembers its own
    monkeypatch.setenv("TMPDIR", str(deep))
    with pytest.raises(StartError, match=r"cannot listen.*longer than.*TMPDIR"):
        cluster.submit(topology)
