"""A service for twenty minutes, with kills, reloads and an outage. BENCH_SOAK_SECS sets the length.

A kill hides a process's growth. So in the first third anything is killed or reloaded, and after
that only one bolt, while the outage comes and goes.
"""

import json
import os
import random
import statistics
import time
from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import anybolt
from anybolt.cluster.control.overview import Overview
from anybolt.cluster.control.progress import Lag
from benchmarks.harness import expect, number, table
from exact.killer import below
from runtime.project import send_signal
from service.rotating import RotatingLog, is_up
from support import wait_until

SECONDS = float(os.environ.get("BENCH_SOAK_SECS", 1200))
_CALM, _OUTAGE = SECONDS / 3, (0.5 * SECONDS, 0.625 * SECONDS)
_STRIKE_SECS = 32.0  # any more often, and the verdict would be `crashing` throughout
_KEPT_LOGS = 100
_VICTIM = "parse.py"
_PROCESSES = {
    "the supervisor": "-m anybolt run",
    "the two workers": "worker_main",
    "`read_file`": "files.spout",
    "the count": "count.py",
    "`window`": "window.bolt",
    "the two `write_file`": "files.bolt",
}


@dataclass
class Sample:
    at: float
    verdict: str
    lag: Lag | None
    usage: dict[str, tuple[float, int]]  # MB and descriptors
    state_mb: float


def report(scratch: Path) -> None:
    os.environ["ANYBOLT_HOME"] = str(scratch / "home")
    log = RotatingLog(scratch)
    log.configure(workers=2)
    counted = {"by": ["key"], "time": "serial", "size": 30_000, "compute": {"n": "count"}}
    log.bolt("sums", use="window", inputs=[{"from": "parse"}], **{"with": counted})
    log.bolt("report", use="write_file", **{"with": {"path": "sums"}})
    with log.started() as run, wait_until(is_up) and anybolt.connect("t") as control:
        with log:
            samples, strikes = _soak(log, control, run.pid)
        wait_until(lambda: _is_caught_up(control.overview()))
        last = _sample(SECONDS, control, run.pid, scratch)
        expect(control.kill().status, 0)
    log.check()
    sums = Counter((it["key"], it["start"], it["n"]) for it in log.records("sums"))
    closed = range(0, log.fed - 30_000 + 1, 30_000)
    expect(sums, Counter((f"k{key}", start, 100) for key in range(300) for start in closed))
    print(f"\n{log.fed:,} lines in {log.rotations} files, all exact. {json.dumps(strikes)}")
    _show_growth(samples)
    _show_health([*samples, last])


def _soak(log: RotatingLog, control: anybolt.Control, pid: int) -> tuple[list[Sample], Counter]:
    samples, strikes, rng = [], Counter(), random.Random(1)
    began, strike_at, outage = time.monotonic(), _STRIKE_SECS, log.folder / "outage"
    early = ["reload", _VICTIM, *list(_PROCESSES.values())[1:]]
    while (now := time.monotonic() - began) < SECONDS:
        if _OUTAGE[0] <= now < _OUTAGE[1]:
            outage.touch()
        else:
            outage.unlink(missing_ok=True)
        if now >= strike_at:
            strike = early[strikes.total() % len(early)] if now < _CALM else _VICTIM
            strikes[strike], strike_at = strikes[strike] + 1, now + _STRIKE_SECS
            if strike == "reload":
                control.reload()
            else:
                send_signal(rng.choice([it for it, line in below(pid).items() if strike in line]))
        for old in log.folder.glob("app.log.*"):
            if int(old.suffix[1:]) < log.rotations - _KEPT_LOGS:
                old.unlink()
        samples.append(_sample(now, control, pid, log.folder))
        time.sleep(1)
    return samples, strikes


def _is_caught_up(overview: Overview) -> bool:
    lag = overview.lags["lines"]
    return not (lag.bytes or lag.records)


def _sample(now: float, control: anybolt.Control, pid: int, folder: Path) -> Sample:
    overview, processes = control.overview(), below(pid) | {pid: "-m anybolt run"}
    usage = {}
    for name, sign in _PROCESSES.items():
        each = [_usage(it) for it, line in processes.items() if sign in line]
        usage[name] = sum(it[0] for it in each), sum(it[1] for it in each)
    size = sum(it.stat().st_size for it in (folder / "state").iterdir())
    return Sample(now, overview.health.verdict, overview.lags.get("lines"), usage, size / 1e6)


def _usage(pid: int) -> tuple[float, int]:
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6, len(os.listdir(f"/proc/{pid}/fd"))
    except OSError:  # it has just been killed
        return 0, 0


def _show_growth(samples: list[Sample]) -> None:
    edges = [SECONDS * it / 20 for it in (0, 1, 7, 8, 13, 14, 16, 17, 19, 20)]
    spans = list(zip(edges[::2], edges[1::2]))
    groups = [[it for it in samples if start <= it.at < end] for start, end in spans]
    rows = []
    for name in _PROCESSES:
        medians = [map(statistics.median, zip(*(it.usage[name] for it in its))) for its in groups]
        rows.append([name, *(f"{number(mb)} MB, {fds:.0f}" for mb, fds in medians)])
    peaks = [max(it.state_mb for it in its) for its in groups]
    rows.append(["the state directory, at most", *(f"{number(mb)} MB" for mb in peaks)])
    header = [f"minute {end / 60:g}" for _, end in spans]
    table("Memory and descriptors, as medians over a twentieth of the run", ["", *header], rows)


def _show_health(samples: list[Sample]) -> None:
    rows = []
    for verdict, alike in groupby(samples, lambda it: it.verdict):
        its = [replace(it, lag=it.lag or Lag()) for it in alike]
        worst = max(its, key=lambda it: it.lag.seconds or 0)
        rows.append(
            [f"{its[0].at:.0f}-{its[-1].at:.0f}", verdict, worst.lag.text, its[-1].lag.text]
        )
    table("Health", ["seconds", "verdict", "lag at its worst", "lag at the end"], rows)
