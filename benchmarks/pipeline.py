"""Numbers from a spout, through some bolts, to one that adds them up."""

from pathlib import Path
from typing import Any

from benchmarks.harness import PARTS, Topology, Usage, expect, run, take_json
from benchmarks.parts.source import SHAPES


def bolt(name: str, **keys: Any) -> dict[str, Any]:
    return {"python": [str(PARTS / "bolts.py"), name], **keys}


def topology_of(
    count: int,
    bolts: list[dict[str, Any]],
    shape: str = "plain",
    into_sum: list[dict[str, Any]] | None = None,
    adder: str = "Sum",
    **sum_keys: Any,
) -> Topology:
    fields = ["n", "key", *(f"extra{at}" for at in range(len(SHAPES.get(shape, []))))]
    fields = ["n"] if shape == "text" else fields
    config = {"bench.count": count, "bench.shape": shape, "topology.max.retries": 3}
    topology: Topology = {
        "config": config,
        "spouts": {"source": {"python": str(PARTS / "source.py"), "fields": fields}},
        "bolts": {},
    }
    last = "source"
    for index, keys in enumerate(bolts):
        topology["bolts"][f"b{index}"] = {"fields": fields, "inputs": [{"from": last}]} | keys
        last = f"b{index}"
    inputs = [{"from": last} | more for more in into_sum or [{}]]
    topology["bolts"]["sum"] = bolt(adder, inputs=inputs, **sum_keys)
    return topology


def checked_run(topology: Topology, scratch: Path, copies: int = 1) -> Usage:
    count = topology["config"]["bench.count"]
    usage = run(topology, scratch)
    expect(sum(map(take_json, list(scratch.glob("sum-*.json")))), copies * count * (count - 1) // 2)
    return usage


def rate(topology: Topology, scratch: Path, copies: int = 1) -> float:
    """Tuples a second, whole process."""
    return (
        copies * topology["config"]["bench.count"] / checked_run(topology, scratch, copies).seconds
    )
