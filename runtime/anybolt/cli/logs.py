"""`anybolt logs`."""

import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from anybolt.cli._cluster_options import NameArgument, RayOption, exit_on_control_error

if TYPE_CHECKING:
    from anybolt.cluster.control import LogLine

_FOLLOW_SECS = 0.2


def logs(
    name: NameArgument,
    last: Annotated[
        int | None, typer.Option("--lines", "-n", metavar="N", min=0, help="Only the last N.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False,
    ray: RayOption = None,
) -> None:
    """Print a topology's recent log, or the log file of a submitted one that has ended."""
    from anybolt.cluster.control import NotRunningError, connect
    from anybolt.cluster.home import log_path

    with exit_on_control_error():
        try:
            control = connect(name, ray)
        except NotRunningError:
            if ray or not log_path(name).is_file():
                raise
            with log_path(name).open(errors="replace") as file:
                typer.echo("".join(deque(file, last)), nl=False)
            return
        with control:
            lines = control.logs()
            seen = lines[-1].number if lines else 0
            _show(list(deque(lines, last)))
            with suppress(NotRunningError):
                while follow:
                    time.sleep(_FOLLOW_SECS)
                    _show(lines := control.logs(after=seen))
                    seen = lines[-1].number if lines else seen
            if follow:
                rest = f"If it was submitted, `anybolt logs {name}` has its last lines and summary"
                typer.echo(f"{name} has ended. {rest}", err=True)


def _show(lines: list["LogLine"]) -> None:
    from anybolt.worker.log import readable

    for line in lines:
        timestamp = time.strftime("%H:%M:%S", time.localtime(line.time))
        event = line.tags | {"event": line.text, "timestamp": timestamp}
        typer.echo(readable(None, line.level, event))


def register(app: typer.Typer) -> None:
    app.command()(logs)
