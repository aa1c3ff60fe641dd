"""A snapshot as `top` shows it."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from rich.console import Group
from rich.table import Table
from rich.text import Text

from anybolt.cluster.control.health import gist
from anybolt.cluster.control.progress import span
from anybolt.ui.meter import SATURATED, ComponentLoad, Load, Snapshot
from anybolt.ui.viewer import duration, task_name
from anybolt.worker.log import printable

_RATES = ("in/s", "out/s", "ack/s", "fail/s")
_HEADINGS = (*_RATES, "p50", "p95", "p99", "queue", "held", "busy", "restarts")
_LEFT_OUT_IF_NARROW = ("p95",)
_WIDE_COLUMNS = 100
_MARK = "▶ "
_COMPONENT, _EXECUTOR, _TASK = range(3)


class _Row(NamedTuple):
    depth: int
    name: str
    cells: dict[str, Text]
    style: str = "dim"


def brief(number: float) -> str:
    for limit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= limit * 0.9995:
            return f"{number / limit:.3g}{suffix}"
    return f"{number:.2g}" if number < 10 else f"{number:.0f}"


def render(snapshot: Snapshot, width: int, height: int | None = None) -> Group:
    """With too little height, the lines for tasks are left out, and then those for executors."""
    headings = [it for it in _HEADINGS if width >= _WIDE_COLUMNS or it not in _LEFT_OUT_IF_NARROW]
    table = Table(box=None, pad_edge=False, padding=(0, 0, 0, 1 + (width >= _WIDE_COLUMNS)))
    table.add_column("  component", overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True, min_width=4)
    notes = _notes(snapshot) + _progress(snapshot)
    rows = [row for it in snapshot.components for row in _rows(it, snapshot.workers)]
    for depth in (_TASK, _EXECUTOR):
        if height is not None and len(rows) + len(notes) + 4 > height:
            rows = [row for row in rows if row.depth < depth]
    for row in rows:
        table.add_row(_line(row.name), *map(row.cells.get, headings), style=row.style)
    workers = f", {snapshot.workers} workers" if snapshot.workers > 1 else ""
    minutes, seconds = divmod(max(int(time.time() - snapshot.started_at), 0), 60)
    up = f"up {minutes // 60}:{minutes % 60:02}:{seconds:02}"
    title = _line(f"{snapshot.name}: {snapshot.state}, {up}{workers}", "bold")
    health = snapshot.health
    verdict = _line(f"{health.verdict}: {health.reason}", "green" if health.ok else "bold red")
    return Group(title, verdict, table, *([""] if notes else []), *notes)


def _rows(component: ComponentLoad, workers: int) -> Iterator[_Row]:
    """An only executor, or an only task, gets no line of its own."""
    executors = component.executors
    name = (_MARK if component.bottleneck else "  ") + component.name
    if len(executors) == 1:
        name = task_name(name, *executors[0].tasks)
    style = "bold red" if component.bottleneck else ""
    yield _Row(_COMPONENT, name, _cells(component, component), style)
    indent = " " * (6 if len(executors) > 1 else 4)
    for executor in executors:
        if len(executors) > 1:
            where = f" worker {executor.worker}" if workers > 1 else ""
            name = task_name("    ", *executor.tasks) + where
            yield _Row(_EXECUTOR, name, _cells(executor, component))
        for it in executor.task_rates if len(executor.tasks) > 1 else ():
            received = brief(it.received) if component.role == "bolt" else "-"
            cells = {"in/s": Text(received), "out/s": Text(brief(it.emitted))}
            yield _Row(_TASK, task_name(indent, it.task), cells)


def _cells(load: Load, component: ComponentLoad) -> dict[str, Text]:
    rates, latency, is_bolt = load.rates, load.latency, component.role == "bolt"
    times = map(duration, (latency.p50, latency.p95, latency.p99)) if latency else "---"
    cells = [
        Text(brief(rates.received) if is_bolt else "-"),
        Text(brief(rates.emitted)),
        Text(brief(rates.acked)),
        Text(brief(rates.failed), "red" if rates.failed else ""),
        *[Text(it.replace(" ", "")) for it in times],
        Text(brief(load.queued) if is_bolt else "-"),
        Text(brief(load.unsettled)),
        Text(f"{load.busy:.0%}", "yellow" if load.busy >= SATURATED and is_bolt else ""),
        Text(str(load.restarts), "red" if load.restarts else ""),
    ]
    return dict(zip(_HEADINGS, cells))


def _notes(snapshot: Snapshot) -> list[Text]:
    notes: list[Text] = []
    for it in snapshot.components:
        if it.bottleneck:
            text = f"{it.name} is the bottleneck: {it.busy:.0%} busy, with {it.queued:,} queued"
            notes.insert(0, _line(_MARK + text, "bold red"))
        if it.outage:
            notes.append(_line(f"{it.name} is paused by an outage: {it.outage}", "yellow"))
        if it.rates.retried:
            text = f"{it.name} has retries: {brief(it.rates.retried)} a second"
            notes.append(_line(text, "yellow"))
        if late := it.totals.late:
            tuples = "a late tuple" if late == 1 else f"{late:,} late tuples"
            notes.append(_line(f"{it.name} has had {tuples}", "yellow"))
        if dead := it.totals.dead:
            letters = "a dead letter" if dead == 1 else f"{dead:,} dead letters"
            notes.append(_line(f"{it.name} has made {letters}", "red"))
        for executor in it.executors:
            if executor.phase != "running":
                name = task_name(it.name, *executor.tasks)
                notes.append(_line(f"{name} is {executor.phase}", "yellow"))
        if it.last_error:
            notes.append(_line(f"{it.name}'s last error: {gist(it.last_error)}", "yellow"))
    return notes


def _progress(snapshot: Snapshot) -> list[Text]:
    lines = []
    for it in snapshot.components:
        if it.lag and (it.lag.is_reported or it.lag.records):
            lines.append(f"{it.name}'s lag: {it.lag.text}")
        if it.watermark:
            lines.append(f"{it.name}'s watermark: {it.watermark.text}")
    if (age := snapshot.checkpoint_age_secs) is not None:
        lines.append(
            f"the last checkpoint {f'is {span(max(age, 1))} old' if age else 'has everything'}"
        )
    return list(map(_line, lines))


def _line(text: str, style: str = "") -> Text:
    return Text(printable(text).replace("\n", " "), style)
