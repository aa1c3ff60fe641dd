"""`anybolt list`."""

import time
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

import anybolt
from anybolt.cli._cluster_options import RayOption
from anybolt.cli._shared import app, printable

if TYPE_CHECKING:
    from anybolt.cluster.control.overview import Overview


@app.command("list")
def show_list(
    ray: RayOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the topologies that are running."""
    import msgspec

    from anybolt.cluster.control.suspension import suspended_names

    entries = list(map(_entry, anybolt.list_topologies(ray)))
    if not ray:
        entries += [{"name": name, "status": "suspended"} for name in suspended_names()]
    if as_json:
        typer.echo(msgspec.json.encode(entries))
    elif not entries:
        typer.echo("No topology is running.", err=True)
    else:
        rows = [["name", "status", "workers", "executors", "tasks", "uptime"]]
        for entry in entries:
            if "started_at" in entry:
                entry["uptime"] = timedelta(seconds=int(time.time() - entry["started_at"]))
            rows.append([printable(str(entry.get(heading, "-"))) for heading in rows[0]])
        widths = [max(map(len, column)) for column in zip(*rows)]
        typer.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def _entry(overview: "Overview") -> dict[str, Any]:
    status = str(overview.stage)
    if status == "running":
        status = (
            "rebalancing" if overview.rebalancing else status if overview.active else "inactive"
        )
    executors = overview.assignment.executors
    return {
        "name": overview.name,
        "status": status,
        "workers": overview.assignment.workers,
        "executors": len(executors),
        "tasks": sum(len(executor.tasks) for executor in executors),
        "started_at": overview.started_at,
        "pid": overview.pid,
        "places": overview.workers,
        "counts": overview.totals,
    }
