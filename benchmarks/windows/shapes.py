"""`window` on other options and inputs, and its memory at ten times the input."""

from functools import partial
from pathlib import Path

from benchmarks.harness import Topology, compare, expect, number, table
from benchmarks.windows.hits import LINES, Hits, window


def report(scratch: Path) -> None:
    hits, small, spread = Hits(scratch), Hits(scratch, 1000), Hits(scratch, files=100)

    def rate(hits: Hits, topology: Topology) -> float:
        return hits.lines / hits.seconds(topology)

    def counted(copies: int, **options: object) -> float:
        seconds = hits.run(hits.topology(window(**options))).seconds
        expect(sum(row["n"] for row in hits.take_output()), copies * hits.lines)
        return hits.lines / seconds

    parallel = hits.topology(window() | {"parallelism": 2}, config={"topology.workers": 2})
    contenders = {
        "by page and minute": partial(rate, hits, hits.topology(window())),
        "1,000 lines, which is all start-up": partial(rate, small, small.topology(window())),
        "100 files of the same hour": partial(rate, spread, spread.topology(window())),
        "two tasks on two workers": partial(rate, hits, parallel),
        "sliding by a sixth": partial(counted, 6, slide=10),
        "sessions": partial(counted, 1, size=None, gap=10),
        "`distinct` too": partial(counted, 1, compute={"n": "count", "d": {"distinct": "size"}}),
    }
    compare("`window` in other shapes", contenders, "lines/s", ["by page and minute"])
    rows = []
    for each in (Hits(scratch, LINES // 2), Hits(scratch, 5 * LINES)):
        usage = each.checked(each.run(each.topology(window())))
        cost = 1e6 * usage.seconds / each.lines
        rows.append([f"{each.lines:,}", number(usage.worker["peak_mb"]), number(cost)])
    table("`window` at ten times the input", ["lines", "the worker's peak, MB", "µs a line"], rows)
