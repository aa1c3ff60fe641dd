"""The time from a spout's emit to its ack."""

import sys
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from benchmarks.harness import (
    PARTS,
    ROUNDS,
    base_python,
    compare,
    expect,
    number,
    run,
    table,
    take_json,
)
from benchmarks.pipeline import bolt
from benchmarks.rpc import median_call_seconds

COUNT, WARM_UP = 5000, 500
ONE_IN_FLIGHT = 1e9


def latencies(
    bolts: list[dict[str, Any]], rate: float, scratch: Path, python: str = sys.executable
) -> list[float]:
    topology: dict[str, Any] = {
        "config": {"bench.count": COUNT, "bench.rate": rate},
        "spouts": {"b0": {"python": str(PARTS / "timed_source.py"), "fields": ["line"]}},
        "bolts": {
            f"b{at + 1}": keys | {"fields": ["line"], "inputs": [{"from": f"b{at}"}]}
            for at, keys in enumerate(bolts)
        },
    }
    run(topology, scratch, python)
    seconds: list[float] = take_json(scratch / "latencies.json")
    expect(len(seconds), COUNT)
    return seconds[WARM_UP:]


def summary(runs: list[list[float]]) -> list[str]:
    """The medians, over the runs, of the median and the 99th percentile in milliseconds."""
    figures = [(median(each), quantiles(each, n=100)[-1]) for each in runs]
    return [number(1000 * median(column)) for column in zip(*figures)]


def report(scratch: Path) -> None:
    three = [bolt("Relay")] * 3
    cases = {
        "three bolts, one tuple in flight": (three, ONE_IN_FLIGHT),
        "three bolts, 1,000 tuples/s": (three, 1000),
        "a lone line through `map`": ([{"script": "sed s/a/A/", "mode": "map"}], ONE_IN_FLIGHT),
    }
    rows = [
        [name, *summary([latencies(*case, scratch) for _ in range(ROUNDS)])]
        for name, case in cases.items()
    ]
    for name, pause in {"one after another": 0, "10 ms apart": 0.01}.items():
        seconds = median(median_call_seconds(scratch, pause) for _ in range(ROUNDS))
        rows.append([f"calls to the reach example, {name}", number(1000 * seconds), ""])
    table("Latency", ["", "median, ms", "p99, ms"], rows)
    if base := base_python():

        def one_in_flight(python: str) -> float:
            return 1000 * median(latencies(three, ONE_IN_FLIGHT, scratch, python))

        pythons = {"this version": sys.executable, "BENCH_BASE": base}
        contenders = {name: partial(one_in_flight, it) for name, it in pythons.items()}
        compare("Three bolts, one tuple in flight", contenders, "median, ms", ["BENCH_BASE"])
