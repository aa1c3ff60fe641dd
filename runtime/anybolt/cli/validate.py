"""`anybolt validate`."""

import typer

from anybolt.cli._shared import TopologyArgument, app, counted, load


@app.command()
def validate(file: TopologyArgument) -> None:
    """Report every mistake in a topology, and start nothing."""
    topology = load(file)
    roles = [component.role for component in topology.components.values()]
    spouts, bolts = (counted(roles.count(role), role) for role in ("spout", "bolt"))
    typer.echo(f"{topology.name} is valid: {spouts} and {bolts}.")
