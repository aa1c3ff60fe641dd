"""`anybolt run`."""

from typing import Annotated

import typer

import anybolt
from anybolt.cli._running import DebugOption, Format, FormatOption, log_for, supervise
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
    watch: Annotated[
        bool, typer.Option("--watch", help="Reload on each save. If it has ended, run it again.")
    ] = False,
    log_format: FormatOption = Format.TEXT,
    debug: DebugOption = False,
) -> None:
    """Run a topology until its spouts are done, or until a signal.

    The first Ctrl-C drains it and cleans up. The second stops it at once.
    """
    options = {"until_idle": until_idle, "fresh": fresh, "keep_open": keep_open}
    if watch:
        log = log_for(log_format, debug)
        from anybolt.cli._reloading import run_watched

        raise typer.Exit(run_watched(file, log, options))
    raise typer.Exit(supervise(anybolt.load_topology(file), log_format, debug, **options).status)
