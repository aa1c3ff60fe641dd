"""Each grouping, from a column bolt into four tasks in two processes."""

from functools import partial
from pathlib import Path

from benchmarks.harness import PARTS, compare
from benchmarks.pipeline import bolt, rate, topology_of

TASKS = 4
GROUPINGS = {
    "fields": {"by": ["key"]},
    "partial_key": {"by": ["key"]},
    "shuffle": {},
    "local_or_shuffle": {},
    "none": {},
    "global": {},
    "all": {},
    "direct": {},
    "custom": {"class": f"{PARTS / 'bolts.py'}:ByNumber"},
}


def report(scratch: Path) -> None:
    contenders = {}
    for name, keys in GROUPINGS.items():
        sender = bolt("Direct" if name == "direct" else "Columns")
        inputs = [{"grouping": name} | keys]
        topology = topology_of(3_000_000, [sender], into_sum=inputs, tasks=TASKS, parallelism=2)
        contenders[name] = partial(rate, topology, scratch, TASKS if name == "all" else 1)
    compare("Groupings", contenders, "copies/s", ["fields"])
