"""The `anybolt` command.

Each module here adds its commands to `app`. To keep `--help` quick, a command imports the runtime
only when it runs, or uses the public names of `anybolt`, which load on first use.
"""

import gc
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated

import typer

from anybolt.cli._shared import app, fail, printable, refuse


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


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    for module in iter_modules(__path__):  # `--help` lists the commands in this order
        if not module.name.startswith("_"):
            import_module(f"{__name__}.{module.name}")
    try:
        app(prog_name="anybolt")
    except Exception as error:
        _exit_if_expected(error)
        raise


def _exit_if_expected(error: Exception) -> None:
    """These errors are the user's to fix, so they get a message and no traceback."""
    from anybolt.cluster.errors import ControlError, RefusedError
    from anybolt.topology.problems import TopologyError
    from anybolt_spec.errors import UsageError

    if isinstance(error, ControlError):
        fail(printable(f"error: {error}"), 2 if isinstance(error, RefusedError) else 1)
    if isinstance(error, TopologyError):
        refuse(error)
    if isinstance(error, UsageError):
        refuse(f"Error: {error}")
