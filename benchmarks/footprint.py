"""Idling and memory."""

import os
import signal
import subprocess
import time
from pathlib import Path

from benchmarks.harness import ANYBOLT, compare, number, save, table
from benchmarks.pipeline import bolt, checked_run, topology_of
from benchmarks.shapes import BY_KEY
from benchmarks.wordcount import LINES, Workload
from runtime.project import children_of

_IDLE_SECS = 10


def report(scratch: Path) -> None:
    compare("Idling", {"ten executors and the worker": lambda: _idle(scratch)}, "% of one core")
    rows = []
    for lines in (LINES, 10 * LINES):
        workload = Workload(scratch, lines)
        usage = workload.run(workload.topology("columns"))
        rows.append((f"the word count of {lines:,} lines", workload.words, usage))
    for count in (1_000_000, 10_000_000):
        topology = topology_of(count, [bolt("Columns")], "unique", BY_KEY, tasks=4)
        rows.append((f"{count:,} distinct keys", count, checked_run(topology, scratch)))
    for dialect in ("batch", "json"):
        for count in (300, 3000):
            topology = topology_of(count, [bolt("Slow", dialect=dialect)])
            rows.append(
                (f"{count:,} into a 10 ms bolt, {dialect}", count, checked_run(topology, scratch))
            )
    table(
        "The worker's memory",
        ["", "peak, MB", "µs for each tuple"],
        [
            [name, number(it.worker["peak_mb"]), number(1e6 * it.seconds / n)]
            for name, n, it in rows
        ],
    )


def _idle(scratch: Path) -> float:
    (scratch / "quiet.log").touch()
    topology = topology_of(0, [bolt("Relay")] * 8)
    following = {"path": "quiet.log", "follow": True}
    topology["spouts"]["source"] = {"use": "read_file", "with": following}
    command = [*ANYBOLT, "run", save(topology, scratch)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
        time.sleep(4)
        before = _cpu_seconds(run.pid)
        time.sleep(_IDLE_SECS)
        used = _cpu_seconds(run.pid) - before
        os.kill(run.pid, signal.SIGTERM)
    return 100 * used / _IDLE_SECS


def _cpu_seconds(pid: int) -> float:
    """Of a live process and its descendants."""
    threads = list(Path(f"/proc/{pid}/task").iterdir())
    own = sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9
    return own + sum(map(_cpu_seconds, children_of(pid)))
