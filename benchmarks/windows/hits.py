"""A web server's log as JSON Lines, and what its totals by page and minute must be."""

import json
import shutil
from collections import Counter
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Topology, Usage, expect, run

LINES, PAGES, LINES_PER_SEC, LATENESS = 2_000_000, 1000, 500, 5
START = 1_700_000_000
FIELDS = ["page", "ts", "size"]
MINUTES = {"by": ["page"], "time": "ts", "size": 60, "lateness": LATENESS}
TOTALS = {"n": "count", "bytes": {"sum": "size"}}


class Hits:
    """Pages are drawn by Zipf's law, and times are up to 3 s out of order.

    One line in ten is an error. If `filtered`, those must not count.
    """

    def __init__(
        self, scratch: Path, lines: int = LINES, files: int = 1, filtered: bool = False
    ) -> None:
        self.scratch, self.lines = scratch, lines
        self.folder, self.output = scratch / f"hits-{lines}-{files}", scratch / "out.jsonl"
        self.folder.mkdir(exist_ok=True)
        rng, weights = np.random.default_rng(1), 1 / np.arange(1, PAGES + 1)
        names = np.array([f"/page/{n}" for n in range(PAGES)], object)
        pages = rng.choice(names, lines, p=weights / weights.sum()).tolist()
        times = (START + np.arange(lines) // LINES_PER_SEC - rng.integers(0, 4, lines)).tolist()
        sizes = rng.integers(100, 50_000, lines).tolist()
        statuses = rng.choice([200, 404, 500], lines, p=[0.9, 0.08, 0.02]).tolist()
        line = '{"page": "%s", "ts": %d, "size": %d, "status": %d, "user": "u%d"}\n'
        for n in range(files):
            rows = zip(*(it[n::files] for it in (pages, times, sizes, statuses, range(lines))))
            with (self.folder / f"{n}.jsonl").open("w") as file:
                file.writelines(map(line.__mod__, rows))
        counted = [status == 200 or not filtered for status in statuses]
        pages, times, sizes = (list(compress(it, counted)) for it in (pages, times, sizes))
        windows = [(page, time - time % 60) for page, time in zip(pages, times)]
        counts, totals = Counter(windows), Counter[tuple[str, int]]()
        for window, size in zip(windows, sizes):
            totals[window] += size
        self.expected = sorted((*window, n, totals[window]) for window, n in counts.items())

    def topology(self, bolt: dict[str, Any], **more: Any) -> Topology:
        read = {"path": str(self.folder / "*.jsonl"), "format": "jsonl"}
        by_page = {"from": "hits", "grouping": "fields", "by": ["page"]}
        write = {"use": "write_file", "with": {"path": str(self.output)}}
        return {
            "state": "state",
            "spouts": {"hits": {"use": "read_file", "with": read, "fields": FIELDS}},
            "bolts": {
                "w": {"inputs": [by_page]} | bolt,
                "out": write | {"inputs": [{"from": "w"}]},
            },
        } | more

    def filtered(self, code: str | list[str], bolt: dict[str, Any]) -> Topology:
        """With a Python filter between the source and `bolt`."""
        topology = self.topology(bolt)
        topology["spouts"]["hits"]["fields"] = [*FIELDS, "status"]
        served = {"python": code, "stateless": True, "fields": FIELDS, "inputs": [{"from": "hits"}]}
        topology["bolts"]["served"] = served
        topology["bolts"]["w"]["inputs"][0]["from"] = "served"
        return topology

    def run(self, topology: Topology, **options: str) -> Usage:
        shutil.rmtree(self.scratch / "state", ignore_errors=True)
        return run(topology, self.scratch, **options)

    def seconds(self, topology: Topology, **options: str) -> float:
        return self.checked(self.run(topology, **options)).seconds

    def checked(self, usage: Usage) -> Usage:
        rows = [(it["page"], it["start"], it["n"], it["bytes"]) for it in self.take_output()]
        expect(sorted(rows), self.expected)
        return usage

    def take_output(self) -> list[dict[str, Any]]:
        rows = list(map(json.loads, self.output.read_bytes().splitlines()))
        self.output.unlink()
        return rows


def window(**options: Any) -> dict[str, Any]:
    return {"use": "window", "with": MINUTES | {"compute": TOTALS} | options}
