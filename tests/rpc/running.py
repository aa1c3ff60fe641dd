"""Topologies that take calls."""

import os
import re
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from anybolt import LocalCluster, TopologyBuilder
from support import REPO, wait_until

PROGRAMS = Path(__file__).with_name("programs")
ORACLE = ["echo", "silent", "twice", "unanchored", "regret", "hold", "release"]
COUNTERS = {
    "python": {"python": PROGRAMS / "count.py"},
    "node": {"command": ["node", PROGRAMS / "count.js"]},
    "shell": {"command": ["bash", PROGRAMS / "count.sh"]},
    "classic": {
        "python": PROGRAMS / "count_classic.py",
        "env": {"PYTHONPATH": REPO / "tests/runtime"},
    },
}


@contextmanager
def running(topology, home=None):
    """With a `home`, for a fixture that outlives one test."""
    with (
        patch.dict(os.environ, {"ANYBOLT_HOME": str(home)} if home else {}),
        LocalCluster() as cluster,
    ):
        run = cluster.submit(topology)
        try:
            yield run
        finally:
            run.kill(0)


def oracle(folder, config=None, **options):
    builder = TopologyBuilder("oracle", config=config, directory=folder)
    builder.set_spout("calls", use="rpc_calls", options={"functions": ORACLE, **options})
    bolt = builder.set_bolt("oracle", python=PROGRAMS / "oracle.py", fields=["request", "answer"])
    for function in ORACLE:
        bolt.shuffle_grouping("calls", function)
    builder.set_bolt("results", use="rpc_results").shuffle_grouping("oracle")
    return builder.build()


def counters(folder, config):
    """A function for each client, whose arguments are orders for its coordinated counter."""
    builder = TopologyBuilder("counters", config=config, directory=folder)
    builder.set_spout("calls", use="rpc_calls", options={"functions": list(COUNTERS)})
    results = builder.set_bolt("results", use="rpc_results")
    for client, keys in COUNTERS.items():
        fan = builder.set_bolt(
            f"fan {client}", python=PROGRAMS / "fan.py", streams={client: ["request", "order"]}
        )
        fan.shuffle_grouping("calls", client)
        counter = builder.set_bolt(client, coordinated=True, fields=["request", "count"], **keys)
        counter.shuffle_grouping(f"fan {client}", client)
        results.shuffle_grouping(client)
    return builder.build()


def url_of(run):
    def logged():
        return re.search(r"http://[^/]+", "\n".join(line.text for line in run.logs()))

    return wait_until(logged)[0]
