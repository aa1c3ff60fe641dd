"""The worker's memory while a count in state writes every running total to an exact file."""

import shutil
from collections import Counter
from pathlib import Path

import msgspec

from benchmarks.harness import expect, number, run, table
from benchmarks.wordcount import LINES, Workload


class _Row(msgspec.Struct):
    word: str
    count: int


def report(scratch: Path) -> None:
    rows = []
    for lines in (LINES, 10 * LINES):
        workload, out = Workload(scratch, lines), scratch / f"{lines}.jsonl"
        topology = workload.topology("columns", "state")
        sink = {"use": "write_file", "with": {"path": str(out)}, "inputs": [{"from": "count"}]}
        topology["bolts"]["report"] = sink
        shutil.rmtree(scratch / "state", ignore_errors=True)
        usage = run(topology, scratch)
        expect(_totals(out), workload.expected)
        out.unlink()
        figures = usage.worker["peak_mb"], workload.words / usage.seconds
        rows.append([f"{workload.words:,} words", *map(number, figures)])
    table("With state and an exact file", ["", "the worker's peak, MB", "words/s"], rows)


def _totals(path: Path) -> Counter[str]:
    """Each word's totals must go up by one, with none missing or repeated."""
    totals: Counter[str] = Counter()
    with path.open("rb") as file:
        for row in map(msgspec.json.Decoder(_Row).decode, file):
            totals[row.word] += 1
            expect(row.count, totals[row.word])
    return totals
