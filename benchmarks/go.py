"""The reference workload with its bolts as Go functions."""

import shutil
from functools import partial
from pathlib import Path

from benchmarks.functions import word_count
from benchmarks.harness import GO_BOLTS, Topology, compare
from benchmarks.wordcount import BYTEWAX_SETTINGS, Workload
from third_party import bytewax_python


def report(scratch: Path) -> None:
    workload = Workload(scratch)
    bytewax = partial(workload.rate_of, bytewax_python(), "on_bytewax.py")
    best = max(BYTEWAX_SETTINGS, key=lambda settings: bytewax(*settings))

    def recovering() -> float:
        shutil.rmtree(folder := scratch / "recovery", ignore_errors=True)
        return bytewax(*best, folder)

    workload.run(_topology(workload, "count"))  # fills Go's cache, as any earlier run would
    contenders = {
        "Bytewax": partial(bytewax, *best),
        "Bytewax with recovery": recovering,
        "Python functions": partial(workload.rate, word_count(workload, "python")),
        "Go": partial(workload.rate, _topology(workload, "count")),
        "Go, counting in state": partial(workload.rate, _topology(workload, "state")),
    }
    title = "The reference workload in Go (Bytewax's best: batch_size {:,}, {} worker)"
    compare(title.format(*best), contenders, "words/s", list(contenders)[:3])


def _topology(workload: Workload, count: str) -> Topology:
    topology = workload.topology("columns", count)
    for keys in topology["bolts"].values():
        _, name = keys.pop("python")
        keys["go"] = [str(GO_BOLTS), name]
    return topology
