"""Lists `run` among the commands. `main` goes straight to `_run.py` for it."""

import typer

from anybolt.cli import _run
from anybolt.cli._shared import app

_PASS_ALL_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


@app.command(help=_run.SUMMARY, add_help_option=False, context_settings=_PASS_ALL_ON)
def run(context: typer.Context) -> None:
    raise typer.Exit(_run.run(context.args))
