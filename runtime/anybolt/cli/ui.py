"""`anybolt ui`."""

import os
import re
import secrets
from typing import Annotated

import typer

import anybolt
from anybolt.cli._cluster_options import RayOption
from anybolt.cli._shared import app, fail, refuse

_TOKEN_VARIABLE = "ANYBOLT_UI_TOKEN"
_METRICS_TOKEN_VARIABLE = "ANYBOLT_METRICS_TOKEN"
_EXTRA_MODULES = ("aiohttp", "prometheus_client")


@app.command()
def ui(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Only this topology, and not all.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8642,
    ray: RayOption = None,
) -> None:
    """Serve a dashboard, /metrics and /healthz on this machine's loopback address.

    Every request needs a token. It is a new one each time, unless ANYBOLT_UI_TOKEN gives it.
    ANYBOLT_METRICS_TOKEN gives a second one, which can read only /metrics and /healthz.
    """
    import asyncio

    try:
        from anybolt.ui.guard import Tokens
        from anybolt.ui.server import HOST, Dashboard, serve
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA_MODULES:
            raise
        refuse("error: the dashboard needs the `ui` extra: pip install 'anybolt[ui]'")
    given = _token_from(_TOKEN_VARIABLE)
    tokens = Tokens(given or secrets.token_urlsafe(24), _token_from(_METRICS_TOKEN_VARIABLE))
    if tokens.full == tokens.metrics:
        refuse(
            f"error: {_METRICS_TOKEN_VARIABLE} must differ from {_TOKEN_VARIABLE}, "
            "which can read tuples and kill topologies"
        )
    # Report a wrong name or address now, rather than serve an empty page.
    if name:
        anybolt.connect(name, ray).close()
    elif ray:
        anybolt.list_topologies(ray)

    def announce(port: int) -> None:
        # A token that outlives this process must not land in a service's log.
        typer.echo(f"http://{HOST}:{port}/?token={f'${_TOKEN_VARIABLE}' if given else tokens.full}")
        filled = ", with that variable's value filled in" if given else ""
        typer.echo(f"Open that address in a browser{filled}. Ctrl-C stops the dashboard.", err=True)

    try:
        asyncio.run(serve(Dashboard(tokens, name, ray), port, announce))
    except OSError as error:
        fail(f"error: {error.strerror}. Choose another port with --port")


def _token_from(variable: str) -> str | None:
    token = os.environ.get(variable) or None
    if token and not re.fullmatch("[A-Za-z0-9_-]{16,200}", token):
        refuse(f"error: {variable} must be 16 to 200 letters, digits, `-` and `_`")
    return token
