"""Running a topology in the foreground."""

import gc
import os
import sys
from contextlib import ExitStack, closing, suppress
from enum import StrEnum
from importlib import import_module
from typing import TYPE_CHECKING, Any

import anybolt
from anybolt.cli import _systemd as systemd

if TYPE_CHECKING:
    from anybolt.cluster.control.result import Result
    from anybolt.cluster.supervisor.supervisor import Supervisor
    from anybolt.worker.log import Log
    from anybolt.worker.site import Site

FORMAT_HELP = "For logs and the summary."
DEBUG_HELP = "Show debug logs too."
_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def supervise(
    topology: "anybolt.Topology", log_format: Format, debug: bool, **options: Any
) -> "Result":
    """Run it to its end, and show the summary. The options are the supervisor's."""
    with ExitStack() as resources:
        site = None if "redrive" in options else _site_with_head_start(topology, resources)
        if not (supervisor := prepared(topology, log_for(log_format, debug), site=site, **options)):
            sys.exit(1)
        return completed(supervisor)


def _site_with_head_start(topology: "anybolt.Topology", resources: ExitStack) -> "Site | None":
    """Call it before numpy and the engine are imported, which leaves the other cores idle."""
    from anybolt.worker.site import Site

    with suppress(OSError):  # the supervisor tries again, and says why
        site = resources.enter_context(closing(Site()))
        if topology.settings().workers == 1:
            site.head_start.give(topology)
        return site
    return None


def log_for(log_format: Format, debug: bool) -> "Log":
    import_numpy_without_threads()
    from anybolt.worker.log import Log

    return Log(log_format.value, "debug" if debug else "info")


def prepared(topology: "anybolt.Topology", log: "Log", **options: Any) -> "Supervisor | None":
    """None if it cannot start. The log then says why."""
    from anybolt.cluster.supervisor.supervisor import Supervisor

    try:
        return Supervisor(topology, log, **options)
    except anybolt.StartError as error:
        log.write("error", str(error), topology=topology.name, kind="start_failed")
        return None


def completed(supervisor: "Supervisor") -> "Result":
    from anybolt.cli._summary import progress_display
    from anybolt.cluster.control.summary import write_summary
    from anybolt.cluster.hosting.heap import tune_worker_process
    from anybolt.cluster.supervisor.signals import stop_on_signals

    run = supervisor.run
    topology, is_json = run.pool.topology, run.log.format == "json"

    def on_running() -> None:
        if systemd.is_waiting() or is_json:  # on a terminal, the counts show it
            run.log.write("info", f"{run.name} is running", kind="running")
        if systemd.is_waiting():
            systemd.tell_ready()

    stop_on_signals(supervisor)
    tune_worker_process()
    gc.enable()
    with progress_display(topology, run.progress, sys.stderr.isatty() and not is_json) as show:
        result = supervisor.complete(show, on_running)
    write_summary(topology.name, result, run.log.sink)
    return result


def import_numpy_without_threads() -> None:
    """OpenBLAS would start a busy thread for each core, and slow the components' start."""
    if _BLAS_THREADS not in os.environ:
        os.environ[_BLAS_THREADS] = "1"
        import_module("numpy")
        del os.environ[_BLAS_THREADS]  # components must not inherit the limit
