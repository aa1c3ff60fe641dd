"""From read_file to write_file with `state:`, under `anybolt run`. KILLS=10 makes it long."""

import os
import random
import shutil
import signal
from contextlib import ExitStack, suppress

import pytest

from anybolt.cluster.discovery import connect
from anybolt.cluster.errors import ControlError
from runtime.project import Project, send_signal
from support import anybolt, wait_until

KILLS = int(os.environ.get("KILLS", "1"))


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.topology |= {"name": f"files-{os.getpid()}", "state": "state"}
    project.lines(3)
    project.sink()
    project.topology["bolts"]["sink"]["with"]["format"] = "text"
    return project


def written(project):
    return [
        line for path in project.folder.glob("out*") for line in path.read_text().split("\n")[:-1]
    ]


def processes(project, killed):
    """The ids of each kind of process, once all are up."""
    with suppress(ControlError), connect(project.topology["name"]) as control:
        seen = control.overview()
        executors = [executor for report in seen.reports for executor in report.executors]
        found = {
            name: [it.pid for it in executors if it.component == name] for name in ("lines", "sink")
        }
        found |= {"worker": [worker.pid for worker in seen.workers], "run": [seen.pid]}
        pids = {pid for some in found.values() for pid in some}
        if len(seen.reports) == len(seen.workers) and all(pids) and killed.isdisjoint(pids):
            return found
    return None


@pytest.mark.timeout(180 * KILLS)
def test_each_line_is_copied_once_through_kills_and_rotations(project):
    rng, killed, lines = random.Random(KILLS), set(), ["0", "1", "2"]
    out, source = project.folder / "out", project.topology["spouts"]["lines"]["with"]
    project.topology["bolts"]["sink"]["parallelism"] = 2
    project.configure(workers=2)
    source["follow"] = True
    out.touch()
    with ExitStack() as runs:
        run = runs.enter_context(project.started())
        for turn, victim in enumerate(["sink", "lines", "worker", "run"] * KILLS):
            found = wait_until(lambda: processes(project, killed))
            more = [f"{turn}-{n}" for n in range(100_000)]
            lines += more
            goal = out.stat().st_size + rng.randrange(300_000)
            with open(project.folder / "in.txt", "a") as file:
                file.write("\n".join(more) + "\n")
            wait_until(lambda goal=goal: out.stat().st_size > goal)
            doomed = found["run"] + found["worker"] + found["sink"] if victim == "run" else []
            for pid in doomed or [rng.choice(found[victim])]:
                send_signal(pid)
                killed.add(pid)
            out.rename(f"{out}.{turn}")
            out.touch()
            if victim == "run":
                run.wait()
                run = runs.enter_context(project.started())
        wait_until(lambda: processes(project, killed) and len(written(project)) >= len(lines))
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 0, project.log
    assert sorted(written(project)) == sorted(lines)


def test_new_numbers_skip_nothing_and_an_older_state_directory_is_refused(project):
    state, dump = project.folder / "state", project.folder / "dump"
    project.run()
    dump.write_text(anybolt("state", "dump", project.save()).stdout)
    shutil.copytree(state, project.folder / "older")
    (project.folder / "in.txt").write_text("0\n1\n2\n3\n")
    project.run()
    state.rename(project.folder / "newer")
    (project.folder / "older").rename(state)
    assert "older copy" in project.run(status=1)
    anybolt("state", "restore", project.save(), dump)
    project.run()
    project.run("--fresh")
    assert written(project) == list("0123" + "3" + "0123")


def test_rows_that_cannot_be_written_are_dead_letters_and_the_rest_keep_their_order(project):
    rows = [f'"bad\\n{n}"' if n % 100 == 7 else str(n) for n in range(1000)]
    (project.folder / "in.txt").write_text("\n".join(rows))
    project.topology["spouts"]["lines"]["with"] |= {"format": "jsonl", "into": "line"}
    project.configure(max_retries=0)
    project.run(status=1)
    assert written(project) == [row for row in rows if "bad" not in row]
    letters = project.records(project.topology["name"] + ".dead.jsonl")
    assert [letter["tuple"] for letter in letters] == [[f"bad\n{n}"] for n in range(7, 1000, 100)]


def test_writers_that_are_not_exact_are_named_once_each(project):
    for name, options in [
        ("a", {"exact": False}),
        ("b", {"path": "-"}),
        ("c", {"path": os.devnull}),
    ]:
        keys = {"use": "write_file", "with": {"path": "other"} | options}
        project.bolt(name, inputs=[{"from": "lines"}], **keys)
    named = [line for line in project.run().split("\n") if "not exactly once" in line]
    reasons = ["exact: false", "standard output", "not a regular file"]
    assert len(named) == 3
    assert all(reason in line for reason, line in zip(reasons, named))


def test_with_tracking_off_the_sink_adds_nothing_to_the_runs_warning(project):
    project.configure(acker_executors=0)
    log = project.run()
    assert "tracking is off" in log
    assert "it is not exactly once" not in log


def test_without_state_a_file_that_is_lost_with_its_worker_is_a_dead_letter(project):
    del project.topology["state"], project.topology["bolts"]["sink"]
    project.topology["spouts"]["lines"]["with"] = {"path": "*.log", "follow": True}
    code = """
        class Wrecker(Bolt):
            def process(self, tup):
                os.remove("new.log")
                record("holding", True)
                signal.pause()
        Wrecker().run()
    """
    project.bolt("sink", code, inputs=[{"from": "lines"}], stateless=True)
    project.configure(workers=2)
    with project.started() as run:
        found = wait_until(lambda: processes(project, set()))
        (project.folder / "new").write_text("a\n")
        (project.folder / "new").rename(project.folder / "new.log")
        wait_until(lambda: project.records("holding"))
        for pid in found["worker"]:
            send_signal(pid)
        (letter,) = wait_until(lambda: project.records(project.topology["name"] + ".dead.jsonl"))
        run.send_signal(signal.SIGTERM)
        run.wait()
    assert letter["reason"].startswith("new.log, line 1: the file went away")
