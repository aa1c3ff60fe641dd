"""The `anybolt` command.

Each module here has `register(app)`. They import the runtime inside their commands, which keeps
`--help` quick.
"""

from importlib import import_module
from pkgutil import iter_modules

import typer


def main() -> None:
    app = typer.Typer(
        help="Run stream topologies whose spouts and bolts are processes in any language.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for module in iter_modules(__path__):
        if not module.name.startswith("_"):
            import_module(f"{__name__}.{module.name}").register(app)
    app(prog_name="anybolt")
