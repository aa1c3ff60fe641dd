"""A finite run does not succeed if tuples failed and their spout let them go."""

import signal

import pytest

from support import wait_until

# Each task emits ten tuples at once. `on_fail` is what it does with a failed one.
CLASSIC = """
    sent = False
    for command in raw.commands():
        if command["command"] == "next" and not sent:
            sent = True
            for n in range(10):
                raw.emit(n, os.getpid(), id=n)
        elif command["command"] == "fail":
            n = command["id"]
            record("fails", n)
            {on_fail}
"""
FAILS_ODD_ONCE = """
    for tup in raw.tuples():
        n, pid = tup["tuple"]
        (raw.fail if n % 2 and first_time(f"{n}-{pid}") else raw.ack)(tup)
"""
REJECTS = """
    class Rejects(Spout):
        def next_tuple(self):
            self.emit([1, 0], tup_id=1)
            self.next_tuple = self.done
        def fail(self, n):
            self.reject([n, 0], reason="it failed")
    Rejects().run()
"""
SHARES_A_QUEUE = """
    queue, failed = list(range(10)), []
    class Shares(Spout):
        def next_tuple(self):
            waiting = queue if self.task_id % 2 else failed
            if waiting and self.polled:
                self.emit([n := waiting.pop(), 0], tup_id=n)
            self.polled = True
        def fail(self, n):
            failed.append(n)
    Shares.polled = False
    Shares().run()
"""


def build(project, on_fail="pass", **keys):
    project.spout("spout", CLASSIC.format(on_fail=on_fail), fields=["n", "pid"], **keys)
    project.bolt("bolt", FAILS_ODD_ONCE, parallelism=2)


def test_the_run_counts_them_over_all_tasks_and_workers(project):
    project.configure(workers=2)
    build(project, parallelism=2, tasks=3)
    log = project.run("--until-idle", "0.2", status=1)
    assert "did not emit them again: at least 15." in log


def test_a_replay_of_some_does_not_hide_the_rest(project):
    build(project, "n == 9 and raw.emit(n, os.getpid(), id=n)")
    assert "at least 4." in project.run("--until-idle", "0.2", status=1)


@pytest.mark.parametrize("replay", ["id=n", "id=-n", "stream='default'"])
def test_a_spout_may_replay_under_any_id_or_none(project, replay):
    build(project, f"raw.emit(n, os.getpid(), {replay})", parallelism=2)
    project.run("--until-idle", "0.2")
    assert len(project.records("fails")) == 10


def test_one_task_may_replay_what_another_emitted(project):
    project.spout("spout", SHARES_A_QUEUE, fields=["n", "pid"], tasks=2)
    project.bolt("bolt", FAILS_ODD_ONCE)
    project.run("--until-idle", "0.3")


def test_the_setting_that_the_message_names_has_them_retried(project):
    build(project)
    project.configure(max_retries=3)
    project.run("--until-idle", "0.2")
    assert project.records("fails") == []


def test_a_rejected_tuple_is_only_a_dead_letter(project):
    project.spout("spout", REJECTS, fields=["n", "pid"])
    project.bolt("bolt", FAILS_ODD_ONCE)
    log = project.run(status=1)
    assert "1 dead letter" in log and "emit them again" not in log


def test_a_stopped_spout_may_replay_in_its_next_run(project):
    build(project)
    with project.started() as run:
        wait_until(lambda: len(project.records("fails")) == 5)
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 0
