"""From `kill -9` of a bolt to its next ack, and what another bolt notices of it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness import PARTS, ROUNDS, Topology, expect, number, running, table, take_json

KILLS = 5 * ROUNDS
_RATE = 1000
_CALM_SECS = 1.0  # before each kill
_PROGRAM = str(PARTS / "paced.py")


def report(scratch: Path) -> None:
    killed_at = _kill_repeatedly(scratch)
    below, beside = take_json(scratch / "below.json"), take_json(scratch / "beside.json")
    for arrivals in (below, beside):
        expect([n for _, n, _ in arrivals], list(range(1, len(beside) + 1)))
    # An emit is held back until its input is acked, so its arrival below shows the ack.
    back_at = [now[0] for then, now in pairwise(below) if now[2] != then[2]]
    spans = list(zip(killed_at, back_at, strict=True))
    times = [it[0] for it in beside]
    figures = {
        "from the kill to its next ack": [back - killed for killed, back in spans],
        "its own start-up, with no worker": [_start_up(scratch) for _ in spans],
        "another bolt's longest pause meanwhile": [_longest_gap(times, *span) for span in spans],
        "the same, for as long before the kill": [
            _longest_gap(times, 2 * killed - back, killed) for killed, back in spans
        ],
    }
    table(
        f"{KILLS} kills of a bolt with state, at {_RATE:,} tuples/s",
        ["", "median, ms", "longest, ms"],
        [[name, number(1000 * median(it)), number(1000 * max(it))] for name, it in figures.items()],
    )


def _kill_repeatedly(scratch: Path) -> list[float]:
    """Return the times of the kills."""
    shutil.rmtree(scratch / "state", ignore_errors=True)
    killed_at: list[float] = []
    with running(_topology(), scratch) as until:
        while True:
            time.sleep(_CALM_SECS)  # not to take a core from the process that is starting
            until(lambda: any(scratch.glob("victim-*.pid")))
            (file,) = scratch.glob("victim-*.pid")
            file.unlink()
            if len(killed_at) == KILLS:
                return killed_at
            time.sleep(_CALM_SECS)
            killed_at.append(time.monotonic())
            os.kill(int(file.stem.removeprefix("victim-")), signal.SIGKILL)


def _topology() -> Topology:
    def bolt(name: str, source: str, **keys: Any) -> dict[str, Any]:
        return {"python": [_PROGRAM, name], "inputs": [{"from": source}], **keys}

    return {
        "state": "state",
        "config": {"bench.rate": _RATE},
        "spouts": {"paced": {"python": [_PROGRAM, "Paced"], "fields": ["n", "sent"]}},
        "bolts": {
            "victim": bolt("Victim", "paced", fields=["count", "pid"], stateless=True),
            "below": bolt("Witness", "victim"),
            "beside": bolt("Witness", "paced"),
        },
    }


def _longest_gap(times: list[float], begin: float, end: float) -> float:
    return max(
        (now - then for then, now in pairwise(times) if begin < now and then < end), default=0
    )


def _start_up(scratch: Path) -> float:
    """From starting the program to its answer to Storm's handshake."""
    context = {"taskid": 1, "task->component": {"1": "victim"}}
    handshake = json.dumps({"conf": {}, "context": context, "pidDir": str(scratch)}) + "\nend\n"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, _PROGRAM, "Victim"], **pipes) as process:
        print(handshake, end="", file=process.stdin, flush=True)
        answer, seconds = process.stdout.readline(), time.perf_counter() - began
        process.kill()
    expect(json.loads(answer)["pid"], process.pid)
    return seconds
