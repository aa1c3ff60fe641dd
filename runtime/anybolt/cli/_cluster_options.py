"""What the commands that reach a running topology share."""

from collections.abc import Callable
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


def connect(name: str, ray: str | None) -> "Control":
    from anybolt.cluster import discovery

    return discovery.connect(name, ray)


def at_home(ray: str | None, job: Callable[[], T]) -> T:
    """Run `job` where the topology's $ANYBOLT_HOME is: here, or on the cluster's head node."""
    if not ray:
        return job()
    from anybolt.cluster.on_ray.client import on_the_head

    return on_the_head(ray, job)
