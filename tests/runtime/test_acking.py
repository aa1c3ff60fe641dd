"""Storm's model, with real processes."""

import json
import signal
import sys

import msgpack
import pytest

from support import wait_until

ECHO = """
    class Echo(Bolt):
        def process(self, tup):
            self.emit(list(tup.values))
    Echo().run()
"""
FAIL_THREE = """
    for tup in raw.tuples():
        (raw.fail if tup["tuple"][0] == 3 else raw.ack)(tup)
"""


def all_but(count, *failed):
    return {n: "fail" if n in failed else "ack" for n in range(count)}


def test_a_fail_anywhere_in_the_tree_reaches_the_spout(project):
    project.numbers(10)
    project.bolt("echo", ECHO, fields=["n"], parallelism=2)
    project.bolt("last", FAIL_THREE)
    project.run(status=None)  # 1 if the fail came after the last emit
    assert project.verdicts() == all_but(10, 3)


def test_an_unanchored_emit_is_outside_the_tree(project):
    project.numbers(10)
    project.bolt("loose", ECHO.replace("values))", "values), anchors=[])"), fields=["n"])
    project.bolt("last", FAIL_THREE)
    assert "cannot be replayed: 1" in project.run(status=1)
    assert project.verdicts() == all_but(10)


def test_a_tuple_with_several_anchors_fails_every_tree(project):
    project.numbers(10)
    pairs = """
        tuples = raw.tuples()
        for one, other in zip(tuples, tuples):
            raw.emit(other["tuple"][0], anchors=[one["id"], other["id"]])
            raw.ack(one)
            raw.ack(other)
    """
    project.bolt("pairs", pairs, fields=["n"])
    project.bolt("last", FAIL_THREE)
    project.run(status=None)  # 1 if the fail came after the last emit
    assert project.verdicts() == all_but(10, 2, 3)


def test_with_no_ackers_everything_is_acked_and_still_delivered(project):
    project.configure(acker_executors=0)
    project.numbers(10)
    project.bolt("last", FAIL_THREE)
    project.sink(inputs=[{"from": "numbers"}])
    project.run()
    assert project.verdicts() == all_but(10)
    assert project.output() == list(range(10))


def test_tuples_with_no_id_arrive_in_order_and_get_no_verdict(project):
    project.numbers(20_000, tracked=False)
    project.bolt("echo", ECHO, fields=["n"])
    project.sink()
    project.run()
    assert project.output() == list(range(20_000))
    assert project.verdicts() == {}


def test_max_spout_pending_is_never_exceeded(project):
    project.configure(max_spout_pending=5)
    counting = """
        n = pending = 0
        for turn in raw.commands():
            if turn["command"] == "next" and n < 300:
                n, pending = n + 1, pending + 1
                record("pending", pending)
                raw.emit(n, id=n)
            pending -= turn["command"] == "ack"
    """
    project.spout("counting", counting, fields=["n"])
    # Its batch never fills, so only the flush that a blocked spout causes keeps this going.
    batches = """
        class Batches(BatchingBolt):
            secs_between_batches = 1000
            def process_batch(self, key, tups):
                self.emit([len(tups)])
        Batches().run()
    """
    project.bolt("batches", batches, fields=["size"])
    project.sink()
    project.run("--until-idle", 1)
    assert max(project.records("pending")) == 5
    assert sum(project.output()) == 300


def test_streams_direct_emits_and_task_ids(project):
    project.numbers(6)
    route = """
        context = raw.handshake()["context"]
        tasks = sorted(int(t) for t, name in context["task->component"].items() if name == "picked")
        for tup in raw.tuples(greet=False):
            n, anchors = tup["tuple"][0], [tup["id"]]
            raw.emit(n, stream="direct", task=tasks[n % 2], anchors=anchors)
            record("ids", raw.emit_for_task_ids(n, stream="everyone", anchors=anchors) == tasks)
            record("ids", raw.emit_for_task_ids(n, stream="nobody", anchors=anchors) == [])
            raw.ack(tup)
    """
    streams = {"direct": ["n"], "everyone": ["n"], "nobody": ["n"]}
    project.bolt("route", route, streams=streams)
    picked = """
        task = raw.handshake()["context"]["taskid"]
        for tup in raw.tuples(greet=False):
            record(f"{tup['stream']}{task}", tup["tuple"][0])
            raw.ack(tup)
    """
    inputs = [
        {"from": "route", "stream": "direct", "grouping": "direct"},
        {"from": "route", "stream": "everyone", "grouping": "all"},
    ]
    project.bolt("picked", picked, inputs=inputs, tasks=2)  # a classic client: two processes
    project.run()
    assert project.records("ids") == [True] * 12
    assert (project.records("direct2"), project.records("direct3")) == ([0, 2, 4], [1, 3, 5])
    assert project.records("everyone2") == project.records("everyone3") == list(range(6))
    assert project.verdicts() == all_but(6)


def test_one_process_hosts_several_tasks_and_a_custom_class_picks_among_them(project):
    (project.folder / "modulo.py").write_text(
        "class Modulo:\n"
        "    def __init__(self, shift): self.shift = shift\n"
        "    def prepare(self, context, stream, tasks): self.tasks = tasks\n"
        "    def choose_tasks(self, _, values): return [self.tasks[(values[0] + self.shift) % 3]]"
    )
    project.numbers(9)
    who = """
        class Who(Bolt):
            def process(self, tup):
                record("who", [os.getpid(), self.task_id, tup[0]])
        Who().run()
    """
    custom = {"from": "numbers", "grouping": "custom", "class": "modulo.py:Modulo"}
    project.bolt("who", who, tasks=3, inputs=[custom | {"with": {"shift": 1}}])
    project.run()
    assert len({pid for pid, _, _ in project.records("who")}) == 1
    assert {n: task for _, task, n in project.records("who")} == {
        n: 2 + (n + 1) % 3 for n in range(9)
    }


def test_a_short_file_is_shared_evenly_by_eight_slow_executors(project):
    project.lines(1000)
    slow = """
        for tup in raw.tuples():
            time.sleep(0.002)
            record("pids", os.getpid())
            raw.ack(tup)
    """
    project.bolt("slow", slow, parallelism=8)
    project.run()
    pids = project.records("pids")
    assert sorted(map(pids.count, set(pids))) == [125] * 8


def test_what_a_bolt_emits_in_cleanup_arrives_before_the_next_cleans_up(project):
    project.numbers(100)
    total = """
        class Total(Bolt):
            total = 0
            def process(self, tup):
                self.total += tup[0]
            def cleanup(self):
                self.emit([self.total])
        Total().run()
    """
    project.bolt("halves", total, fields=["n"], parallelism=2)
    project.bolt("whole", total, fields=["n"], dialect="json")
    project.sink()
    project.run()
    assert project.output() == [4950]


def test_a_cleanup_that_fails_fails_the_run(project):
    project.numbers(1)
    broken = """
        class Broken(Bolt):
            def process(self, tup): pass
            def cleanup(self): raise OSError("the totals were not saved")
        Broken().run()
    """
    project.bolt("broken", broken)
    assert "the totals were not saved" in project.run(status=1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_drains_and_cleans_up(project, number):
    project.numbers(10**12)
    count = """
        class Count(Bolt):
            count = 0
            def process(self, tup):
                self.count += 1
            def cleanup(self):
                record("count", self.count)
        Count().run()
    """
    project.bolt("count", count)
    with project.started() as run:
        wait_until(project.verdicts)
        run.send_signal(number)
        assert run.wait() == 0
    assert project.verdicts() == all_but(*project.records("count"))


def test_another_interpreter_needs_only_msgpack(project):
    (project.folder / "site").mkdir()
    (project.folder / "site" / "msgpack").symlink_to(msgpack.__path__[0])
    (project.folder / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    (project.folder / "python").chmod(0o755)
    project.numbers(3)
    project.bolt("echo", ECHO, fields=["n"], interpreter="./python", env={"PYTHONPATH": "site"})
    project.sink()
    project.run()
    assert project.output() == [0, 1, 2]


def test_json_logs_are_tagged_and_text_logs_cannot_drive_the_terminal(project):
    project.numbers(1)
    noisy = """
        for tup in raw.tuples():
            raw.send({"command": "log", "msg": "\\x1b[2Jhello", "level": 3})
            raw.ack(tup)
    """
    project.bolt("noisy", noisy)
    *both, summary = map(json.loads, project.run("--log-format", "json").splitlines())
    (said,) = [it for it in both if it.get("kind") != "running"]
    assert said.items() >= {"component": "noisy", "task": 1, "level": "warning"}.items()
    assert summary["components"]["noisy"]["acked"] == 1
    assert "noisy[1]: \\x1b[2Jhello" in project.run()


@pytest.mark.parametrize("cap", [3, 100], ids=["blocked", "done"])
def test_an_idle_spout_does_not_keep_a_flush_from_another(project, cap):
    project.configure(max_spout_pending=cap)
    project.spout("idle", "for turn in raw.commands(): pass", fields=["n"])
    project.numbers(10)
    batches = """
        class Batches(BatchingBolt):
            secs_between_batches = 1000
            def process_batch(self, key, tups): pass
        Batches().run()
    """
    project.bolt("batches", batches, inputs=[{"from": "idle"}, {"from": "numbers"}])
    project.run("--until-idle", 1)
    assert project.verdicts() == all_but(10)
