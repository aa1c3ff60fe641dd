"""`anybolt schema`."""

import json

import typer

from anybolt.cli._shared import app


@app.command()
def schema() -> None:
    """Print the JSON Schema of topology files, for completion in editors."""
    from anybolt.topology.schema import topology_schema

    typer.echo(json.dumps(topology_schema(), indent=2))
