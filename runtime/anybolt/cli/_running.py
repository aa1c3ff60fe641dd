"""Running a topology in the foreground."""

import os
import sys
from enum import StrEnum
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

import typer

import anybolt

if TYPE_CHECKING:
    from anybolt.cluster.control.result import Result

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option(help="For logs and the summary.")]
DebugOption = Annotated[bool, typer.Option("--debug", help="Show debug logs too.")]


def supervise(
    topology: "anybolt.Topology", log_format: Format, debug: bool, **options: Any
) -> "Result":
    """Run it to its end, and show the summary. The options are the supervisor's."""
    import_numpy_without_threads()
    from anybolt.cli._summary import progress_display, show_summary
    from anybolt.cluster.hosting.heap import tune_worker_process
    from anybolt.cluster.supervisor.signals import stop_on_signals
    from anybolt.cluster.supervisor.supervisor import Supervisor
    from anybolt.worker.log import Log

    is_json = log_format is Format.JSON
    log = Log("json" if is_json else "text", "debug" if debug else "info")
    try:
        supervisor = Supervisor(topology, log, **options)
    except anybolt.StartError as error:
        log.write("error", str(error))
        raise typer.Exit(1) from None
    stop_on_signals(supervisor)
    tune_worker_process()
    is_live = sys.stderr.isatty() and not is_json
    with progress_display(topology, supervisor.run.progress, is_live) as on_progress:
        result = supervisor.complete(on_progress)
    show_summary(topology, result, log if is_json else None)
    return result


def import_numpy_without_threads() -> None:
    """OpenBLAS would start a busy thread for each core, and slow the components' start."""
    if _BLAS_THREADS not in os.environ:
        os.environ[_BLAS_THREADS] = "1"
        import_module("numpy")
        del os.environ[_BLAS_THREADS]  # components must not inherit the limit
