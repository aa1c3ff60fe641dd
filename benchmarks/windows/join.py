"""Orders joined to their payments. One order in ten is never paid."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import base_python, compare, expect, run

ORDERS, ORDERS_PER_SEC, WITHIN = 200_000, 100, 60


def report(scratch: Path) -> None:
    contenders = {"`join`": partial(_rate, scratch, ORDERS, sys.executable)}
    if python := base_python():
        contenders["`join` in BENCH_BASE"] = partial(_rate, scratch, ORDERS, python)
    baselines = list(contenders)[1:]
    contenders["`join`, ten times the input"] = partial(_rate, scratch, 10 * ORDERS, sys.executable)
    compare("Orders and payments", contenders, "tuples/s", baselines)


def _rate(scratch: Path, count: int, python: str) -> float:
    orders = np.arange(count)
    times = 1_700_000_000 + orders // ORDERS_PER_SEC
    paid = orders[orders % 10 != 0]
    paid_at = times[paid] + np.random.default_rng(1).integers(0, WITHIN, len(paid))
    in_order = paid_at.argsort(kind="stable")
    inputs = {"orders": (orders, times), "payments": (paid[in_order], paid_at[in_order])}
    spouts = {}
    for name, (ids, at) in inputs.items():
        rows = zip(ids.tolist(), at.tolist(), (ids % 977).tolist())
        with (scratch / name).open("w") as file:
            file.writelines(map('{"order": "o%d", "time": %d, "sum": %d}\n'.__mod__, rows))
        read = {"use": "read_file", "with": {"path": name, "format": "jsonl"}}
        spouts[name] = read | {"fields": ["order", "time", "sum"]}
    join = {"use": "join", "with": {"by": ["order"], "time": "time", "within": WITHIN}}
    bolts = {"paid": join | {"inputs": [{"from": name} for name in inputs]}}
    for stream in ("default", "unmatched"):
        write = {"use": "write_file", "with": {"path": f"{stream}.jsonl"}}
        bolts[stream] = write | {"inputs": [{"from": "paid", "stream": stream}]}
    shutil.rmtree(scratch / "state", ignore_errors=True)
    usage = run({"state": "state", "spouts": spouts, "bolts": bolts}, scratch, python)
    for stream, ids in {"default": paid, "unmatched": orders[::10]}.items():
        lines = (output := scratch / f"{stream}.jsonl").read_bytes().splitlines()
        expect(sorted(int(json.loads(line)["order"][1:]) for line in lines), ids.tolist())
        output.unlink()
    return (count + len(paid)) / usage.seconds
