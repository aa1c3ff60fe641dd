"""`anybolt graph`."""

from enum import StrEnum
from typing import Annotated

import typer

import anybolt
from anybolt.cli._shared import TopologyArgument, app


class Format(StrEnum):
    MERMAID = "mermaid"
    DOT = "dot"


@app.command()
def graph(
    file: TopologyArgument,
    language: Annotated[
        Format, typer.Option("--format", help="DOT is for Graphviz.")
    ] = Format.MERMAID,
) -> None:
    """Draw a topology in Mermaid or DOT."""
    from anybolt.topology.drawing import dot, mermaid

    draw = dot if language is Format.DOT else mermaid
    typer.echo(draw(anybolt.load_topology(file)))
