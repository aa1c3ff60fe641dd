"""`anybolt logs`."""

import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

import anybolt
from anybolt.cli._cluster_options import NameArgument, RayOption, at_home
from anybolt.cli._shared import app, counted

if TYPE_CHECKING:
    from anybolt.cluster.control.journal import LogLine


@app.command()
def logs(
    name: NameArgument,
    last: Annotated[
        int | None,
        typer.Option("--lines", "-n", metavar="N", min=0, max=10**9, help="Only the last N."),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False,
    ray: RayOption = None,
) -> None:
    """Print a topology's recent log, or the log file of a submitted one that has ended."""
    from anybolt.cluster.control.home import read_log
    from anybolt.cluster.errors import NotRunningError

    try:
        with anybolt.connect(name, ray) as control:
            if follow:
                _follow(control, last)
            else:
                _show(control.logs(last))
    except NotRunningError:
        if (text := at_home(ray, partial(read_log, name, last))) is None:
            raise
        typer.echo(text, nl=False)


def _follow(control: "anybolt.Control", last: int | None) -> None:
    from anybolt.cluster.control.summary import summary
    from anybolt.cluster.errors import NotRunningError

    tail = next(tails := control.follow())
    seen = tail.lines[-1].number if tail.lines else 0
    _show(deque(tail.lines, last))
    with suppress(NotRunningError):
        for tail in tails:
            if tail.lines:
                if missed := tail.lines[0].number - seen - 1:
                    typer.echo(f"({counted(missed, 'line')} came too fast to be shown)", err=True)
                seen = tail.lines[-1].number
            _show(tail.lines)
    if tail.result:
        typer.echo(summary(control.name, tail.result))
    else:
        typer.echo(f"{control.name} has ended, and its last lines did not arrive", err=True)


def _show(lines: Iterable["LogLine"]) -> None:
    from anybolt.worker.log import readable

    for line in lines:
        timestamp = time.strftime("%H:%M:%S", time.localtime(line.time))
        event = line.tags | {"event": line.text, "timestamp": timestamp}
        typer.echo(readable(None, line.level, event))
