"""A lone tuple's time from its source, over three bolts, until an exact file shows it."""

import json
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness import PARTS, ROUNDS, Topology, expect, number, running, table
from benchmarks.latency import summary
from benchmarks.pipeline import bolt

COUNT, WARM_UP = 220, 20
_GAP_SECS = 0.05  # far longer than a tuple's way, so that each is alone
_FIELDS = ["n", "sent"]


def report(scratch: Path) -> None:
    def append(n: int) -> None:
        time.sleep(_GAP_SECS)
        with (scratch / "in.jsonl").open("a") as file:
            file.write(json.dumps({"n": n, "sent": time.monotonic()}) + "\n")

    spout = {"python": [str(PARTS / "paced.py"), "Paced"]}
    followed = {"use": "read_file", "with": {"path": "in.jsonl", "format": "jsonl", "follow": True}}
    cases = {
        "from a spout's emit": lambda: _latencies(spout, lambda _: None, scratch),
        "from an append to a followed file": lambda: _latencies(followed, append, scratch),
        "one append and sync on this disk": lambda: _syncs(scratch),
    }
    runs: dict[str, list[list[float]]] = {name: [] for name in cases}
    for _ in range(ROUNDS):
        for name, measure in cases.items():
            runs[name].append(measure())
    rows = [[name, *summary(each)] for name, each in runs.items()]
    sync = median(map(median, runs["one append and sync on this disk"]))
    rows.append(["10 ms and three syncs", number(10 + 3000 * sync), ""])
    table("A lone tuple into an exact file", ["", "median, ms", "p99, ms"], rows)


def _latencies(source: dict[str, Any], feed: Callable[[int], None], scratch: Path) -> list[float]:
    shutil.rmtree(scratch / "state", ignore_errors=True)
    for name in ("in.jsonl", "out.jsonl"):
        (scratch / name).write_text("")
    seconds, numbers = [], []
    with (scratch / "out.jsonl").open("rb") as out, running(_topology(source), scratch) as until:
        for n in range(1, COUNT + 1):
            feed(n)
            line = b""
            while not line.endswith(b"\n"):  # a line that spans two pages can show in two parts
                until(out.peek)
                line += out.readline()
            now, row = time.monotonic(), json.loads(line)
            seconds.append(now - row["sent"])
            numbers.append(row["n"])
    expect(numbers, list(range(1, COUNT + 1)))
    return seconds[WARM_UP:]


def _topology(source: dict[str, Any]) -> Topology:
    bolts = {
        f"b{n}": bolt("Relay", fields=_FIELDS, inputs=[{"from": f"b{n - 1}"}]) for n in (1, 2, 3)
    }
    bolts["out"] = {"use": "write_file", "with": {"path": "out.jsonl"}, "inputs": [{"from": "b3"}]}
    return {
        "state": "state",
        "config": {"bench.rate": 1 / _GAP_SECS},
        "spouts": {"b0": source | {"fields": _FIELDS}},
        "bolts": bolts,
    }


def _syncs(scratch: Path) -> list[float]:
    """As far apart as the tuples, since a disk that has rested may be slower."""
    seconds = []
    with (scratch / "synced").open("wb", buffering=0) as file:
        for _ in range(COUNT - WARM_UP):
            time.sleep(_GAP_SECS)
            began = time.perf_counter()
            file.write(b"a line of text\n")
            os.fsync(file.fileno())
            seconds.append(time.perf_counter() - began)
    return seconds
