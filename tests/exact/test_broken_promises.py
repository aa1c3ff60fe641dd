"""A run with `state:` that may have counted something twice says where, and ends with status 3."""

import signal
import subprocess

import pytest

from anybolt import connect
from cluster.workload import pids, worker_of
from exact.word_chain import WordChain
from runtime.project import Project, send_signal
from support import wait_until

# It has no position, so each of its processes emits 0 to 4.
FROM_THE_START = """
    class It(Spout):
        def initialize(self, conf, context):
            self.todo = list(range(5))
        def next_tuple(self):
            if self.todo:
                self.emit([self.todo[0]], tup_id=self.todo.pop(0))
    It().run()
"""
SLIDING = """
    class It(Bolt):
        auto_ack = False
        window = []
        def process(self, tup):
            self.window.append(tup)
            self.emit([tup.values[0]], anchors=self.window)
            if len(self.window) == 3:
                self.ack(self.window.pop(0))
        def flush(self):
            if os.path.exists("enough"):
                self.ack(self.window)
                self.window.clear()
    It().run()
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.topology["state"] = "state"
    return project


def overview():
    with connect("t") as control:
        return wait_until(lambda: None not in pids(it := control.overview()) and it)


def process_of(component):
    reports = overview().reports
    return next(it.pid for each in reports for it in each.executors if it.component == component)


def stop(run):
    run.send_signal(signal.SIGTERM)
    return run.wait()


def test_a_lost_worker_restarts_a_bolt_with_memory_in_another(tmp_path):
    chain = WordChain(tmp_path, workers=2)
    chain.topology["bolts"]["split"] |= {"stateless": False, "parallelism": 1}
    with chain.started() as run, chain:
        chain.await_flow()
        seen = overview()
        send_signal(seen.workers[1 - worker_of(seen, "split").index].pid)
        wait_until(lambda: "restarting all workers from the last checkpoint" in chain.log)
        chain.await_flow()
        assert stop(run) == 3
    assert "bolt 'split' restarts too, and has lost what it held in memory" in chain.log
    assert "set `stateless: true` on it" in chain.log
    chain.finish()
    chain.check()


@pytest.mark.parametrize("victim", ["spout", "worker"])
@pytest.mark.parametrize("kind", ["ids", "script"])
def test_a_spout_that_starts_over_is_named_with_its_number_of_tuples(project, kind, victim):
    if kind == "ids":
        project.spout("numbers", FROM_THE_START, fields=["n"])
    else:
        project.spout("numbers", script="sh -c 'seq 5; exec sleep 1000'", fields=["n"])
    project.sink()
    project.configure(workers=2 if victim == "worker" else 1)
    with project.started() as run:
        wait_until(lambda: len(project.output()) == 5)
        send_signal(process_of("numbers") if victim == "spout" else overview().workers[1].pid)
        wait_until(lambda: len(project.output()) == 10)
        assert stop(run) == 3
    summary = project.log.rpartition("the run will end with status 3")[2]
    assert "spout 'numbers'" in summary and "5 of its tuples count twice" in summary


def test_so_is_one_that_was_killed_with_the_run_before(project):
    project.spout("numbers", FROM_THE_START, fields=["n"])
    project.sink()
    with project.started():
        wait_until(lambda: len(project.output()) == 5)
    log = project.run("--until-idle", 0.2, status=3)
    assert "spout 'numbers': it was stopped short, and 5 of its tuples count twice" in log


@pytest.mark.parametrize("victim", [None, "bolt", "run"])
def test_a_bolt_that_anchors_to_a_sliding_window_is_exact_until_input_comes_again(project, victim):
    """Its step never ends, so its output is let go while it still holds the last two inputs."""

    def feed():
        with (project.folder / "in.txt").open("a") as file:
            file.write("line\n")

    feed()
    project.spout("lines", use="read_file", **{"with": {"path": "in.txt", "follow": True}})
    project.bolt("sliding", SLIDING, fields=["line"], stateless=True)
    project.sink()
    with project.started() as run:
        wait_until(lambda: feed() or project.output())
        if victim == "bolt":
            send_signal(process_of("sliding"))
            wait_until(lambda: "restarting it" in project.log)
        elif victim == "run":
            run.kill()
            run.wait()
        (project.folder / "enough").touch()
        status, log = stop(run), project.log
    if victim == "run":
        log, status = project.run("--until-idle", 0.2, status=3), 3
    assert status == (3 if victim else 0), log
    assert ("bolt 'sliding': " in log and "twice" in log) == bool(victim), log


def test_standard_input_cannot_go_back_to_a_checkpoint(project):
    project.spout("lines", use="read_file", **{"with": {"path": "-"}})
    project.sink()
    project.configure(workers=2)
    with project.started(stdin=subprocess.PIPE) as run, run.stdin:
        run.stdin.write(b"hello\n")
        run.stdin.flush()
        wait_until(project.output)
        seen = overview()
        send_signal(seen.workers[1 - worker_of(seen, "lines").index].pid)
        assert run.wait() == 1
    assert "so the spout 'lines' would restart, and standard input cannot be read" in project.log
    assert project.output() == ["hello"]


def test_a_stop_during_the_start_leaves_restored_tuples_untouched(project):
    slow = """
        class It(Bolt):
            def initialize(self, conf, context):
                record("starts", 1)
                while os.path.exists("slow"):
                    time.sleep(0.01)
            def process(self, tup):
                if os.path.exists("down"):
                    raise Unavailable("down")
                record("seen", tup[0])
        It().run()
    """
    project.lines(5)
    project.bolt("store", slow.replace('"slow"', '"never"'), stateless=True)
    project.bolt("late", slow.replace('record("seen", tup[0])', "pass"), inputs=[{"from": "lines"}])
    (project.folder / "down").touch()
    with project.started() as run:
        wait_until(lambda: "outage" in project.log and overview().totals["lines"].emitted == 5)
        with connect("t") as control:
            control.kill(wait=0)
    (project.folder / "down").rename(project.folder / "slow")
    with project.started() as run:
        wait_until(lambda: len(project.records("starts")) == 4)
        assert stop(run) == 1 and "tuples unfinished: 10" in project.log
    (project.folder / "slow").unlink()
    assert project.records("seen") == []
    project.run()
    assert sorted(project.records("seen")) == list("01234")


def test_without_state_a_rebalance_that_does_not_drain_replays_from_what_was_acked(tmp_path):
    project = Project(tmp_path)
    for name in "abcd":
        (tmp_path / f"{name}.txt").write_text("".join(f"{name}{n}\n" for n in range(500)))
    project.spout("lines", use="read_file", parallelism=2, **{"with": {"path": "*.txt"}})
    relay = """
        class It(Bolt):
            def process(self, tup):
                if not os.path.exists("up"):
                    raise Unavailable("down")
                self.emit(tup.values)
        It().run()
    """
    project.bolt("relay", relay, fields=["line"], parallelism=2, stateless=True)
    project.sink()
    with project.started() as run:
        wait_until(lambda: "outage" in project.log)
        with connect("t") as control:
            control.rebalance(executors={"lines": 1, "relay": 1}, wait=0.2)
        (tmp_path / "up").touch()
        assert run.wait() == 0, project.log
    assert len(set(project.output())) == 2000


@pytest.mark.parametrize(("blow", "status"), [(signal.SIGKILL, 3), (signal.SIGTERM, 0)])
def test_the_next_run_knows_if_a_bolt_had_memory_that_it_never_cleaned_up(project, blow, status):
    relay = """
        class It(Bolt):
            def process(self, tup):
                self.emit(tup.values)
        It().run()
    """
    project.lines(3)
    project.topology["spouts"]["lines"]["with"]["follow"] = True
    project.bolt("remembers", relay, fields=["n"])
    project.sink()
    with project.started() as run:
        wait_until(lambda: len(project.output()) == 3)
        run.send_signal(blow)
        run.wait()
    assert (
        "bolt 'remembers' restarted" in project.run("--until-idle", 0.1, status=status)
    ) == bool(status)
    project.run("--until-idle", 0.1)


def test_a_spout_with_no_position_is_named(project):
    project.spout("five", FROM_THE_START, fields=["n"])
    project.sink()
    assert project.run("--until-idle", 0.1).count("keeps no position") == 1
