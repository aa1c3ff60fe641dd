"""Each feature through each interface, on 1, 1,000 and 5,000,000 tuples, whole process.

BENCH_CASES is a regular expression that picks cases by name. BENCH_TUPLES sets the large size, and
BENCH_SECONDS how long a case may need for it. A slower case runs what it can in half that time.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.harness import number, table
from benchmarks.sizes.cases import BASELINE, CASES, Case
from benchmarks.sizes.data import Data
from benchmarks.sizes.trial import Seconds, Trial

LARGE = int(os.environ.get("BENCH_TUPLES", 5_000_000))
LIMIT_SECS = float(os.environ.get("BENCH_SECONDS", 30))
_SMALL = 1000
_ROUND_SIZES = [digit * 10**power for power in range(3, 10) for digit in (1, 2, 5)]


class Line(NamedTuple):
    name: str
    size: int
    seconds: list[float]  # for one tuple, the small size and `size`

    @property
    def rate(self) -> float:
        return self.size / self.seconds[-1]


def report(scratch: Path) -> None:
    wanted = re.compile(os.environ.get("BENCH_CASES", ""))
    if not any(wanted.search(it.name) for it in CASES):
        raise RuntimeError(f"BENCH_CASES fits none of: {'; '.join(it.name for it in CASES)}")
    cases = [it for it in CASES if wanted.search(it.name) or it.name == BASELINE]
    data, lines = Data(scratch, max(LARGE, _SMALL)), list[Line]()
    try:
        for start, group in groupby(cases, lambda it: it.server):
            with start(scratch) if start else nullcontext() as server:
                for case in group:
                    lines += _measure(case, data, scratch, *[server] * bool(start))
    finally:  # A case that fails should not take the others' figures with it.
        if lines:
            _print(lines)


def _measure(case: Case, data: Data, scratch: Path, *server: object) -> Iterator[Line]:
    def run(size: int) -> Seconds:
        with TemporaryDirectory(dir=scratch) as folder:
            return case.run(Trial(data, size, Path(folder)), *server)

    if case.server or case.name.endswith("Go") or case.name == BASELINE:
        run(1)  # The first run builds the program, or warms the server.
    runs = {it: run(it) for it in dict.fromkeys([1, _SMALL, min(case.probe, LARGE)])}
    # A small probe pays for warming up, so the run that it allows may show that all fit after all.
    if (size := _largest_in_time(runs)) not in runs:
        runs[size] = run(size)
    if size < LARGE == _largest_in_time(runs):
        size, runs[LARGE] = LARGE, run(LARGE)
    for stage, seconds in runs[size].items():
        name = f"{case.name}: {stage}" if stage else case.name
        print(f"{name}: {size:,} in {number(seconds)} s", file=sys.stderr, flush=True)
        yield Line(name, size, [runs[1][stage], runs[_SMALL][stage], seconds])


def _largest_in_time(runs: dict[int, Seconds]) -> int:
    known = max(runs)
    each = max(seconds - runs[1][stage] for stage, seconds in runs[known].items()) / known
    if each * LARGE <= LIMIT_SECS:
        return LARGE
    return max([known, *(it for it in _ROUND_SIZES if each * it <= LIMIT_SECS / 2)])


def _print(lines: list[Line]) -> None:
    baseline = lines[0].rate
    rows = []
    for it in sorted(lines, key=lambda it: it.rate):
        ratio = f"{number(it.rate / baseline)}×"
        rows.append([it.name, *map(number, it.seconds), f"{it.size:,}", number(it.rate), ratio])
    header = ["", "1, s", f"{_SMALL:,}, s", "large, s", "its size", "tuples/s"]
    table("Each feature at three sizes, worst first", [*header, f"against {BASELINE}"], rows)
