"""`anybolt keygen`."""

from pathlib import Path
from typing import Annotated

import typer

from anybolt.cli._shared import app, refuse


@app.command()
def keygen(
    directory: Annotated[Path, typer.Argument(help="Where to write them.")] = Path(),
) -> None:
    """Make the CURVE keys for a component that attaches over TCP."""
    from anybolt_bridge.curve import write_keys

    try:
        host, client = write_keys(directory)
    except OSError as error:
        refuse(error)
    typer.echo(f"{host}: name it as `keys` under the component's `attach`")
    typer.echo(f"{client}: give it to the process that attaches, as ANYBOLT_KEY_FILE")
