"""The reference workload and three-bolt latency, beside Apache Storm. Needs Java and root."""

import os
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.harness import ROUNDS, compare, expect, number, table
from benchmarks.latency import latencies, summary
from benchmarks.pipeline import bolt
from benchmarks.storm.job import Measured, latency_on_storm, pystorm_on_anybolt, pystorm_on_storm
from benchmarks.wordcount import Workload

_CORES = os.cpu_count() or 1
STORM, ANYBOLT = "pystorm on Storm", "pystorm on anybolt"


def report(scratch: Path) -> None:
    short, full = Workload(scratch, 40_000), Workload(scratch)
    measured: dict[str, list[Measured]] = {STORM: [], ANYBOLT: []}

    def pystorm(name: str) -> float:
        run = (pystorm_on_storm if name == STORM else pystorm_on_anybolt)(short.input, scratch)
        expect(run.counts, short.expected)
        measured[name].append(run)
        return run.words_per_second

    contenders = {
        STORM: partial(pystorm, STORM),
        ANYBOLT: partial(pystorm, ANYBOLT),
        "ported to anybolt's client": partial(full.rate, full.topology("tuples")),
    }
    compare("Beside Storm", contenders, "words/s", [STORM])
    rows = [
        [
            name,
            number(median(it.host_cpu_seconds / it.component_cpu_seconds for it in runs)),
            number(median(_CORES * short.words / it.component_cpu_seconds for it in runs)),
        ]
        for name, runs in measured.items()
    ]
    table("CPU time", ["", "host / components", "words/s if the host were free"], rows)
    three = [bolt("Relay")] * 3
    rounds = [(latency_on_storm(scratch), latencies(three, 1000, scratch)) for _ in range(ROUNDS)]
    rows = [[name, *summary(runs)] for name, runs in zip([STORM, "anybolt"], zip(*rounds))]
    table("Three bolts at 1,000 tuples/s", ["", "median, ms", "p99, ms"], rows)
