"""Filter, then count and sum by page and minute on Pathway: HOW FOLDER OUTPUT. It has no state."""

import sys

import pathway as pw


class Hit(pw.Schema):
    page: str
    ts: int
    size: int
    status: int


how, folder, output = sys.argv[1:]
hits = pw.io.jsonlines.read(folder, schema=Hit, mode="static").filter(pw.this.status == 200)
totals = {"n": pw.reducers.count(), "bytes": pw.reducers.sum(pw.this.size)}
if how == "windowby":
    windows = hits.windowby(hits.ts, window=pw.temporal.tumbling(duration=60), instance=hits.page)
    minutes = windows.reduce(page=pw.this._pw_instance, start=pw.this._pw_window_start, **totals)  # noqa: SLF001
else:
    started = hits.with_columns(start=hits.ts // 60 * 60)
    minutes = started.groupby(pw.this.page, pw.this.start).reduce(
        pw.this.page, pw.this.start, **totals
    )
pw.io.jsonlines.write(minutes, output)
pw.run(monitoring_level=pw.MonitoringLevel.NONE)
