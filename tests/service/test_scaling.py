"""A rebalance gives a bolt more executors than it has tasks, with nothing planned ahead."""

import signal
from collections import Counter

import pytest

from anybolt import connect, load_topology
from anybolt.cluster.errors import RefusedError
from anybolt.state.store import opened
from anybolt.topology.functions import is_go_function
from anybolt.topology.model import Component
from anybolt.topology.resizing import resized, with_sizes_of
from exact.killer import below
from exact.test_rescale import Runs, windows_of
from runtime.project import Project, send_signal
from service.rotating import RotatingLog, is_up
from state.counting import follow
from support import anybolt, wait_until

RELAY = """
    class Relay(Bolt):
        def process(self, tup):
            self.emit(tup.values)
    Relay().run()
"""
TALLY = RELAY.replace("self.emit(tup.values)", 'self.state["seen"] = 1')
COUNTED = {"by": ["key"], "time": "time", "lateness": 5, "size": 20, "compute": {"n": {"sum": "n"}}}
JOINED = {"by": ["key"], "time": "time", "within": 6, "lateness": 5}


def test_a_window_a_join_and_a_class_with_no_state_go_from_one_to_three(tmp_path, cluster):
    runs = Runs(tmp_path, "left", "right")
    project = runs.project
    project.topology["stateless"] = True
    project.bolt("tally", TALLY)
    project.bolt("relay", RELAY, fields=["key", "time", "n"], inputs=[{"from": "left"}])
    project.bolt("sums", use="window", **{"with": COUNTED})
    project.sink()
    project.bolt(
        "join", use="join", inputs=[{"from": it} for it in runs.events], **{"with": JOINED}
    )
    project.bolt("pairs", use="write_file", **{"with": {"path": "pairs"}})
    follow(project)
    running = cluster.submit(load_topology(project.save()))

    def flow():
        before = running.overview().totals
        runs.feed(1000)
        names = ("sink", "pairs", "tally")
        wait_until(
            lambda: all(running.overview().totals[it].acked > before[it].acked for it in names)
        )

    with pytest.raises(RefusedError, match="'tally' seems to keep state"):
        running.rebalance(executors={"tally": 3})
    flow()
    runs.feed(1000)
    running.rebalance(executors=dict.fromkeys(["relay", "sums", "join"], 3))
    with pytest.raises(RefusedError, match=r"nothing was changed: the state of 'tally'"):
        running.rebalance(executors={"tally": 3})
    flow()
    reports = [it for report in running.overview().reports for it in report.executors]
    busy = Counter(it.component for it in reports if it.stats.received)
    assert [busy[name] for name in ("sums", "join")] == [3, 3]
    assert sum(it.component == "relay" for it in reports) == 3
    assert running.kill().status == 0

    follow(project, False)  # The file still says one task, and the state follows it back.
    project.run()
    left, right = runs.events.values()
    sums = [(*it, sum(ns)) for it, ns in windows_of(left, 20, 20).items()]
    assert Counter(tuple(row.values()) for row in project.records("out")) == Counter(sums)
    pairs = [
        (one["n"], other["n"])
        for one in left
        for other in right[max(one["n"] - 60, 0) : one["n"] + 60]
        if one["key"] == other["key"] and abs(one["time"] - other["time"]) <= 6
    ]
    found = [(row["left_n"], row["right_n"]) for row in project.records("pairs")]
    assert Counter(found) == Counter(pairs)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.lines(1)
    return project


@pytest.mark.parametrize(
    "keys, reason",
    [
        ({"inputs": [{"from": "lines", "grouping": "all"}]}, "`grouping: all`"),
        ({"coordinated": True}, "coordinated"),
        ({"use": "window", "with": {"size": 1, "compute": {"n": "count"}}}, "partial results"),
    ],
)
def test_more_tasks_are_refused_where_they_would_change_the_results(project, keys, reason):
    project.bolt("it", None if "use" in keys else RELAY, **keys)
    topology = load_topology(project.save())
    with pytest.raises(ValueError, match=f"cannot have 2 executors, only up to 1: .*{reason}"):
        resized(topology, None, {"it": 2})
    with pytest.raises(ValueError, match="a spout's `tasks`"):
        resized(topology, None, {"lines": 2})


def test_a_reload_keeps_what_rebalances_set_unless_the_file_has_changed_it(project):
    project.bolt("kept", RELAY)
    project.bolt("changed", RELAY, inputs=[{"from": "lines"}])
    written = load_topology(project.save())
    running = resized(resized(written, 2, {"kept": 4, "changed": 4}), None, {"kept": 3})
    project.topology["bolts"]["changed"]["parallelism"] = 2
    new = with_sizes_of(running, written, load_topology(project.save()))
    sizes = {name: (it.parallelism, it.tasks) for name, it in new.components.items()}
    assert sizes == {"lines": (1, 1), "kept": (3, 4), "changed": (2, 2)}
    assert new.settings().workers == 2
    project.configure(workers=3)
    assert with_sizes_of(running, written, load_topology(project.save())).settings().workers == 3


def test_a_killed_run_goes_on_though_its_file_lacks_the_tasks_that_tuples_wait_for(tmp_path):
    log = RotatingLog(tmp_path)
    log.topology["bolts"]["sink"]["inputs"][0] |= {"grouping": "fields", "by": ["key"]}

    def waiting_tasks():
        with opened(tmp_path / "state", read_only=True) as store:
            return {it.envelope.holder for it in store.last_checkpoint().in_flight}

    with log.started() as run, wait_until(is_up) and connect("t") as control, log:
        control.rebalance(executors={"sink": 3})
        for pid in [pid for pid, line in below(run.pid).items() if "files.bolt" in line]:
            send_signal(pid, signal.SIGSTOP)
        wait_until(lambda: ("sink", 2) in waiting_tasks())
        for pid in [run.pid, *below(run.pid)]:
            send_signal(pid)
    follow(log, False)
    dump = anybolt("state", "dump", tmp_path / "state").stdout
    assert "'sink' keeps its 3 tasks for this run" in log.run()
    log.feed(10)
    assert "keeps" not in log.run()
    log.check()
    anybolt("state", "restore", log.save(), "-", input=dump)
    assert "'sink' keeps its 3 tasks for this run" in log.run()


@pytest.mark.parametrize(
    "entries, expected",
    [
        (['"count": anybolt.MapState(count),'], True),
        (['"count":   anybolt.FilterState[string, int](seen),'], True),
        (['"count": anybolt.NewBolt(newCount),', '"other": anybolt.MapState(count),'], False),
        (['// "count": anybolt.MapState(count),'], False),
        (["/*", '"count": anybolt.MapState(count),', "*/", '"count": anybolt.NewBolt(f),'], False),
    ],
)
def test_a_go_function_is_known_by_its_line_in_the_source(tmp_path, entries, expected):
    (tmp_path / "main.go").write_text("\n\t".join(["anybolt.Components{", *entries]))
    bolt = Component(name="it", role="bolt", go=("main.go:count",))
    assert is_go_function(bolt, tmp_path) is expected
