"""What the commands that reach a running topology share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

if TYPE_CHECKING:
    from anybolt.cluster.control.control import Control

T = TypeVar("T")

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="As `anybolt list` shows it.")]
RayOption = Annotated[
    str | None,
    typer.Option("--ray", metavar="ADDRESS", help="On this Ray cluster, not on this machine."),
]


@contextmanager
def exit_on_control_error() -> Iterator[None]:
    from anybolt.cluster.errors import ControlError, RefusedError

    try:
        yield
    except ControlError as error:
        from anybolt.worker.log import printable  # slow to import, and `call` has to start soon

        typer.echo(printable(f"error: {error}"), err=True)
        raise typer.Exit(2 if isinstance(error, RefusedError) else 1) from None


@contextmanager
def connect_or_exit(name: str, ray: str | None) -> Iterator["Control"]:
    from anybolt.cluster.discovery import connect

    with exit_on_control_error(), connect(name, ray) as control:
        yield control


def at_home(ray: str | None, job: Callable[[], T]) -> T:
    """Do it where the topology's $ANYBOLT_HOME is: here, or on the cluster's head node."""
    if not ray:
        return job()
    with exit_on_control_error():
        from anybolt.cluster.on_ray.client import on_the_head

        return on_the_head(ray, job)
