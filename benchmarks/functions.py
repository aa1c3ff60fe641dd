"""Bolts that are functions: the reference workload, calls to a slow service, and a filter."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import PARTS, Topology, compare, expect, run, take_json
from benchmarks.pipeline import bolt, rate, topology_of
from benchmarks.wordcount import BYTEWAX_SETTINGS, PROGRAMS, Workload
from third_party import bytewax_python

CALLS, CALL_SECS, CONCURRENCY = 20_000, 0.05, 200
FILTERED = 5_000_000
_SUFFIXES = {"python": "py", "node": "js"}


def report(scratch: Path) -> None:
    _word_count(Workload(scratch))
    _calls(scratch)
    _filter(scratch)
    _shapes(scratch)


def _function(language: str, name: str, folder: Path = PARTS, **keys: Any) -> dict[str, Any]:
    if language == "node":
        first, *rest = name.split("_")
        name = first + "".join(map(str.title, rest))
    return {language: f"{folder}/functions.{_SUFFIXES[language]}:{name}", **keys}


def word_count(workload: Workload, language: str, in_state: bool = False) -> Topology:
    topology = workload.topology("columns", "state" if in_state else "count")
    for name, keys in topology["bolts"].items():
        del keys["python"]
        function = "count_in_state" if in_state and name == "count" else name
        keys |= _function(language, function, PROGRAMS)
    topology["bolts"]["report"] |= {"setup": "totals", "with": {"output": str(workload.output)}}
    return topology


def _word_count(workload: Workload) -> None:
    bytewax = partial(workload.rate_of, bytewax_python(), "on_bytewax.py")

    def recovering(*settings: int) -> float:
        shutil.rmtree(folder := workload.scratch / "recovery", ignore_errors=True)
        return bytewax(*settings, folder)

    for in_state, peer in {False: bytewax, True: recovering}.items():
        best = max(BYTEWAX_SETTINGS, key=lambda settings: peer(*settings))
        count = "state" if in_state else "count"
        contenders = {
            "Bytewax": partial(peer, *best),
            "Python functions": partial(workload.rate, word_count(workload, "python", in_state)),
            "Node functions": partial(workload.rate, word_count(workload, "node", in_state)),
            "Python, columns": partial(workload.rate, workload.topology("columns", count)),
            "Python, per tuple": partial(workload.rate, workload.topology("tuples", count)),
        }
        how = "with checkpoints" if in_state else "in memory"
        title = "The reference workload, {} (Bytewax's best: batch_size {:,}, {} worker)"
        compare(title.format(how, *best), contenders, "words/s", ["Bytewax", "Python functions"])


def _calls(scratch: Path) -> None:
    def calls(language: str, name: str, **keys: Any) -> float:
        keys |= {"concurrency": CONCURRENCY, "with": {"secs": CALL_SECS}}
        topology = topology_of(CALLS, [_function(language, name, **keys)])
        shutil.rmtree(scratch / "state", ignore_errors=True)
        return rate(topology | ({"state": "state"} if "inputs" in keys else {}), scratch)

    by_key = [{"from": "source", "grouping": "fields", "by": ["key"]}]
    contenders = {
        "the ideal": lambda: CONCURRENCY / CALL_SECS,
        "Python": partial(calls, "python", "call"),
        "Node": partial(calls, "node", "call"),
        "Python, with state": partial(calls, "python", "call_with_state", inputs=by_key),
        "Node, with state": partial(calls, "node", "call_with_state", inputs=by_key),
        "Python, on threads": partial(calls, "python", "call_blocking"),
    }
    title = f"{CALLS:,} calls of {CALL_SECS * 1000:g} ms, {CONCURRENCY} at once"
    compare(title, contenders, "calls/s", ["the ideal"])


def _shapes(scratch: Path) -> None:
    """Through one bolt that passes on a number and a short text, beside the per-tuple class."""
    ways: dict[str, tuple[int, dict[str, Any]]] = {
        "1 tuple": (1, {}),
        "1,000 tuples": (1000, {}),
        "5,000,000 tuples": (5_000_000, {}),
        "ZeroMQ": (2_000_000, {"transport": "zmq"}),
        "`json`": (200_000, {"dialect": "json"}),
        "`msgpack`": (200_000, {"dialect": "msgpack"}),
    }
    for way, (count, keys) in ways.items():
        bolts = {"the Python class": bolt("Relay", **keys)}
        bolts |= {f"a function, in {it}": _function(it, "relay", **keys) for it in _SUFFIXES}
        contenders = {
            name: partial(rate, topology_of(count, [it]), scratch) for name, it in bolts.items()
        }
        compare(f"Passing tuples on: {way}", contenders, "tuples/s", ["the Python class"])


def _filter(scratch: Path) -> None:
    def filtering(keys: dict[str, Any], source: str, own_cpu: bool) -> float:
        topology = topology_of(FILTERED, [keys | {"fields": ["n", "key"]}], "wide")
        topology["spouts"]["source"]["python"] = str(PARTS / source)
        seconds, cpu_seconds = run(topology, scratch).seconds, take_json(scratch / "cpu.json")
        expect(sum(map(take_json, list(scratch.glob("sum-*.json")))), sum(range(0, FILTERED, 10)))
        return FILTERED / (cpu_seconds if own_cpu else seconds)

    bolts = {
        "the class, per tuple": {"python": [str(PARTS / "functions.py"), "Keep"]},
        "the class, by columns": {"python": [str(PARTS / "functions.py"), "KeepColumns"]},
        "a Python function": _function("python", "keep"),
        "a Node function": _function("node", "keep"),
    }
    for how, arguments in {
        "from a spout on the Python client": ("source.py", False),
        "from a spout that packs little": ("packed_source.py", False),
        "by the CPU time of its own process": ("packed_source.py", True),
    }.items():
        contenders = {name: partial(filtering, it, *arguments) for name, it in bolts.items()}
        title = f"A filter that reads 2 of 20 fields, {how}"
        compare(title, contenders, "tuples/s", ["the class, per tuple"])
