"""Ten lines from start to exit, beside the checkout that BENCH_BASE names."""

import shutil
import sys
from functools import partial
from pathlib import Path

from benchmarks.functions import word_count
from benchmarks.harness import ANYBOLT, ROUNDS, Topology, base_python, compare, execute, save
from benchmarks.wordcount import Workload

_ROUNDS = max(ROUNDS, 15)


def report(scratch: Path) -> None:
    workload, base = Workload(scratch, 10), base_python()
    for count, how in {"count": "without `state:`", "state": "with `state:`"}.items():
        classes = workload.topology("tuples", count)
        functions = word_count(workload, "python", in_state=count == "state")
        contenders = {
            **({"BENCH_BASE": partial(_seconds, workload, classes, base)} if base else {}),
            "classes": partial(_seconds, workload, classes),
            "functions": partial(_seconds, workload, functions),
        }
        for run_once in contenders.values():  # the first run may have to compile its modules
            run_once()
        title = f"The word count of ten lines, start to exit, {how}"
        compare(title, contenders, "seconds", ["BENCH_BASE"] if base else [], _ROUNDS)
    show_help = {"`anybolt --help`": lambda: execute([*ANYBOLT, "--help"], scratch).seconds}
    compare("Another command, start to exit", show_help, "seconds", rounds=_ROUNDS)


def _seconds(workload: Workload, topology: Topology, python: str = sys.executable) -> float:
    shutil.rmtree(workload.scratch / "state", ignore_errors=True)
    command = [python, "-m", "anybolt", "run", save(topology, workload.scratch)]
    return workload.checked(execute(command, workload.scratch)).seconds
