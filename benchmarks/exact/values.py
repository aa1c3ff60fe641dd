"""One keyed job, with an integer and with a small dict as each key's state."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from anybolt.state.store import opened
from benchmarks.exact.programs.totals import STRIDE
from benchmarks.harness import HERE, Topology, compare, expect, run, take_json

COUNT, FEW_KEYS, MANY_KEYS = 2_000_000, 1_000, 200_000
_PYTHON, _NODE = (str(HERE / f"exact/programs/totals.{suffix}") for suffix in ("py", "js"))
_WAYS = ("an integer", "a dict, changed in place", "a dict, set anew")
_CLASSES = ("Integer", "InPlace", "Anew")
# A bolt for each of the ways.
INTERFACES: dict[str, list[dict[str, Any]]] = {
    "Python, per tuple": [{"python": [_PYTHON, name]} for name in _CLASSES],
    "Python, columns": [{"python": [_PYTHON, f"{name}Columns"]} for name in _CLASSES],
    "a Python function": [{"python": f"{_PYTHON}:{it}"} for it in ("integer", "in_place", "anew")],
    "a Node class": [{"node": [_NODE, name]} for name in _CLASSES],
    "a Node function": [{"node": f"{_NODE}:{it}"} for it in ("integer", "inPlace", "anew")],
}


class Job:
    def __init__(self, scratch: Path, count: int, keys: int) -> None:
        self._scratch, self._count, self._keys = scratch, count, keys
        self._dicts, self._checksum = {}, 0
        for first in range(keys):
            amounts, total = range(first, count, keys), 0
            for amount in amounts:
                total += amount
                self._checksum += total
            key = f"key{first * STRIDE % keys}"
            self._dicts[key] = {"n": len(amounts), "sum": total, "last": amounts[-1]}
        self._integers = {key: it["sum"] for key, it in self._dicts.items()}

    def topology(self, bolt: dict[str, Any]) -> Topology:
        keyed = {"from": "amounts", "grouping": "fields", "by": ["key"]}
        return {
            "state": "state",
            "config": {"bench.count": self._count, "bench.keys": self._keys},
            "spouts": {"amounts": {"python": [_PYTHON, "Amounts"], "fields": ["key", "amount"]}},
            "bolts": {
                "totals": bolt | {"fields": ["key", "sum"], "inputs": [keyed]},
                "check": {"python": [_PYTHON, "Check"], "inputs": [{"from": "totals"}]},
            },
        }

    def rate(self, bolt: dict[str, Any], way: str) -> float:
        shutil.rmtree(self._scratch / "state", ignore_errors=True)
        usage = run(self.topology(bolt), self._scratch)
        expect(take_json(self._scratch / "check.json"), self._checksum)
        expect(self._stored(), self._integers if way == _WAYS[0] else self._dicts)
        return self._count / usage.seconds

    def _stored(self) -> dict[str, Any]:
        stored: dict[str, Any] = {}
        with opened(self._scratch / "state", read_only=True) as store:
            for change in store.load_counted(("totals", 0)):
                stored.update(zip(*map(msgspec.msgpack.decode, (change.keys, change.values))))
        return stored


def report(scratch: Path, count: int = COUNT) -> None:
    for keys in (FEW_KEYS, MANY_KEYS * count // COUNT):
        job = Job(scratch, count, keys)
        for name, bolts in INTERFACES.items():
            ways = {way: partial(job.rate, bolt, way) for way, bolt in zip(_WAYS, bolts)}
            compare(f"Values in state: {name}, {keys:,} keys", ways, "tuples/s", _WAYS[:1])
