"""`anybolt run`."""

import os
import sys
from enum import StrEnum
from importlib import import_module
from typing import Annotated

import typer

import anybolt
from anybolt.cli._shared import TopologyArgument, app

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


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
    log_format: Annotated[Format, typer.Option(help="For logs and the summary.")] = Format.TEXT,
    debug: Annotated[bool, typer.Option("--debug", help="Show debug logs too.")] = False,
) -> None:
    """Run a topology until its spouts are done, or until a signal.

    The first Ctrl-C drains it and cleans up. The second stops it at once.
    """
    topology = anybolt.load_topology(file)
    _import_numpy_without_threads()
    from anybolt.cli._summary import progress_display, show_summary
    from anybolt.cluster.hosting.heap import tune_worker_process
    from anybolt.cluster.supervisor.signals import stop_on_signals
    from anybolt.cluster.supervisor.supervisor import Supervisor
    from anybolt.worker.log import Log

    is_json = log_format is Format.JSON
    log = Log("json" if is_json else "text", "debug" if debug else "info")
    try:
        supervisor = Supervisor(topology, log, until_idle=until_idle, fresh=fresh)
    except anybolt.StartError as error:
        log.write("error", str(error))
        raise typer.Exit(1) from None
    stop_on_signals(supervisor)
    tune_worker_process()
    with progress_display(topology, sys.stderr.isatty() and not is_json) as on_progress:
        result = supervisor.complete(on_progress)
    show_summary(topology, result, log if is_json else None)
    raise typer.Exit(result.status)


def _import_numpy_without_threads() -> None:
    """OpenBLAS would start a busy thread for each core, and slow the components' start."""
    if _BLAS_THREADS not in os.environ:
        os.environ[_BLAS_THREADS] = "1"
        import_module("numpy")
        del os.environ[_BLAS_THREADS]  # components must not inherit the limit
