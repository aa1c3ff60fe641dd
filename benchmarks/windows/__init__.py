"""Windows and joins: beside Pathway and an earlier version, and how soon a result comes."""

from pathlib import Path

from benchmarks.windows import aggregate, join, latency, shapes


def report(scratch: Path) -> None:
    for part in (aggregate, join, latency, shapes):
        part.report(scratch)
