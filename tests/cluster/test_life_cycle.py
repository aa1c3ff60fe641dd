import json
import os
import re
import signal
import stat
import subprocess

import pytest

from anybolt import LocalCluster, connect, list_topologies, load_topology, submit
from anybolt.cluster import wire
from anybolt.cluster.control.home import dial
from anybolt.cluster.control.suspension import is_suspended
from anybolt.cluster.errors import ControlError, NotRunningError, RefusedError, SuspendedError
from cluster.workload import Load, is_running, pids
from observe.running import command, part, running
from support import ANYBOLT, anybolt, wait_until, write_files

IDLE = {
    "idle.py": """
        from anybolt_client import Spout

        class Idle(Spout):
            def initialize(self, conf, context):
                self.logger.warning("hello from the spout")

            def next_tuple(self):
                pass

        Idle().run()
    """,
    "idle.yaml": """
        config: {token: "${SECRET:-}"}
        spouts:
          idle: {python: idle.py, fields: [n], env: {TOKEN: "${SECRET:-}"}}
    """,
}


@pytest.fixture
def idle(tmp_path):
    write_files(tmp_path, IDLE)
    return tmp_path / "idle.yaml"


def test_every_verb_from_the_command_line(tmp_path, background):
    load = Load(tmp_path, 1)
    assert anybolt("submit", load.file).stdout == "load is running\n"
    assert "running already" in anybolt("submit", load.file, status=1).stderr
    load.write(80)
    load.check()
    anybolt("deactivate", "load")
    load.write(40)
    anybolt("rebalance", "load", "--workers", "2", "-e", "stamp=3")
    assert anybolt("list").stdout.splitlines()[1].split()[:5] == [
        "load",
        "inactive",
        "2",
        "6",
        "11",
    ]
    assert load.read() == 80
    anybolt("activate", "load")
    load.check()
    assert anybolt("logs", "load", "-n", "1").stdout.endswith("anybolt: activated\n")
    (overview,) = list_topologies()
    assert "load finished" in anybolt("kill", "load").stderr
    assert not any(map(is_running, pids(overview)))
    assert json.loads(anybolt("list", "--json").stdout) == []
    assert "load finished" in anybolt("logs", "load").stdout
    assert "no topology named 'load'" in anybolt("kill", "load", status=1).stderr


def test_a_name_is_free_once_it_is_killed_and_secrets_stay_private(idle, background, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    for _ in range(2):
        with submit(load_topology(idle)) as control:
            overview = control.overview()
            assert "hunter2" not in repr(overview)
            processes = ",".join(map(str, [overview.pid, *pids(overview)]))
            commands = subprocess.check_output(["ps", "-ww", "-o", "command=", "-p", processes])
            assert b"worker_main" in commands
            assert b"hunter2" not in commands
            (first,) = wait_until(lambda: [it for it in control.logs() if "hello" in it.text])
            assert (first.tags["component"], first.level) == ("idle", "warning")
            assert first not in control.logs(after=first.number)
            assert control.kill().status == 0
            with pytest.raises(NotRunningError):
                control.overview()


@pytest.mark.parametrize(
    ("spout", "status", "reason"),
    [
        ("{python: missing.py}", 2, "missing.py"),
        ("{use: read_file, with: {path: '-'}}", 2, "standard input"),
        ("{command: [sh, -c, 'echo no such licence >&2; exit 78']}", 1, "no such licence"),
    ],
)
def test_submit_says_why_it_cannot_start(tmp_path, background, spout, status, reason):
    write_files(tmp_path, {"t.yaml": f"spouts: {{source: {spout}}}"})
    assert reason in anybolt("submit", tmp_path / "t.yaml", status=status).stderr
    assert list_topologies() == []


def test_a_second_run_of_one_name_gets_a_suffix(idle, cluster):
    cluster.submit(load_topology(idle))
    with LocalCluster() as other:
        assert other.submit(load_topology(idle)).name == "idle-2"
        assert [overview.name for overview in list_topologies()] == ["idle", "idle-2"]
        assert [overview.name for overview in other.list_topologies()] == ["idle-2"]


def test_the_socket_is_private_even_in_a_deep_home(idle, cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("ANYBOLT_HOME", str(home := tmp_path / ("deep" * 40)))
    cluster.submit(load_topology(idle))
    (path,) = home.rglob("*.sock")
    assert [stat.S_IMODE(it.stat().st_mode) for it in (path, path.parent)] == [0o600, 0o700]
    with connect("idle") as control:
        assert control.kill().status == 0
    assert list(path.parent.iterdir()) == []


def test_a_run_works_without_a_home(idle, cluster, monkeypatch):
    monkeypatch.setenv("ANYBOLT_HOME", str(idle / "inside a file"))
    running = cluster.submit(load_topology(idle))
    assert "cannot reach this run" in running.logs()[0].text
    assert running.kill().status == 0


def test_a_request_that_goes_wrong_leaves_the_topology_running(idle, cluster, monkeypatch):
    running = cluster.submit(load_topology(idle))
    wait_until(lambda: running.logs(last=10**30))
    monkeypatch.setattr("anybolt.cluster.supervisor.rebalance.resized", lambda *_: 1 / 0)
    with pytest.raises(ControlError, match="ZeroDivisionError"):
        running.rebalance(workers=2)
    assert running.kill().status == 0


def test_stalled_and_confused_clients_hold_up_nobody(idle, cluster):
    cluster.submit(load_topology(idle))
    with dial("idle") as mute, dial("idle") as deaf, dial("idle") as confused:
        mute.sendall(b"\0\0")
        with pytest.raises(ConnectionError):
            while True:
                wire.send_frame(deaf, wire.encode(["overview", {}]))
        for request in (b"\xc1", wire.encode(["dance", {}]), wire.encode(["kill", {"x": 1}])):
            assert isinstance(wire.decode_reply(wire.exchange(confused, request)), RefusedError)
        with connect("idle") as control:
            with pytest.raises(RefusedError, match="dance"):
                control.inspect("dance", {})
            wait_until(lambda: control.overview().stage == "running")


@pytest.mark.parametrize("workers", [1, 2])
def test_following_the_log_shows_the_last_lines_and_the_summary(tmp_path, workers):
    bolts = {"wordy": part("Wordy", "numbers")}
    spouts = {"numbers": part("Numbers", config={"limit": 1})}
    with (
        running(tmp_path, spouts, bolts, {"topology.workers": workers}) as (control, _),
        command("logs", "demo", "-f") as follower,
    ):
        assert any("hello" in line for line in follower.stdout)
        control.kill()
        rest = follower.stdout.read()
        assert re.findall(r"goodbye (\d+)", rest) == list(map(str, range(500)))
        assert "demo finished" in rest
        assert follower.wait() == 0


def test_a_follower_that_is_not_asking_at_the_end_still_gets_the_rest(idle, cluster):
    running = cluster.submit(load_topology(idle))
    with connect("idle") as control:
        next(tails := control.follow())
        running.deactivate()
        running.kill()
        (tail,) = tails
    assert "deactivated" in [line.text for line in tail.lines]
    assert tail.result.status == 0


def test_a_suspended_run_is_listed_takes_no_orders_and_can_be_killed(idle):
    def states():
        return [(it["name"], it["status"]) for it in json.loads(anybolt("list", "--json").stdout)]

    with subprocess.Popen([*ANYBOLT, "run", idle], process_group=0) as run:
        try:
            wait_until(lambda: states() == [("idle", "running")])
            with connect("idle") as control:
                os.killpg(run.pid, signal.SIGSTOP)
                wait_until(lambda: states() == [("idle", "suspended")])
                assert anybolt("list").stdout.splitlines()[1].split()[:2] == ["idle", "suspended"]
                for verb in (["top", "idle"], ["call", "idle", "function"]):
                    assert "is suspended" in anybolt(*verb, status=1).stderr
                for _ in range(200):  # more than the socket's backlog
                    with pytest.raises(SuspendedError), connect("idle") as other:
                        other.deactivate()
                os.killpg(run.pid, signal.SIGCONT)
                assert control.overview().active
            os.killpg(run.pid, signal.SIGSTOP)
            wait_until(lambda: is_suspended("idle"))
            assert "idle finished" in anybolt("kill", "idle").stderr
            assert run.wait() == 0
        finally:
            run.kill()
