"""The `anybolt` command.

Each module here has `register(app)`. They import the runtime inside their commands, which keeps
`--help` quick.
"""

import gc
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated

import typer


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"anybolt {version('anybolt')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    app = typer.Typer(
        help="Run stream topologies whose spouts and bolts are processes in any language.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    for module in iter_modules(__path__):
        if not module.name.startswith("_"):
            import_module(f"{__name__}.{module.name}").register(app)
    app(prog_name="anybolt")
