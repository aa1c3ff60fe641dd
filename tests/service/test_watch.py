"""`anybolt run --watch`."""

import signal

from runtime.project import Project
from service.rotating import RotatingLog
from support import wait_until


def test_each_save_is_reloaded_and_a_broken_one_changes_nothing(tmp_path):
    log = RotatingLog(tmp_path)
    with log.started("--watch") as run:
        with log:
            log.await_version(0)
            log.write_version(1, "import helper\n")
            wait_until(lambda: "the reload failed" in log.log)
            log.await_version(0)
            (tmp_path / "helper.py").touch()
            wait_until(lambda: "reloaded in" in log.log)
            log.await_version(1)
        log.check()
        run.send_signal(signal.SIGINT)
        assert run.wait() == 0
    assert (log.log.count("the reload failed"), log.log.count("reloaded in")) == (1, 1)


def test_a_run_that_fails_or_ends_runs_again_at_the_next_save(tmp_path):
    project = Project(tmp_path)
    project.lines(1)
    project.bolt("it", python="it.py:it", fields=["line"])
    project.bolt("sink", use="write_file", **{"with": {"path": "out.js"}})  # it is no source
    with project.started("--watch") as run:
        for turn, code in enumerate(["import missing; it = 1", "it = lambda line: 'mended'"], 1):
            wait_until(lambda turn=turn: project.log.count("waiting for a change") == turn)
            (tmp_path / "it.py").write_text(code)
        wait_until(lambda: project.log.count("waiting for a change") == 3)
        run.terminate()
        assert run.wait() == 0
    assert "no file `it.py`" in project.log and "No module named 'missing'" in project.log
    assert project.records("out.js") == [{"line": "mended"}]
