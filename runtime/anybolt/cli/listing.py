"""`anybolt list`."""

import time
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from anybolt.cli._cluster_options import RayOption
from anybolt.cli._shared import app, printable

if TYPE_CHECKING:
    from anybolt.cluster.control.health import Health
    from anybolt.cluster.control.overview import Overview


@app.command("list")
def show_list(
    ray: RayOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the topologies that are running, each with its health."""
    import msgspec

    from anybolt.ui.roster import call_once

    entries = [_entry(name, answer) for name, answer in call_once(ray).items()]
    if as_json:
        typer.echo(msgspec.json.encode(entries))
    elif not entries:
        typer.echo("No topology is running.", err=True)
    else:
        rows = [["name", "status", "workers", "executors", "tasks", "uptime", "health"]]
        for entry in entries:
            if "started_at" in entry:
                entry["uptime"] = timedelta(seconds=int(time.time() - entry["started_at"]))
            entry["health"] = "{verdict}: {reason}".format_map(entry["health"])
            rows.append([printable(str(entry.get(heading, "-"))) for heading in rows[0]])
        widths = [max(map(len, column)) for column in zip(*rows)]
        typer.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def _entry(name: str, overview: "Overview | Health") -> dict[str, Any]:
    from anybolt.cluster.control.health import Health
    from anybolt.ui.meter import state_of

    if isinstance(overview, Health):
        return {"name": name, "status": overview.verdict, "health": overview.as_json()}
    executors = overview.assignment.executors
    return {
        "name": overview.name,
        "status": state_of(overview),
        "workers": overview.assignment.workers,
        "executors": len(executors),
        "tasks": sum(len(executor.tasks) for executor in executors),
        "started_at": overview.started_at,
        "pid": overview.pid,
        "places": overview.workers,
        "counts": overview.totals,
        "health": overview.health.as_json(),
        "lag": overview.lags,
        "dead_letters": overview.dead_letters,
    }
