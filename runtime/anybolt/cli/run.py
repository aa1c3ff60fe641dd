"""`anybolt run`."""

from typing import Annotated

import typer

import anybolt
from anybolt.cli._running import DebugOption, Format, FormatOption, supervise
from anybolt.cli._shared import TopologyArgument, app


@app.command()
def run(
    file: TopologyArgument,
    until_idle: Annotated[
        float | None,
        typer.Option(
            metavar="SECS",
            min=0,
            help="End once no spout has emitted, and nothing has been pending, for this long.",
        ),
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Discard stored state first.")] = False,
    keep_open: Annotated[
        bool,
        typer.Option(
            "--keep-open", help="Leave unfinished windows open at the end, for a later run."
        ),
    ] = False,
    log_format: FormatOption = Format.TEXT,
    debug: DebugOption = False,
) -> None:
    """Run a topology until its spouts are done, or until a signal.

    The first Ctrl-C drains it and cleans up. The second stops it at once.
    """
    topology = anybolt.load_topology(file)
    result = supervise(
        topology, log_format, debug, until_idle=until_idle, fresh=fresh, keep_open=keep_open
    )
    raise typer.Exit(result.status)
