"""Components that do not make batches of their own accord."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import PARTS, Topology, compare
from benchmarks.pipeline import bolt, rate, topology_of

MILLION = 1_000_000
STREAMS = {"streams": {"odd": ["n", "key"], "even": ["n", "key"]}}
BOTH = [{"stream": "odd"}, {"stream": "even"}]


def report(scratch: Path) -> None:
    def beside_first(title: str, topologies: Mapping[str, Topology]) -> None:
        contenders = {name: partial(rate, it, scratch) for name, it in topologies.items()}
        compare(title, contenders, "tuples/s", [next(iter(topologies))])

    def alternating(relay: dict[str, Any], streams: dict[str, Any], count: int, adder: str) -> Any:
        return {
            "one stream": topology_of(count, [relay], adder=adder),
            "alternating": topology_of(count, [streams | STREAMS], into_sum=BOTH, adder=adder),
        }

    def node(name: str) -> dict[str, Any]:
        return {"command": ["node", str(PARTS / name)]}

    bare = {it: {"python": [str(PARTS / "bare_relay.py"), it]} for it in ("json", "batch")}
    beside_first(
        "A bare client, with a message for each emit and each ack",
        {dialect: topology_of(MILLION // 2, [keys]) for dialect, keys in bare.items()},
    )
    python, json = (bolt("Relay"), bolt("Streams")), {"dialect": "json"}
    each = alternating(*python, 3 * MILLION, "SumEach")
    apart = topology_of(3 * MILLION, [python[1] | STREAMS], into_sum=BOTH[:1], adder="SumEach")
    apart["bolts"]["other"] = bolt("SumEach", inputs=[{"from": "b0"} | BOTH[1]])
    beside_first("Streams, from Python", each | {"alternating, into two bolts": apart})
    beside_first("The same into a column bolt", alternating(*python, MILLION, "Sum"))
    in_json = alternating(python[0] | json, python[1] | json, MILLION // 4, "SumEach")
    beside_first("Streams, from Python in json", in_json)
    in_node = alternating(node("relay.js"), node("streams.js"), MILLION // 2, "SumEach")
    beside_first("Streams, from Node", in_node)
