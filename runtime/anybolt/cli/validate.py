"""`anybolt validate`."""

import typer

from anybolt.cli._shared import TopologyArgument, counted, load_or_exit


def register(app: typer.Typer) -> None:
    app.command()(validate)


def validate(file: TopologyArgument) -> None:
    """Report every mistake in a topology, and start nothing."""
    topology = load_or_exit(file)
    roles = [component.role for component in topology.components.values()]
    spouts, bolts = (counted(roles.count(role), role) for role in ("spout", "bolt"))
    typer.echo(f"{topology.name} is valid: {spouts} and {bolts}.")
