"""Filter, then count and sum by page and minute, in every way that there is, and on Pathway."""

import os
from functools import partial
from pathlib import Path

from benchmarks.harness import HERE, base_python, compare, execute
from benchmarks.windows.hits import FIELDS, Hits, window
from third_party import OFFLINE, pathway_python

PROGRAMS = HERE / "windows"
# Its windows, or a plain grouping by the minute, with one thread or two.
_PATHWAY_SETTINGS = [(how, threads) for how in ("windowby", "groupby") for threads in "12"]


def report(scratch: Path) -> None:
    if os.environ.get("PATHWAY_LICENSE_KEY"):
        raise RuntimeError("unset PATHWAY_LICENSE_KEY: with a key, Pathway sends reports")
    hits = Hits(scratch, filtered=True)

    def pathway(how: str, threads: str) -> float:
        command = [*OFFLINE, pathway_python(), PROGRAMS / "on_pathway.py", how]
        usage = execute([*command, hits.folder, hits.output], scratch, PATHWAY_THREADS=threads)
        return hits.checked(usage).seconds

    pathway(*_PATHWAY_SETTINGS[0])  # Its first start compiles its modules.
    trials = {settings: pathway(*settings) for settings in _PATHWAY_SETTINGS}
    own = {
        "stateless": True,
        "streams": {"default": ["page", "start", "n", "bytes"], "late": FIELDS},
    }
    function = f"{PROGRAMS / 'filters/served.py'}:served"
    minutes = own | {"python": [str(PROGRAMS / "minutes.py")]}
    in_python = hits.filtered(function, minutes)
    in_node = hits.filtered(function, own | {"command": ["node", str(PROGRAMS / "minutes.js")]})
    contenders = {
        "`window`": partial(hits.seconds, hits.filtered(function, window())),
        "`WindowBolt` in Python": partial(hits.seconds, in_python),
        "`WindowBolt` in Node": partial(hits.seconds, in_node),
    }
    for how in ("windowby", "groupby"):
        best = min((it for it in trials if it[0] == how), key=trials.__getitem__)
        contenders[f"Pathway's `{how}`, threads: {best[1]}"] = partial(pathway, *best)
    if python := base_python():
        classes = hits.filtered([str(PROGRAMS / "filters/served_bolt.py")], minutes)
        contenders["`WindowBolt` in BENCH_BASE"] = partial(hits.seconds, classes, python=python)
    rates = {name: lambda it=it: hits.lines / it() for name, it in contenders.items()}
    compare("Filter, then count and sum by page and minute", rates, "lines/s", list(contenders)[3:])
