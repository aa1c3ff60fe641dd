"""What the counters, lag and an open viewer cost the reference workload."""

import json
import os
import re
import subprocess
import threading
import urllib.error
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from anybolt.cluster.discovery import list_topologies
from benchmarks.harness import ANYBOLT, ROUNDS, base_python, compare
from benchmarks.wordcount import LINES, Workload

_PAGE_POLL_SECS = 1.0
Viewer = Callable[[threading.Event], int]  # until the event; returns how much it saw


def report(scratch: Path) -> None:
    workload = Workload(scratch, 2 * LINES)
    rate = partial(workload.rate, workload.topology("columns"))

    def watched(viewer: Viewer) -> float:
        over = threading.Event()
        with ThreadPoolExecutor() as pool:
            seen = pool.submit(viewer, over)
            try:
                figure = rate()
            finally:
                over.set()
        if not seen.result():
            raise RuntimeError("the viewer saw nothing")
        return figure

    def with_a_dashboard() -> float:
        """It has a server of its own, so that none is there when nobody looks."""
        command, env = [*ANYBOLT, "ui", "--port", "0"], os.environ | {"ANYBOLT_UI_TOKEN": "b" * 32}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, env=env, **pipes) as ui:
            try:
                found = (re.search(r"http://[\d.:]+", line) for line in ui.stdout)
                return watched(partial(_dashboard, next(filter(None, found))[0]))
            finally:
                ui.terminate()

    contenders = {
        "unwatched": rate,
        "without counters": partial(rate, BENCH_NO_COUNTERS="1"),
        "a dashboard": with_a_dashboard,
        "a tap": partial(watched, _tap),
    }
    # Lag is measured in the spouts' processes too, so only another checkout can show its cost.
    if python := base_python():
        contenders["unwatched, in BENCH_BASE"] = partial(rate, python=python)
    compare("Watching", contenders, "words/s", ["unwatched"], rounds=ROUNDS + 2)


def _dashboard(address: str, over: threading.Event) -> int:
    """Ask what the page asks, as often."""
    seen = 0
    while not over.wait(_PAGE_POLL_SECS):
        try:
            with urllib.request.urlopen(f"{address}/api/view?name=bench&token={'b' * 32}") as view:
                seen += bool(json.load(view))
        except urllib.error.HTTPError as not_running:
            not_running.close()
    return seen


def _tap(over: threading.Event) -> int:
    while not over.wait(0.1):
        if any(it.name == "bench" for it in list_topologies()):
            tap = subprocess.run([*ANYBOLT, "tap", "bench", "split"], capture_output=True)
            return len(tap.stdout.splitlines())
    return 0
