"""A run's counts and its end, as text."""

import sys

import msgspec

from anybolt.cluster.control.result import Result
from anybolt.core.executors.stats import COUNTS, Totals
from anybolt.worker.log import Log, printable

_ALWAYS_SHOWN = ("received", "emitted", "acked", "failed")


def table(components: dict[str, Totals]) -> str:
    shown = [
        count
        for count in COUNTS
        if count in _ALWAYS_SHOWN or any(getattr(total, count) for total in components.values())
    ]
    rows = [["component", *(count.replace("_", " ") for count in shown)]]
    for name, total in components.items():
        rows.append([printable(name), *(f"{getattr(total, count):,}" for count in shown)])
    name_width, *widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )


def summary(name: str, result: Result) -> str:
    ending = f"ended with status {result.status}" if result.status else "finished"
    lines = [f"{name} {ending} in {result.seconds:.1f} s", table(result.components)]
    lines += [f"note: {note}" for note in result.notes]
    lines += [f"error: {problem}".replace("\n", "\n    ") for problem in result.problems]
    return printable("\n".join(lines))


def write_summary(name: str, result: Result, log: Log) -> None:
    if log.format == "json":
        fields = msgspec.to_builtins(result) | {"topology": name, "kind": "summary"}
        log.write("error" if result.status else "info", "summary", **fields)
    else:
        print(summary(name, result), file=sys.stderr)
