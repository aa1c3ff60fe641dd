"""Gathers the commands under Typer."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Annotated

import typer

from anybolt.cli._shared import app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"anybolt {version('anybolt')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def dispatch() -> None:
    for module in iter_modules([str(Path(__file__).parent)]):  # `--help` lists them in this order
        if not module.name.startswith("_"):
            import_module(f"{__package__}.{module.name}")
    app(prog_name="anybolt")
