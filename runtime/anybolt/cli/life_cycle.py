"""`anybolt submit`, and the verbs for a topology that is running."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import anybolt
from anybolt.cli._cluster_options import NameArgument, RayOption
from anybolt.cli._running import Format
from anybolt.cli._shared import FormatOption, TopologyArgument, app, counted, refuse, show_warnings

WaitOption = Annotated[
    float | None,
    typer.Option(
        "--wait", "-w", metavar="SECS", min=0, help="Drain for at most this long, not one time-out."
    ),
]
DropStateOption = Annotated[
    bool, typer.Option("--drop-state", help="Accept restarts that lose memory or position.")
]


@app.command()
def submit(
    file: TopologyArgument,
    ray: RayOption = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Discard stored state first.")] = False,
    log_format: FormatOption = Format.TEXT,
) -> None:
    """Start a topology in the background, and return once it is running."""
    topology = anybolt.load_topology(file)
    show_warnings(topology)
    from anybolt.cluster.submission import start

    start(topology, ray, fresh, log_format.value)
    typer.echo(f"{topology.name} is running")


@app.command()
def deactivate(name: NameArgument, ray: RayOption = None) -> None:
    """Pause a topology's spouts. Tuples on their way go on."""
    with anybolt.connect(name, ray) as control:
        control.deactivate()
    typer.echo(f"{name} is inactive")


@app.command()
def activate(name: NameArgument, ray: RayOption = None) -> None:
    """Resume a topology's spouts."""
    with anybolt.connect(name, ray) as control:
        control.activate()
    typer.echo(f"{name} is active")


@app.command()
def rebalance(
    name: NameArgument,
    workers: Annotated[
        int | None, typer.Option("--workers", "-n", metavar="N", min=1, help="How many workers.")
    ] = None,
    executors: Annotated[
        list[str] | None,
        typer.Option(
            "--executors", "-e", metavar="COMPONENT=N", help="One's parallelism. May be repeated."
        ),
    ] = None,
    drop_state: DropStateOption = False,
    wait: WaitOption = None,
    ray: RayOption = None,
) -> None:
    """Drain a topology, change its workers or executors, and resume it."""
    counts = {}
    for setting in executors or ():
        component, _, count = setting.rpartition("=")
        if not (component and count.isdecimal() and len(count) < 10):
            refuse(f"error: write --executors COMPONENT=N, not {setting!r}")
        counts[component] = int(count)
    if workers is None and not counts:
        refuse("error: say what to change, with --workers N or --executors COMPONENT=N")
    with anybolt.connect(name, ray) as control:
        before = control.overview().assignment
        ended = control.rebalance(workers, counts, drop_state=drop_state, wait=wait)
    sizes = Counter(executor.component for executor in before.executors)
    if workers in (None, before.workers) and counts.items() <= sizes.items() and not ended:
        typer.echo(f"{name} has those numbers already, so nothing was changed")
        return
    now = [f"{it} has {counted(count, 'executor')}" for it, count in counts.items()]
    now += [f"it runs in {counted(workers, 'worker')}"] if workers else []
    restarted = f"That restarted {', '.join(ended)}" if ended else "Nothing had to restart"
    typer.echo(f"{name} is rebalanced: {', '.join(now)}. {restarted}")


@app.command()
def reload(
    name: NameArgument,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="By default, the one that it came from.")
    ] = None,
    drop_state: DropStateOption = False,
    wait: WaitOption = None,
    trial: Annotated[
        bool, typer.Option(help="First start the new components beside the old ones.")
    ] = True,
    ray: RayOption = None,
) -> None:
    """Give a running topology new code and its changed file. If those fail, the old go on."""
    with anybolt.connect(name, ray) as control:
        control.reload(file, drop_state=drop_state, wait=wait, trial=trial)
    typer.echo(f"{name} is reloaded")


@app.command()
def kill(name: NameArgument, wait: WaitOption = None, ray: RayOption = None) -> None:
    """Drain a topology, clean it up and end it. The exit status is the run's."""
    from anybolt.cluster.control.summary import summary

    with anybolt.connect(name, ray) as control:
        result = control.kill(wait)
    typer.echo(summary(name, result), err=True)
    raise typer.Exit(result.status)
