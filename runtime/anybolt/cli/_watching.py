"""What the commands that watch a running topology share."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

import anybolt
from anybolt.cli._shared import printable, refuse

if TYPE_CHECKING:
    from anybolt.cluster.control.overview import Overview
    from anybolt.topology.model import Component

ComponentArgument = Annotated[str, typer.Argument(metavar="COMPONENT", help="A spout or a bolt.")]
SecondsOption = Annotated[
    float | None, typer.Option("--seconds", metavar="SECS", min=0, help="Stop after this long.")
]

_ROUND_SECS = 0.25


@contextmanager
def watching(name: str, ray: str | None) -> Iterator[tuple["anybolt.Control", "Overview"]]:
    """Ctrl-C, a closed pipe and the topology's end are all ordinary ways to stop watching."""
    from anybolt.cluster.errors import NotRunningError

    with anybolt.connect(name, ray) as control:
        overview = control.overview()
        try:
            yield control, overview
        except NotRunningError:
            remark(f"{name} has ended")
        except KeyboardInterrupt:
            pass
        except BrokenPipeError:  # so that the last flush does not fail too
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def rounds(seconds: float | None) -> Iterator[float]:
    """Yield the current time a few times a second, until `seconds` have passed."""
    started = time.monotonic()
    while True:
        yield (now := time.monotonic())
        if seconds is not None and now - started >= seconds:
            return
        time.sleep(_ROUND_SECS)


def component_or_exit(overview: "Overview", name: str) -> "Component":
    components = overview.topology.components
    if name not in components:
        refuse(f"error: {overview.name!r} has no component {name!r}. It has {list(components)}")
    return components[name]


def show(*lines: str) -> None:
    print(printable("\n".join(lines)), flush=True)


def show_json(value: object) -> None:
    import msgspec

    print(json.dumps(msgspec.to_builtins(value)), flush=True)


def remark(text: str) -> None:
    typer.echo(printable(text), err=True)
