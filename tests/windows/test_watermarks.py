"""What the worker does about event time, in real runs."""

import json

import pytest

from anybolt import LocalCluster, load_topology
from anybolt.testing import TopologyHarness
from anybolt.ui.metrics import exposition
from runtime.project import Project
from state.counting import append
from support import anybolt, wait_until

HOURS = """
    class Hours(WindowBolt):
        by, size = "time", 3600_000
        def time_of(self, tup): return tup["start"] * 1000
        def initial(self): return 0
        def fold(self, total, tup): return total + tup["n"]
        def close_window(self, window): self.emit([window.start // 1000, window.value])
    Hours().run()
"""
PICKY = """
    class Picky(Bolt):
        def process(self, tup):
            if tup["ts"] == 70 and not os.path.exists("mended"):
                raise NeverRetry("not this one")
            self.emit(tup.values)
    Picky().run()
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.topology |= {"state": "state", "stateless": True}
    (tmp_path / "a.in").touch()
    project.spout(
        "s", use="read_file", fields=["ts"], **{"with": {"path": "*.in", "format": "jsonl"}}
    )
    return project


def add_window(project, **keys):
    options = {"time": "ts", "size": 60, "compute": {"n": "count"}}
    project.bolt("w", use="window", **{"with": options | keys})


def follow(project):
    project.topology["spouts"]["s"]["with"]["follow"] = True


def write(project, name, *times):
    append(project.folder / f"{name}.in", [{"ts": at} for at in times])


def results(project):
    return [(row["start"], row["n"]) for row in project.records("out")]


@pytest.mark.parametrize("workers", [1, 3])
def test_a_window_below_another_closes_as_it_goes_even_in_another_unit(project, workers):
    project.configure(workers=workers)
    follow(project)
    add_window(project)
    project.bolt("hours", HOURS, fields=["start", "n"])
    project.sink()
    write(project, "a", *range(0, 7400, 2))
    write(project, "b", *range(1, 7400, 2))
    with project.started():
        assert wait_until(lambda: results(project)[1:] and results(project)) == [
            (0, 3600),
            (3600, 3600),
        ]


def test_keep_open_waits_for_a_slow_log_until_a_run_finds_nothing_new_in_it(project):
    add_window(project, idle_secs=600)
    project.sink()
    write(project, "a", 10, 70)
    write(project, "b", 20, 500)
    project.run("--keep-open")
    assert results(project) == [(0, 2)]

    project.topology["bolts"]["w"]["with"]["idle_secs"] = 0.001
    write(project, "a", 80, 130)
    write(project, "b", 510)
    project.run("--keep-open")
    project.run("--keep-open")
    assert results(project) == [(0, 2), (60, 2)]

    write(project, "b", 600)
    project.run("--keep-open")
    assert results(project)[2:] == [(120, 1), (480, 2)]
    project.run()
    assert results(project)[4:] == [(600, 1)]


def test_short_runs_over_followed_logs_do_not_wait_for_a_quiet_one_for_ever(project):
    follow(project)
    add_window(project, idle_secs=600)
    project.sink()
    write(project, "b", 20, 500)

    def after_another_run():
        project.run("--keep-open", "--until-idle", "0.5")
        return results(project)

    assert wait_until(after_another_run) == [(0, 1)]


def test_keep_open_lets_a_join_go_on_when_a_window_above_it_has_no_news(project):
    add_window(project, idle_secs=0.001)
    options = {"path": "b.other", "format": "jsonl"}
    project.spout("t", use="read_file", fields=["n", "at"], **{"with": options})
    options = {"by": ["n"], "time": "start", "right_time": "at", "within": 1, "idle_secs": 0.001}
    project.bolt("j", use="join", inputs=[{"from": "w"}, {"from": "t"}], **{"with": options})
    project.sink(inputs=[{"from": "j", "stream": "unmatched"}])
    write(project, "a", 10)
    for at in (500, 600, 700):
        append(project.folder / "b.other", [{"n": 2, "at": at}])
        project.run("--keep-open")
    assert [row["at"] for row in project.records("out")] == [None, 500, 600]


def test_windows_close_at_once_below_a_script_that_cannot_anchor(project):
    follow(project)
    project.bolt("cat", script="cat", mode="stream", fields=["ts"])
    add_window(project, idle_secs=600)
    project.sink()
    write(project, "a", 10, 20, 70)
    with project.started():
        assert wait_until(lambda: results(project)) == [(0, 2)]


def test_a_coordinated_request_that_is_tried_again_is_not_late(project):
    flaky = """
        class Flaky(Bolt):
            tries = 0
            def process(self, tup):
                if tup["ts"] == 10 and self.tries < 5:
                    self.tries += 1
                    raise ValueError
            def finish_request(self, ts): self.emit([ts])
        Flaky().run()
    """
    follow(project)
    project.bolt("flaky", flaky, fields=["ts"], coordinated=True)
    add_window(project, idle_secs=600)
    project.sink()
    write(project, "a", 10, 20, 70)
    with project.started():
        assert wait_until(lambda: results(project)) == [(0, 2)]


def test_a_plain_bolt_cannot_take_over_from_a_window(project):
    changing = """
        class First(WindowBolt):
            by, size, time_field = "time", 60, "ts"
            def fold(self, value, tup):
                os.mkdir("crashed")
                os._exit(1)
            def close_window(self, window): pass
        class Second(Bolt):
            def process(self, tup): pass
        (Second if os.path.exists("crashed") else First)().run()
    """
    project.bolt("changing", changing)
    write(project, "a", 10)
    with project.started():
        wait_until(lambda: "its last process was a window or a join" in project.log)


def test_keep_open_needs_state(project):
    del project.topology["state"]
    add_window(project)
    assert "add `state: DIR`" in project.run("--keep-open", status=1)


def test_a_redrive_adds_to_a_window_that_was_left_open_and_leaves_it_open(project):
    project.bolt("picky", PICKY, fields=["ts"])
    add_window(project)
    project.sink()
    write(project, "a", 10, 70, 80)
    project.run("--keep-open", status=1)
    (project.folder / "mended").touch()
    anybolt("dead", "redrive", project.save())
    assert results(project) == [(0, 1)]
    project.run()
    assert results(project) == [(0, 1), (60, 2)]


def test_late_tuples_are_dead_letters_and_are_counted_wherever_a_user_looks(project):
    add_window(project)
    project.sink()
    write(project, "a", 10, 70)
    project.run()
    write(project, "a", 20, 80, 130)
    follow(project)
    with LocalCluster() as cluster:
        running = cluster.submit(load_topology(project.save()))
        wait_until(lambda: running.overview().totals["w"].late == 2)
        assert b'anybolt_late_total{component="w",topology="t"} 2.0' in exposition(
            [running.overview()]
        )
        assert "w has had 2 late tuples" in anybolt("top", "t", "--once").stdout
    assert [it["tuple"] for it in project.records("t.dead.jsonl")] == [[20], [80]]

    write(project, "a", 30)
    header, *rows = (
        project.run("--until-idle", "0.2", status=1).split("component ")[-1].splitlines()
    )
    assert rows[1].split()[header.split().index("late") + 1] == "1"


def test_a_dump_carries_each_origins_time(project):
    add_window(project)
    project.sink()
    write(project, "a", 10, 70)
    write(project, "b", 20, 500)
    project.run("--keep-open")
    dump = anybolt("state", "dump", project.save()).stdout
    (times,) = [it["times"] for it in map(json.loads, dump.splitlines()) if "times" in it]
    assert sorted(it[:2] for it in times["heard"]) == [[["s", "a.in"], 70], [["s", "b.in"], 500]]
    anybolt("state", "restore", project.save(), "-", input=dump)
    write(project, "a", 130)
    project.run("--keep-open")
    assert results(project) == [(0, 2), (60, 1)]


def test_windows_go_on_closing_after_a_rebalance(project):
    follow(project)
    project.bolt("picky", PICKY, fields=["ts"], tasks=2)
    add_window(project)
    project.sink()
    with LocalCluster() as cluster:
        running = cluster.submit(load_topology(project.save()))
        for minute, workers in enumerate([3, 1, 2], 2):
            write(project, "a", 60 * minute, 60 * minute + 1)
            wait_until(lambda minute=minute: len(results(project)) == minute - 2)
            running.rebalance(workers, {"picky": 1 + workers % 2})
        write(project, "a", 300)
        wait_until(lambda: len(results(project)) == 3)
        assert running.kill().status == 0
    assert results(project) == [(120, 2), (180, 2), (240, 2)]


def test_the_log_names_what_holds_a_watermark(project):
    stuck = """
        class Stuck(Bolt):
            def process(self, tup):
                if tup["ts"] == 5:
                    raise NeverRetry if os.path.exists("mended") else ValueError
                self.emit(tup.values)
        Stuck().run()
    """
    follow(project)
    project.configure(max_retries=1000)
    project.bolt("stuck", stuck, fields=["ts"])
    add_window(project)
    project.topology["bolts"]["v"] = project.topology["bolts"]["w"] | {"inputs": [{"from": "s"}]}
    write(project, "a", 5, 10, 70)
    write(project, "b", 500)
    with project.started():
        wait_until(lambda: "the windows of 'w' have waited for it" in project.log)
        wait_until(lambda: "its windows wait for a.in of 's'" in project.log)
    assert "stuck[" in next(it for it in project.log.splitlines() if "have waited" in it)


def test_a_harness_gives_the_results_that_each_feed_completes(project):
    add_window(project)
    project.sink()
    with TopologyHarness(project.save()) as harness:
        assert harness.feed([10], [20]).to("sink") == []
        assert harness.feed([70]).to("sink") == [[0, 60, 2]]
        harness.restart()
        assert [row.kind for row in harness.feed([30]).failed] == ["never"]
        assert harness.cleanup().to("sink") == [[60, 120, 1]]
