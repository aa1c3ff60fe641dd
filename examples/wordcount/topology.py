"""The same topology as topology.yaml, from Python: python topology.py"""

import sys

from anybolt import LocalCluster, TopologyBuilder

builder = TopologyBuilder("wordcount")
builder.set_spout("sentences", python="sentences.py", fields=["sentence"])
split = builder.set_bolt("split", python="split.py", fields=["word"], stateless=True)
split.shuffle_grouping("sentences")
count = builder.set_bolt("count", python="count.py", fields=["word", "count"], parallelism=2)
count.fields_grouping("split", ["word"])
builder.set_bolt("report", python="report.py").global_grouping("count")
topology = builder.build()

if __name__ == "__main__":
    with LocalCluster() as cluster:
        sys.exit(cluster.submit(topology).wait().status)
