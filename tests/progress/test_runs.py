"""Lag, health and progress as the commands show them."""

import json
import os
import pty
import re
import signal
import subprocess

from observe.running import running
from progress.service import PARTS, append, service
from support import ANYBOLT, anybolt, wait_until

NOON = 1_700_049_600


def when(control, condition):
    """The first overview for which it holds."""
    return wait_until(lambda: condition(overview := control.overview()) and overview)


def is_caught_up(overview):
    lag = overview.lags["lines"]
    return (lag.bytes, lag.records, lag.seconds) == (0, 0, 0) and overview.health.ok


def test_an_operator_sees_an_outage_come_and_go(tmp_path):
    with service(tmp_path, workers=2) as (control, process):
        append(tmp_path, [NOON - 1] + [NOON] * 20_000)
        overview = when(
            control,
            lambda it: (
                is_caught_up(it)
                and it.totals["lines"].acked == 20_001
                and (it.dead_letters, it.checkpoint_age_secs) == (1, 0)
                and it.watermarks["minutes"].time == NOON
            ),
        )
        shown = anybolt("top", "demo", "--once").stdout
        assert "healthy: it is running and keeps up; 1 dead letter waits" in shown
        assert "minutes's watermark: 2023-11-15 12:00:00 UTC, held by in.jsonl of 'lines'" in shown
        assert "lines's lag: caught up" in shown and "the last checkpoint has everything" in shown
        assert anybolt("health").stdout.startswith("demo: healthy: ")

        # All of a small input has been read, and it is behind all the same.
        (tmp_path / "down").touch()
        append(tmp_path, [NOON] * 3)
        when(control, lambda it: it.lags["lines"].records == 3 and it.lags["lines"].seconds > 1)
        # After a large one, the spout is not asked for more.
        append(tmp_path, [NOON] * 100_000)
        when(control, lambda it: it.lags["lines"].bytes)
        size = append(tmp_path, [NOON] * 100_001)
        when(control, lambda it: it.lags["lines"].bytes >= size)
        [entry] = json.loads(anybolt("list", "--json").stdout)
        assert (entry["status"], entry["health"]["verdict"]) == ("running", "outage")
        assert entry["lag"]["lines"]["seconds"] > 1
        assert "outage: 'gate' is paused: " in anybolt("health", "demo", status=1).stdout

        (tmp_path / "down").unlink()
        when(control, lambda it: is_caught_up(it) and it.totals["lines"].acked == 220_005)
        control.deactivate()
        size = append(tmp_path, [NOON] * 5)
        assert when(control, lambda it: it.lags["lines"].bytes == size).health.verdict == "inactive"

        os.kill(worker := overview.workers[1].pid, signal.SIGSTOP)
        try:
            when(control, lambda it: it.health.verdict == "worker silent")
        finally:
            os.kill(worker, signal.SIGCONT)
        process.send_signal(signal.SIGSTOP)
        report = json.loads(anybolt("health", "--json", status=1).stdout)
        assert not report["ok"] and report["topologies"]["demo"]["verdict"] == "suspended"
    assert anybolt("health", "demo", status=1).stdout.startswith("demo: not running: ")


def test_a_spout_in_another_language_reports_by_a_metric(tmp_path):
    (tmp_path / "queue.js").write_text("""
        const { Spout } = require("anybolt-client");
        class Queue extends Spout {
          nextTuple() { this.reportMetric("anybolt.lag", { records: 40 }); }
        }
        Queue.run();
    """)
    spouts = {"queue": {"command": ["node", "queue.js"], "fields": ["n"], "tasks": 2}}
    with running(tmp_path, spouts, {}, {"topology.max.lag.secs": 0.1}) as (control, _):
        overview = when(control, lambda it: it.lags["queue"].records == 80 and not it.health.ok)
        assert overview.health.verdict == "behind"
        assert not overview.reports[0].executors[0].stats.metrics


def test_a_finite_run_on_a_terminal_has_a_progress_bar(tmp_path):
    (tmp_path / "in.txt").write_text("a line\n" * 100_000)
    topology = {
        "spouts": {"lines": {"use": "read_file", "with": {"path": "in.txt"}}},
        "bolts": {"brake": {"python": [PARTS, "Brake"], "inputs": [{"from": "lines"}]}},
    }
    (tmp_path / "t.yaml").write_text(json.dumps(topology))
    screen, terminal = pty.openpty()
    command, env = [*ANYBOLT, "run", "t.yaml"], os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with (
        open(screen, "rb", 0) as output,
        subprocess.Popen(command, cwd=tmp_path, stderr=terminal, env=env) as process,
    ):
        os.close(terminal)
        try:
            shown = b""
            while not re.search(rb"t: running  \S+ \d+%, \d+ \w+ left", shown):
                shown += output.read(4096)
            (tmp_path / "go").touch()
            while b"t finished" not in shown:
                shown += output.read(4096)
            assert process.wait() == 0
        finally:
            process.kill()
