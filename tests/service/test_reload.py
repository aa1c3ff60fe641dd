"""What a reload takes, what it refuses, and what it does when the new topology lets it down."""

import json
import os
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from anybolt import ControlError, load_topology
from anybolt.cluster.errors import RefusedError
from cluster.workload import pids
from runtime.project import Project, is_running
from service.rotating import RotatingLog
from support import REPO, wait_until


def log_of(running):
    return "\n".join(line.text for line in running.logs())


def test_a_changed_file_adds_and_removes_components(tmp_path, cluster, monkeypatch):
    log = RotatingLog(tmp_path)
    running = cluster.submit(load_topology(log.save()))
    with log:
        log.await_version(0)
        monkeypatch.setenv("DB", "a-secret-value")
        leaky = 'import os; print(os.environ["DB"])\ndef copy(serial):\n    return serial\n'
        (tmp_path / "copy.py").write_text(leaky)
        keys = {"fields": ["serial"], "inputs": [{"from": "parse"}], "env": {"DB": "${DB}"}}
        log.bolt("copy", python="copy.py:copy", **keys)
        log.topology["secrets"] = ["DB"]
        log.topology["bolts"]["count"]["parallelism"] = 2
        running.deactivate()
        running.reload(log.save())
        assert not running.overview().active
        running.activate()
        wait_until(lambda: running.overview().totals["copy"].acked)
        del log.topology["bolts"]["copy"]
        running.reload(load_topology(log.save()))
        log.await_version(0)
    log.check()
    result, said = running.kill(), cluster_log(running)
    assert (result.status, list(result.components)) == (0, ["lines", "parse", "count", "sink"])
    assert result.components["count"].acked == log.fed
    assert "keys of 'count' from 1 task to 2" in said
    assert "${DB}" in said and "a-secret-value" not in said


def cluster_log(running):
    return "\n".join(line.text for line in running._supervisor.log.lines)


def test_what_would_lose_or_misplace_anything_is_refused(tmp_path, cluster):
    log = RotatingLog(tmp_path)
    running = cluster.submit(load_topology(log.save()))
    (tmp_path / "route.py").write_text("import no_such_module\nclass Route: ...\n")
    (tmp_path / "late.py").write_text(
        "from anybolt_client import Bolt\n"
        "class It(Bolt):\n"
        "    def initialize(self, conf, context):\n"
        "        raise KeyError(f'{len(self.state)} keys of another shape')\n"
        "    def process(self, tup): ...\n"
        "It().run()\n"
    )

    def refused(reason, change):
        (tmp_path / "other").mkdir(exist_ok=True)
        change(changed := json.loads(json.dumps(log.topology)))
        (file := tmp_path / "changed.yaml").write_text(json.dumps(changed))
        with pytest.raises(RefusedError, match=f"(?s)nothing was changed.*{reason}"):
            running.reload(file)

    def rename_spout(it):
        it["spouts"]["log"] = it["spouts"].pop("lines")
        it["bolts"]["parse"]["inputs"] = [{"from": "log"}]

    custom = {"grouping": "custom", "class": "route.py:Route"}
    with log:
        log.await_version(0)
        wait_until(lambda: log.fed > 1000)
        log.await_version(0)
        before = pids(running.overview())
        refused("would become 'u'", lambda it: it.update(name="u"))
        refused("would become none", lambda it: it.pop("state") and it.pop("stateless"))
        refused("no component `prase`", lambda it: _input(it, "sink").update({"from": "prase"}))
        refused("mean something else", lambda it: _input(it, "count").update(by=["serial"]))
        refused("may be its new name", rename_spout)
        refused("no_such_module", lambda it: _input(it, "parse").update(custom))
        refused("300 keys of another", lambda it: it["bolts"]["count"].update(python="late.py"))
        assert pids(running.overview()) == before
        log.await_version(0)
    log.check()
    assert running.kill().status == 0


def _input(topology, bolt):
    return topology["bolts"][bolt]["inputs"][0]


def test_a_built_in_that_cannot_start_brings_the_old_topology_back(tmp_path, cluster):
    log = RotatingLog(tmp_path)
    running = cluster.submit(load_topology(log.save()))
    with log, socket.create_server(("127.0.0.1", 0)) as taken:
        log.await_version(0)
        options = {"port": taken.getsockname()[1]}
        log.spout("posts", use="read_http", fields=["line"], **{"with": options})
        log.topology["bolts"]["count"]["parallelism"] = 2
        with pytest.raises(ControlError, match=r"(?s)in use.*old topology was started again"):
            running.reload(log.save())
        assert len(running.overview().assignment.executors) == 4
        log.await_version(0)
    log.check()
    assert running.kill().status == 0


def test_a_fix_is_deployed_in_an_outage_without_waiting_for_it_to_end(tmp_path, cluster):
    log = RotatingLog(tmp_path)
    log.configure(message_timeout_secs=3600)
    running = cluster.submit(load_topology(log.save()))
    with log:
        log.await_version(0)
        (tmp_path / "outage").touch()
        wait_until(lambda: "outage" in log_of(running))
        before = (parse := tmp_path / "parse.py").stat()
        log.write_version(1)
        parse.write_text(parse.read_text().replace('"outage"', '"mended"'))
        # With the same size and date, Python would run its cached copy of the old code.
        os.utime(parse, ns=(before.st_atime_ns, before.st_mtime_ns))
        running.reload()
        log.await_version(1)
    log.check()
    assert running.kill().status == 0


PARTING = """
    class It(Bolt):
        def initialize(self, conf, context):
            self.seen = 0
        def process(self, tup):
            self.seen += 1
            record("seen", tup[0])
        def cleanup(self):
            if os.path.exists("raise"):
                os._exit(5)
            self.emit([self.seen])
    It().run()
"""


def test_without_state_the_source_goes_on_and_memory_is_not_dropped_unasked(tmp_path, cluster):
    project = Project(tmp_path)
    project.lines(3)
    project.topology["spouts"]["lines"]["with"]["follow"] = True
    project.bolt("it", PARTING, fields=["seen"])
    project.sink()
    running = cluster.submit(load_topology(project.save()))
    wait_until(lambda: len(project.records("seen")) == 3)
    with pytest.raises(RefusedError, match="'it' and lose what is held in memory"):
        running.reload()
    project.topology["spouts"]["lines"]["parallelism"] = 2
    with pytest.raises(RefusedError, match="position of the spout 'lines'"):
        running.reload(project.save(), drop_state=True)
    project.topology["spouts"]["lines"]["parallelism"] = 1
    running.reload(project.save(), drop_state=True)
    with (tmp_path / "in.txt").open("a") as file:
        file.write("3\n")
    wait_until(lambda: len(project.records("seen")) >= 4)
    assert running.kill().status == 0
    assert (project.records("seen"), project.output()) == (list("0123"), [3, 1])


def test_a_cleanup_that_crashes_does_not_end_the_run(tmp_path, cluster):
    log = RotatingLog(tmp_path)
    log.bolt("it", PARTING, fields=["seen"], inputs=[{"from": "lines"}])
    running = cluster.submit(load_topology(log.save()))
    with log:
        log.await_version(0)
        (tmp_path / "raise").touch()
        running.reload(trial=False)
        (tmp_path / "raise").unlink()
        log.await_version(0)
    log.check()
    assert "the cleanup was cut short: bolt 'it' exited with status 5" in log_of(running)
    assert running.kill().status == 0


def test_the_old_code_works_on_while_the_new_hangs_and_a_stop_ends_both(tmp_path, cluster):
    log = RotatingLog(tmp_path)
    running = cluster.submit(load_topology(log.save()))
    hang = "import os, signal, raw; raw.record('tried', os.getpid()); signal.pause()\n"
    with ThreadPoolExecutor(1) as thread:
        with log:
            log.write_version(1, hang)
            reload = thread.submit(running.reload)
            (tried,) = wait_until(lambda: log.records("tried"))
            assert running.overview().reloading
            with pytest.raises(ControlError, match="is reloading"):
                running.rebalance(2)
            log.await_version(0)
        log.check()
        assert running.kill().status == 0
        assert isinstance(reload.exception(), ControlError)
    wait_until(lambda: not is_running(tried))


def test_an_exact_sink_of_the_users_is_tried_only_while_the_old_one_is_still(tmp_path, cluster):
    manual = (REPO / "docs/python-client.md").read_text().partition("## Exact sinks")[2]
    code = manual.partition("```python\n")[2].partition("```")[0]
    stillness = """
        count = lambda: self.db.execute("SELECT count(*) FROM shipments").fetchone()
        size, before = os.path.getsize("app.log"), count()
        while os.path.getsize("app.log") == size:
            time.sleep(0.01)
        record("still", count() == before)

    def transaction("""
    log = RotatingLog(tmp_path)
    log.bolt("pair", python="pair.py:pair", fields=["id", "item"], inputs=[{"from": "parse"}])
    (tmp_path / "pair.py").write_text("def pair(key, serial):\n    return serial, key\n")
    log.bolt("ship", code.replace("\n    def transaction(", stillness))

    def shipped():
        with closing(sqlite3.connect(tmp_path / "shipments.db", timeout=20)) as db:
            return sorted(n for (n,) in db.execute("SELECT id FROM shipments"))

    with log:
        running = cluster.submit(load_topology(log.save()))
        wait_until(shipped)
        running.reload()
    wait_until(lambda: len(shipped()) >= log.fed)
    assert running.kill().status == 0
    assert shipped() == list(range(log.fed)) and log.records("still") == [True] * 3


def test_new_code_does_not_run_under_old_fields_when_the_old_topology_comes_back(tmp_path, cluster):
    project = Project(tmp_path)
    project.topology |= {"state": "state", "stateless": True}
    project.lines(0)
    project.topology["spouts"]["lines"]["with"]["follow"] = True
    (tmp_path / "it.py").write_text("def it(line):\n    return line\n")
    project.bolt("it", python="it.py:it", fields=["line"])
    running = cluster.submit(load_topology(project.save()))
    (tmp_path / "it.py").write_text("def it(line):\n    return line, 1\n")
    project.topology["bolts"]["it"]["fields"] = ["line", "n"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = {"port": taken.getsockname()[1]}
        project.spout("posts", use="read_http", fields=["line"], **{"with": options})
        with pytest.raises(ControlError, match=r"started again\. It is inactive"):
            running.reload(project.save())
    assert running.overview().health.verdict == "inactive"


def test_a_broken_script_is_an_outage_until_the_next_reload(tmp_path, cluster):
    log = RotatingLog(tmp_path)
    (tmp_path / "relay.awk").write_text("{ print }")
    log.bolt("relay", script="awk -f relay.awk", mode="batch", inputs=[{"from": "lines"}])
    log.topology["bolts"]["relay"]["fields"] = ["line"]
    running = cluster.submit(load_topology(log.save()))
    with log:
        log.await_version(0)
        (tmp_path / "relay.awk").write_text("{ print")
        running.reload()
        wait_until(lambda: running.overview().health.verdict == "outage")
        (tmp_path / "relay.awk").write_text("{ print }")
        running.reload()
    log.check()
    wait_until(lambda: running.overview().totals["relay"].acked == log.fed)
    assert running.kill().status == 0


def test_dead_letters_stay_in_sight_when_a_link_goes_to_the_next_release(tmp_path, cluster):
    (source := tmp_path / "in.txt").write_text("not a number\n")
    for release in ("r1", "r2"):
        (tmp_path / release).mkdir()
        project = Project(tmp_path / release)
        project.topology |= {"state": str(tmp_path / "state"), "stateless": True}
        project.configure(max_retries=0)
        project.spout("lines", use="read_file", **{"with": {"path": str(source), "follow": True}})
        body = "int(line)" if release == "r1" else "line"
        (project.folder / "it.py").write_text(f"def it(line):\n    return {body}\n")
        project.bolt("it", python="it.py:it", fields=["n"])
        project.save()
    (link := tmp_path / "current").symlink_to("r1")
    running = cluster.submit(load_topology(link / "t.yaml"))
    wait_until(lambda: running.overview().dead_letters)
    link.unlink()
    link.symlink_to("r2")
    running.reload()
    assert running.redrive().sent == 1
    assert running.overview().totals["it"].emitted == 1
