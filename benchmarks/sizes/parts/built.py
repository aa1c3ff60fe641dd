"""Runs the topology of a JSON file through `TopologyBuilder` and `LocalCluster`."""

import json
import sys
from pathlib import Path

from anybolt import LocalCluster, TopologyBuilder

if __name__ == "__main__":
    file = Path(sys.argv[1])
    topology = json.loads(file.read_text().replace('"with":', '"options":'))
    spouts, bolts = topology.pop("spouts"), topology.pop("bolts")
    builder = TopologyBuilder(**topology, directory=file.parent)
    for name, keys in spouts.items():
        builder.set_spout(name, **keys)
    for name, keys in bolts.items():
        [source] = keys.pop("inputs")
        bolt = builder.set_bolt(name, **keys)
        if "by" in source:
            bolt.fields_grouping(source["from"], source["by"])
        else:
            bolt.shuffle_grouping(source["from"])
    with LocalCluster() as cluster:
        sys.exit(cluster.submit(builder.build()).wait().status)
