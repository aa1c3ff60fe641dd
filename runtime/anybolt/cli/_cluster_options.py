"""What the commands that reach a running topology share."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

T = TypeVar("T")

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="As `anybolt list` shows it.")]
RayOption = Annotated[
    str | None,
    typer.Option("--ray", metavar="ADDRESS", help="On this Ray cluster, not on this machine."),
]


def at_home(ray: str | None, job: Callable[[], T]) -> T:
    """Run `job` where the topology's $ANYBOLT_HOME is: here, or on the cluster's head node."""
    if not ray:
        return job()
    from anybolt.cluster.on_ray.client import on_the_head

    return on_the_head(ray, job)
