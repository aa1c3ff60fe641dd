"""The reference workload: lines, split, count in two tasks, report. Every tuple is acked."""

import shutil
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import HERE, Topology, Usage, compare, execute, expect, run, take_json
from third_party import bytewax_python

LINES, WORDS_PER_LINE, VOCABULARY = 500_000, 10, 50_000
PROGRAMS = HERE / "reference"
BYTEWAX_SETTINGS = [(10_000, 1), (30_000, 1), (100_000, 1), (500_000, 1), (100_000, 2)]


class Workload:
    """Words drawn by Zipf's law."""

    def __init__(self, scratch: Path, lines: int = LINES) -> None:
        self.scratch, self.lines, self.words = scratch, lines, lines * WORDS_PER_LINE
        self.input, self.output = scratch / f"{lines}.txt", scratch / "totals.json"
        rng = np.random.default_rng(1)
        letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
        names = ["".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(VOCABULARY)]
        vocabulary, weights = np.array(names, object), 1 / np.arange(1, VOCABULARY + 1)
        drawn = rng.choice(VOCABULARY, (lines, WORDS_PER_LINE), p=weights / weights.sum())
        self.expected: Counter[str] = Counter()
        for name, count in zip(names, np.bincount(drawn.ravel()).tolist()):
            if count:
                self.expected[name] += count
        with self.input.open("w") as file:
            for part in np.array_split(drawn, 50):
                file.writelines(" ".join(line) + "\n" for line in vocabulary[part].tolist())

    def topology(self, api: str, count: str = "count", **keys: Any) -> Topology:
        def bolt(name: str, **own: Any) -> dict[str, Any]:
            if api == "node":
                return {"command": ["node", str(PROGRAMS / f"{name}.js")], **own, **keys}
            return {"python": [str(PROGRAMS / f"{api}.py"), name], **own, **keys}

        by_word = {"from": "split", "grouping": "fields", "by": ["word"]}
        return {
            "config": {"bench.output": str(self.output)},
            **({"state": "state"} if count == "state" else {}),
            "spouts": {"lines": {"use": "read_file", "with": {"path": str(self.input)}}},
            "bolts": {
                "split": bolt("split", fields=["word"], inputs=[{"from": "lines"}]),
                "count": bolt(count, fields=["word", "count"], parallelism=2, inputs=[by_word]),
                "report": bolt("report", inputs=[{"from": "count", "grouping": "global"}]),
            },
        }

    def checked(self, usage: Usage) -> Usage:
        expect(take_json(self.output), self.expected)
        return usage

    def run(self, topology: Topology, **env: str) -> Usage:
        shutil.rmtree(self.scratch / "state", ignore_errors=True)
        return self.checked(run(topology, self.scratch, **env))

    def rate(self, topology: Topology, **env: str) -> float:
        return self.words / self.run(topology, **env).seconds

    def rate_of(self, python: object, program: str, *arguments: object) -> float:
        command = [python, PROGRAMS / program, self.input, self.output, *arguments]
        return self.words / self.checked(execute(command, self.scratch)).seconds


def report(scratch: Path) -> None:
    workload = Workload(scratch)
    bytewax = partial(workload.rate_of, bytewax_python(), "on_bytewax.py")
    best = max(BYTEWAX_SETTINGS, key=lambda settings: bytewax(*settings))

    def anybolt(api: str, **keys: Any) -> Callable[[], float]:
        return partial(workload.rate, workload.topology(api, **keys))

    contenders = {
        "a plain loop": partial(workload.rate_of, sys.executable, "plain_loop.py"),
        "Bytewax": partial(bytewax, *best),
        "columns": anybolt("columns"),
        "per tuple": anybolt("tuples"),
        "Node": anybolt("node"),
        "columns over ZeroMQ": anybolt("columns", transport="zmq"),
        "per tuple over ZeroMQ": anybolt("tuples", transport="zmq"),
        "columns, counting in state": anybolt("columns", count="state"),
        "per tuple, counting in state": anybolt("tuples", count="state"),
    }
    title = "The reference workload (Bytewax's best: batch_size {:,}, {} worker)".format(*best)
    compare(title, contenders, "words/s", ["Bytewax", "columns", "per tuple"])
