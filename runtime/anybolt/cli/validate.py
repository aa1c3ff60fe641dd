"""`anybolt validate`."""

import typer

import anybolt
from anybolt.cli._shared import TopologyArgument, app, counted, show_warnings


@app.command()
def validate(file: TopologyArgument) -> None:
    """Report every mistake in a topology, and syntax errors in its code. Nothing is started."""
    from anybolt.topology.syntax import check_syntax

    topology = anybolt.load_topology(file)
    check_syntax(topology)
    show_warnings(topology)
    roles = [component.role for component in topology.components.values()]
    spouts, bolts = (counted(roles.count(role), role) for role in ("spout", "bolt"))
    typer.echo(f"{topology.name} is valid: {spouts} and {bolts}.")
