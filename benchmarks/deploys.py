"""How long a reload and a rebalance take, and for how much of that the output pauses."""

import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anybolt
from benchmarks.harness import ROUNDS, expect, number, table
from service.rotating import RotatingLog, is_up
from support import wait_until


def report(scratch: Path) -> None:
    os.environ["ANYBOLT_HOME"] = str(scratch / "home")
    rows = []
    for keys in (1000, 100_000, 1_000_000):
        (folder := scratch / str(keys)).mkdir()
        log = RotatingLog(folder, keys)
        log.feed(keys)
        with log.started(), wait_until(is_up) and anybolt.connect("t") as control:
            with log:
                reloads = [_timed(log, control.reload) for _ in range(ROUNDS)]
                rescales = [
                    _timed(log, lambda count=count: control.rebalance(executors={"count": count}))
                    for count in range(2, 2 + ROUNDS)
                ]
            log.check()
            expect(control.kill().status, 0)
        medians = [statistics.median(it) for times in (reloads, rescales) for it in zip(*times)]
        rows.append([f"{keys:,}", *map(number, medians)])
    header = ["keys", "reload", "its pause", "rebalance to one more task", "its pause"]
    table("Seconds", header, rows)


def _timed(log: RotatingLog, change: Callable[[], object]) -> tuple[float, float]:
    log.await_version(0)
    size, pause = 0, 0.0
    with ThreadPoolExecutor(1) as thread:
        began = grew_at = time.monotonic()
        done = thread.submit(lambda: (change(), time.monotonic())[1])
        while not (done.done() and grew_at > done.result()):
            time.sleep(0.005)
            if (new := (log.folder / "out").stat().st_size) > size:
                size, pause = new, max(pause, time.monotonic() - grew_at)
                grew_at = time.monotonic()
    return done.result() - began, pause
