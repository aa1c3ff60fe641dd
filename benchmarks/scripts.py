"""read_file, through sed in each mode, to write_file."""

import os
import subprocess
import time
from functools import partial
from pathlib import Path

from benchmarks.harness import compare, expect, run
from benchmarks.wordcount import Workload

SED = ["sed", "s/a/A/"]
LOCKSTEP, PINNED = "one line at a time", "the same on one core"


def report(scratch: Path) -> None:
    source = Workload(scratch, 2_000_000).input.read_text().splitlines(keepends=True)
    contenders = {
        LOCKSTEP: partial(_lockstep, source[:100_000]),
        PINNED: partial(_lockstep_on_one_core, source[:100_000]),
    }
    for mode in ("map", "batch", "filter", "stream", "each"):
        lines = source[: 2000 if mode == "each" else None]
        contenders[mode] = partial(_through, mode, lines, scratch)
    compare("Scripts", contenders, "lines/s", [LOCKSTEP, PINNED])


def _through(mode: str, lines: list[str], scratch: Path) -> float:
    (scratch / "in.txt").write_text("".join(lines))
    script, wanted = SED, [line.replace("a", "A", 1) for line in lines]
    if mode == "filter":
        script, wanted = ["sed", "/^a/d"], [line for line in lines if line[0] != "a"]
    sink = {"use": "write_file", "with": {"path": "out.txt", "format": "text"}}
    topology = {
        "spouts": {"lines": {"use": "read_file", "with": {"path": "in.txt"}}},
        "bolts": {
            "sed": {
                "script": script,
                "mode": mode,
                "fields": ["line"],
                "inputs": [{"from": "lines"}],
            },
            "out": sink | {"inputs": [{"from": "sed"}]},
        },
    }
    seconds = run(topology, scratch).seconds
    expect(sorted((scratch / "out.txt").read_text().splitlines(keepends=True)), sorted(wanted))
    (scratch / "out.txt").unlink()
    return len(lines) / seconds


def _lockstep_on_one_core(lines: list[str]) -> float:
    """Its best case: no process has to wake another core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        return _lockstep(lines)
    finally:
        os.sched_setaffinity(0, cores)


def _lockstep(lines: list[str]) -> float:
    """Write one line and wait for its reply."""
    began = time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(["stdbuf", "-oL", *SED], **pipes) as sed:
        replies = [sed.stdin.write(line) and sed.stdout.readline() for line in lines]
    seconds = time.perf_counter() - began
    expect(replies, [line.replace("a", "A", 1) for line in lines])
    return len(lines) / seconds
