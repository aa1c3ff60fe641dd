"""What more workers cost, and what scheduling and restoring cost at scale."""

import time
from functools import partial
from pathlib import Path

from anybolt.placement.scheduler import schedule
from anybolt.topology.model import Component, Input, Topology
from benchmarks.harness import compare, expect, run, take_json
from benchmarks.pipeline import bolt, checked_run, topology_of
from benchmarks.wordcount import LINES, Workload

_KEYS = 1_000_000


def report(scratch: Path) -> None:
    workload = Workload(scratch, 2 * LINES)

    def cpu_for_a_word(workers: int) -> float:
        topology = workload.topology("columns")
        topology["config"]["topology.workers"] = workers
        for name in ("split", "count"):  # the same eight executors, wherever they run
            topology["bolts"][name]["parallelism"] = 3
        return 1e9 * workload.run(topology).cpu_seconds / workload.words

    contenders = {f"{count} worker(s)": partial(cpu_for_a_word, count) for count in (1, 2, 4, 8)}
    compare("Workers", contenders, "CPU ns for a word, all processes", ["1 worker(s)"])
    remembering = topology_of(_KEYS, [bolt("Remember")], "unique") | {"state": "keys"}
    checked_run(remembering, scratch)
    expect(take_json(scratch / "keys.json"), _KEYS)
    remembering["config"]["bench.count"] = 0

    def restart() -> float:
        seconds = run(remembering, scratch).seconds
        expect(take_json(scratch / "keys.json"), _KEYS)
        return seconds

    contenders = {
        "place 10,000 tasks on 500 workers": _schedule,
        "start, restore 1,000,000 keys into a task, and end": restart,
    }
    compare("At scale", contenders, "seconds")


def _schedule() -> float:
    components = {"c0": Component(name="c0", role="spout", parallelism=500, tasks=500)}
    for number in range(1, 20):
        name, inputs = f"c{number}", (Input(source=f"c{number - 1}"),)
        components[name] = Component(
            name=name, role="bolt", inputs=inputs, parallelism=500, tasks=500
        )
    began = time.perf_counter()
    assignment = schedule(Topology(name="large", directory=".", components=components), 500)
    seconds = time.perf_counter() - began
    expect(len(assignment.executors), 10_000)
    return seconds
