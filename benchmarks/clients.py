"""One bolt that passes each tuple on, in every client, dialect and transport."""

from functools import partial
from pathlib import Path

from benchmarks.harness import GO_BOLTS, PARTS, compare
from benchmarks.pipeline import bolt, rate, topology_of

CLIENTS = {
    "Python columns": bolt("Columns"),
    "Python": bolt("Relay"),
    "Node": {"command": ["node", str(PARTS / "relay.js")]},
}


def report(scratch: Path) -> None:
    contenders = {}
    for client, keys in CLIENTS.items():
        for dialect in ("batch",) if client == "Python columns" else ("batch", "json", "msgpack"):
            for transport in ("stdio", "zmq"):
                count = 3_000_000 if dialect == "batch" else 400_000
                topology = topology_of(count, [keys | {"dialect": dialect, "transport": transport}])
                contenders[f"{client}, {dialect}, {transport}"] = partial(rate, topology, scratch)
    for dialect, count in {"batch": 3_000_000, "json": 400_000}.items():
        topology = topology_of(count, [{"go": [str(GO_BOLTS), "relay"], "dialect": dialect}])
        contenders[f"Go, {dialect}, stdio"] = partial(rate, topology, scratch)
    for shape, name in [("text", "one text field"), ("plain", "a number and text")]:
        shell = topology_of(15_000, [{"command": ["bash", str(PARTS / "relay.sh"), shape]}], shape)
        contenders[f"Shell, {name}"] = partial(rate, shell, scratch)
    compare("Clients", contenders, "tuples/s", ["Python, batch, stdio"])
