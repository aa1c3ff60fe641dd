"""`anybolt top`."""

import os
import select
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from anybolt.cli._cluster_options import NameArgument, RayOption
from anybolt.cli._shared import app
from anybolt.cli._watching import show_json, watching

_REFRESH_SECS = 1.0


@app.command()
def top(
    name: NameArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print one snapshot as JSON.")] = False,
    once: Annotated[bool, typer.Option("--once", help="Print one table.")] = False,
    ray: RayOption = None,
) -> None:
    """Show a running topology's rates, latencies, queues and bottleneck. Press q to leave."""
    from rich.console import Console
    from rich.live import Live

    from anybolt.ui.meter import Meter
    from anybolt.ui.table import render

    console, meter = Console(), Meter()
    with watching(name, ray) as (control, overview):
        snapshot = meter.read(overview, time.monotonic())
        if as_json or once or not sys.stdout.isatty():
            time.sleep(_REFRESH_SECS)
            snapshot = meter.read(control.overview(), time.monotonic())
            if as_json:
                show_json(snapshot)
            else:
                console.width = console.width if sys.stdout.isatty() else 200
                console.print(render(snapshot, console.width))
            return
        with Live(console=console, screen=True, auto_refresh=False) as live, _keys() as next_key:
            while True:
                live.update(render(snapshot, *console.size), refresh=True)
                if next_key(_REFRESH_SECS) == b"q":
                    return
                snapshot = meter.read(control.overview(), time.monotonic())


@contextmanager
def _keys() -> Iterator[Callable[[float], bytes | None]]:
    """Yield a function that waits up to a number of seconds for a key, and returns it."""
    if not sys.stdin.isatty():
        yield time.sleep
        return
    fd = sys.stdin.fileno()
    mode = termios.tcgetattr(fd)
    tty.setcbreak(fd)
    try:
        yield (
            lambda wait: (os.read(fd, 1) or b"q") if select.select([fd], [], [], wait)[0] else None
        )
    finally:
        termios.tcsetattr(fd, termios.TCSAFLUSH, mode)
