"""`anybolt submit`, and the verbs for a topology that is running."""

from typing import Annotated

import typer

import anybolt
from anybolt.cli._cluster_options import NameArgument, RayOption
from anybolt.cli._shared import TopologyArgument, app, counted, refuse, show_warnings

WaitOption = Annotated[
    float | None,
    typer.Option(
        "--wait", "-w", metavar="SECS", min=0, help="Drain for at most this long, not one time-out."
    ),
]


@app.command()
def submit(
    file: TopologyArgument,
    ray: RayOption = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Discard stored state first.")] = False,
) -> None:
    """Start a topology in the background, and return once it is running."""
    topology = anybolt.load_topology(file)
    show_warnings(topology)
    from anybolt.cluster.submission import start

    start(topology, ray, fresh)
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
    drop_state: Annotated[
        bool, typer.Option("--drop-state", help="Accept restarts that lose memory or position.")
    ] = False,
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
        ended = control.rebalance(workers, counts, drop_state=drop_state, wait=wait)
    which = ", ".join(f"{counted(count, 'executor')} of {it}" for it, count in ended.items())
    typer.echo(f"{name} is rebalanced; that ended {which or 'no executor'}")


@app.command()
def kill(name: NameArgument, wait: WaitOption = None, ray: RayOption = None) -> None:
    """Drain a topology, clean it up and end it. The exit status is the run's."""
    from anybolt.cluster.control.summary import summary

    with anybolt.connect(name, ray) as control:
        result = control.kill(wait)
    typer.echo(summary(name, result), err=True)
    raise typer.Exit(result.status)
