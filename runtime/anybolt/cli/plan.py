"""`anybolt plan`."""

from typing import Annotated

import typer

import anybolt
from anybolt.cli._shared import TopologyArgument, app, counted


@app.command()
def plan(
    file: TopologyArgument,
    workers: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="In place of topology.workers.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show which worker would run each executor, and with which tasks."""
    import msgspec

    from anybolt.placement.changes import assign
    from anybolt.topology.resizing import resized

    topology = anybolt.load_topology(file)
    assignment = assign(resized(topology, workers, {}))
    if as_json:
        typer.echo(msgspec.json.encode(assignment))
        return
    executors = assignment.executors
    totals = (
        counted(assignment.workers, "worker"),
        counted(len(executors), "executor"),
        counted(sum(len(executor.tasks) for executor in executors), "task"),
    )
    width = max(map(len, ["component", *topology.components]))
    lines = [f"{topology.name}: {', '.join(totals)}", "", f"worker  {'component':{width}}  tasks"]
    for executor in sorted(executors, key=lambda executor: executor.worker):
        first, last = executor.tasks[0], executor.tasks[-1]
        tasks = str(first) if first == last else f"{first}-{last}"
        lines.append(f"{executor.worker:<6}  {executor.component:{width}}  {tasks}")
    if assignment.workers > len(executors):
        lines += ["", f"{counted(assignment.workers - len(executors), 'worker')} would be idle."]
    typer.echo("\n".join(lines))
