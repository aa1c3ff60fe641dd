"""The reference workload and three-bolt latency, beside Apache Storm. Needs Java and root."""

import os
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.harness import ROUNDS, compare, expect, number, table
from benchmarks.latency import latencies, summary
from benchmarks.pipeline import bolt
from benchmarks.storm.job import Client, Measured, latency_on_storm, on_anybolt, on_storm
from benchmarks.wordcount import Workload

_CORES = os.cpu_count() or 1
LINES: dict[Client, int] = {"pystorm": 40_000, "storm.py": 10_000}


def report(scratch: Path) -> None:
    for client in LINES:
        throughput(client, scratch)
    three = [bolt("Relay")] * 3
    rounds = [(latency_on_storm(scratch), latencies(three, 1000, scratch)) for _ in range(ROUNDS)]
    rows = [[name, *summary(runs)] for name, runs in zip(["Storm", "anybolt"], zip(*rounds))]
    table("Three bolts at 1,000 tuples/s", ["", "median, ms", "p99, ms"], rows)


def throughput(client: Client, scratch: Path) -> None:
    workload = Workload(scratch, LINES[client])
    measured: dict[str, list[Measured]] = {"Storm": [], "anybolt": []}

    def rate(host: str) -> float:
        run = (on_storm if host == "Storm" else on_anybolt)(client, workload.input, scratch)
        expect(run.counts, workload.expected)
        measured[host].append(run)
        return run.words_per_second

    contenders = {host: partial(rate, host) for host in measured}
    compare(f"Unchanged components on {client}", contenders, "words/s", ["Storm"])
    rows = [
        [
            host,
            number(median(it.host_cpu_seconds / it.component_cpu_seconds for it in runs)),
            number(median(_CORES * workload.words / it.component_cpu_seconds for it in runs)),
        ]
        for host, runs in measured.items()
    ]
    table("CPU time", ["", "host / components", "words/s if the host were free"], rows)
