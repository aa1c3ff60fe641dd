"""What several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from anybolt.topology.model import Topology

TopologyArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="A topology file, or Storm's Flux.")
]


def refuse(reason: object) -> NoReturn:
    """End with the status for bad usage or an invalid topology."""
    typer.echo(str(reason), err=True)
    raise typer.Exit(2)


def load_or_exit(path: Path | str) -> "Topology":
    from anybolt.topology.loader import load_topology
    from anybolt.topology.problems import TopologyError

    try:
        return load_topology(path)
    except TopologyError as error:
        refuse(error)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
