"""Inputs and topologies unlike the word count, with the per-tuple Python API."""

from functools import partial
from pathlib import Path

from benchmarks.harness import compare
from benchmarks.pipeline import bolt, rate, topology_of

MILLION = 1_000_000
RELAY = bolt("Relay")
BY_KEY = [{"grouping": "fields", "by": ["key"]}]


def report(scratch: Path) -> None:
    spread = RELAY | {"tasks": 32, "parallelism": 4, "inputs": [{"from": "source"} | BY_KEY[0]]}
    topologies = {
        "1 tuple": topology_of(1, [RELAY]),
        "1,000 tuples": topology_of(1000, [RELAY]),
        "5,000,000 tuples": topology_of(5 * MILLION, [RELAY]),
        "20 fields": topology_of(MILLION // 2, [RELAY], "wide"),
        "1 MB values": topology_of(500, [RELAY], "large"),
        "nested maps": topology_of(MILLION // 5, [RELAY], "nested"),
        "non-ASCII text": topology_of(MILLION, [RELAY], "non-ascii"),
        "keys that never repeat": topology_of(2 * MILLION, [RELAY], "unique", BY_KEY, tasks=4),
        "a chain of ten bolts": topology_of(MILLION // 2, [RELAY] * 10),
        "32 tasks into 32 tasks": topology_of(MILLION, [spread], tasks=32, parallelism=4),
        "joins with two anchors": topology_of(MILLION // 2, [bolt("Pairs")]),
        "eight executors of 10 ms": topology_of(4000, [bolt("Slow", parallelism=8)]),
    }
    compare(
        "Shapes", {name: partial(rate, it, scratch) for name, it in topologies.items()}, "tuples/s"
    )
    failing = {
        name: topology_of(2 * MILLION, [bolt("Flaky", config={"bench.fail.every": every})])
        for name, every in {"none failing": 1, "1% failing once": 100}.items()
    }
    contenders = {name: partial(rate, it, scratch) for name, it in failing.items()}
    compare("Failures", contenders, "tuples/s", ["none failing"])
