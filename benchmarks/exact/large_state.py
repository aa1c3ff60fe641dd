"""The time from a burst of changes to its checkpoint, with few keys stored and with many."""

import shutil
from pathlib import Path
from statistics import fmean, median, quantiles

import msgspec
import numpy as np

from anybolt.state.store import opened
from benchmarks.exact.programs.bursts import BURST, STRIDE
from benchmarks.harness import HERE, expect, number, run, table, take_json

FEW_KEYS, MANY_KEYS = 100_000, 10_000_000
_PROGRAMS = HERE / "exact/programs"
_FEWEST_BURSTS = 400


def report(scratch: Path, many_keys: int = MANY_KEYS, bolt: str = "IntegerColumns") -> None:
    rows, figures = [], []
    for keys in (FEW_KEYS, many_keys):
        seconds = _bursts(scratch, keys, bolt)
        p99 = quantiles(seconds, n=100, method="inclusive")[-1]
        figures.append([median(seconds), fmean(seconds), p99, max(seconds)])
        times = [number(1000 * it) for it in figures[-1]]
        rows.append([f"{keys:,} keys stored", f"{len(seconds):,}", *times])
    rows.append(["ratio", "", *(f"{many / few:.2f}×" for few, many in zip(*figures))])
    header = ["", "bursts", "median, ms", "mean, ms", "p99, ms", "worst, ms"]
    table(f"From a burst of {BURST:,} changed keys to its checkpoint", header, rows)


def _bursts(scratch: Path, keys: int, bolt: str) -> list[float]:
    shutil.rmtree(scratch / "state", ignore_errors=True)
    source = {"python": str(_PROGRAMS / "bursts.py"), "fields": ["key", "amount"]}
    totals = {"python": [str(_PROGRAMS / "totals.py"), bolt], "fields": ["key", "sum"]}
    topology = {
        "state": "state",
        # A log is merged when it has tripled, so these bursts bear the whole cost of a merge.
        "config": {"bench.keys": keys, "bench.bursts": max(2 * keys // BURST, _FEWEST_BURSTS)},
        "spouts": {"bursts": source},
        "bolts": {"totals": totals | {"inputs": [{"from": "bursts"}]}},
    }
    run(topology, scratch)
    seconds: list[float] = take_json(scratch / "bursts.json")
    changed = np.arange(keys, keys + BURST * len(seconds)) * STRIDE % keys
    wrong = _stored(scratch, keys) != 1 + np.bincount(changed, minlength=keys)
    expect(np.flatnonzero(wrong).tolist(), [])
    return seconds


def _stored(scratch: Path, keys: int) -> np.ndarray:
    totals = np.zeros(keys, int)
    with opened(scratch / "state", read_only=True) as store:
        for change in store.load_counted(("totals", 0)):
            names, values = map(msgspec.msgpack.decode, (change.keys, change.values))
            places = [int(name.removeprefix("key")) for name in names]
            totals[places] = [it["sum"] if type(it) is dict else it for it in values]
    return totals
