"""From the append of the line that completes a window, until an exact file shows its result."""

import json
import shutil
import time
from pathlib import Path
from typing import Any

from benchmarks.harness import ROUNDS, expect, running, table
from benchmarks.latency import summary
from benchmarks.windows.aggregate import PROGRAMS
from benchmarks.windows.hits import FIELDS, LATENESS, window

COUNT, WARM_UP = 110, 10
_GAP_SECS = 0.1


def report(scratch: Path) -> None:
    own = {"python": [str(PROGRAMS / "minutes.py")], "fields": ["page", "start", "n", "bytes"]}
    cases = {
        "`window`": (window(), 1),
        "`WindowBolt` in Python": (own, 1),
        "`window`, three workers": (window(), 3),
    }
    runs = {name: [_latencies(*it, scratch) for _ in range(ROUNDS)] for name, it in cases.items()}
    rows = [[name, *summary(each)] for name, each in runs.items()]
    table("From a window's last tuple to its result", ["", "median, ms", "p99, ms"], rows)


def _latencies(bolt: dict[str, Any], workers: int, scratch: Path) -> list[float]:
    shutil.rmtree(scratch / "state", ignore_errors=True)
    for name in ("in.jsonl", "out.jsonl"):
        (scratch / name).write_text("")
    followed = {"path": "in.jsonl", "format": "jsonl", "follow": True}
    topology = {
        "state": "state",
        "stateless": True,
        "config": {"topology.workers": workers},
        "spouts": {"hits": {"use": "read_file", "with": followed, "fields": FIELDS}},
        "bolts": {
            "w": bolt | {"inputs": [{"from": "hits"}]},
            "out": {"use": "write_file", "with": {"path": "out.jsonl"}, "inputs": [{"from": "w"}]},
        },
    }
    seconds = []
    with (scratch / "out.jsonl").open("rb") as out, running(topology, scratch) as until:
        for minute in range(COUNT + 1):
            time.sleep(_GAP_SECS)
            began, line = time.monotonic(), b""
            with (scratch / "in.jsonl").open("a") as file:
                print(json.dumps({"page": "/", "ts": 60 * minute + LATENESS, "size": 1}), file=file)
            if minute:
                while not line.endswith(b"\n"):
                    until(out.peek)
                    line += out.readline()
                seconds.append(time.monotonic() - began)
                expect(json.loads(line)["start"], 60 * (minute - 1))
    (scratch / "out.jsonl").unlink()
    return seconds[WARM_UP:]
