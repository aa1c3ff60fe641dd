"""The reference workload beside another checkout, and with calls that fail."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.harness import HERE, ROUNDS, base_python, expect, number, table, take_json
from benchmarks.wordcount import Workload

_ONE_IN = 100
Pair = tuple[Callable[[], float], Callable[[], float]]


def report(scratch: Path) -> None:
    workload = Workload(scratch)
    if python := base_python():
        _beside(python, workload)
    pairs = {
        f"in `{bolt}`, {'with' if stored else 'without'} `state:`": (
            partial(_failing_rate, workload, bolt, stored, True),
            partial(_failing_rate, workload, bolt, stored, False),
        )
        for bolt in ("split", "count")
        for stored in (False, True)
    }
    _compare_pairs("Calls that fail once", pairs, "1% failing", "none failing")


def _beside(python: str, workload: Workload) -> None:
    pairs = {}
    for name, api in {"columns": "columns", "per tuple": "tuples"}.items():
        for how, count in {"without": "count", "with": "state"}.items():
            rate = partial(workload.rate, workload.topology(api, count))
            pairs[f"{name}, {how} `state:`"] = rate, partial(rate, python=python)
    _compare_pairs("The reference workload beside BENCH_BASE", pairs, "here", "there")


def _failing_rate(workload: Workload, bolt: str, stored: bool, failing: bool) -> float:
    topology = workload.topology("tuples", "state" if stored else "count")
    program, bolts = str(HERE / "reference/failing.py"), topology["bolts"]
    topology["config"] |= {"bench.one.in": _ONE_IN, "bench.failing": bolt if failing else None}
    topology["config"]["bench.stored"] = stored
    bolts["split"] |= {"python": [program, "split"], "fields": ["word", "mark"]}
    bolts["count"]["python"] = [program, "count"]
    rate = workload.rate(topology)
    failed = sum(map(take_json, list(workload.scratch.glob("failed-*.json"))))
    calls = workload.lines if bolt == "split" else workload.words
    expect(round(_ONE_IN * failed / calls, 1), float(failing))
    return rate


def _compare_pairs(title: str, pairs: Mapping[str, Pair], first: str, second: str) -> None:
    """The two of a pair run back to back, and take turns at going first."""
    rows = []
    for name, pair in pairs.items():
        rounds = []
        for turn in range(ROUNDS):
            order = -1 if turn % 2 else 1
            rounds.append([measure() for measure in pair[::order]][::order])
        ratios = sorted(own / other for own, other in rounds)
        rates = [number(median(column)) for column in zip(*rounds)]
        rows.append(
            [name, *rates, f"{median(ratios):.2f}×", f"{ratios[0]:.2f} to {ratios[-1]:.2f}"]
        )
    table(title, ["", f"{first}, words/s", f"{second}, words/s", "ratio", "its range"], rows)
