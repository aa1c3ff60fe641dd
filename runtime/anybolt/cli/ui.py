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
_EXTRA_MODULES = ("aiohttp", "prometheus_client")


@app.command()
def ui(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Only this topology, and not all.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8642,
    ray: RayOption = None,
) -> None:
    """Serve a dashboard, and Prometheus's /metrics, on this machine's loopback address.

    Every request needs a token. It is a new one each time, unless ANYBOLT_UI_TOKEN gives it.
    """
    import asyncio

    try:
        from anybolt.ui.server import HOST, Dashboard, serve
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA_MODULES:
            raise
        refuse("error: the dashboard needs the `ui` extra: pip install 'anybolt[ui]'")
    token = os.environ.get(_TOKEN_VARIABLE) or secrets.token_urlsafe(24)
    if not re.fullmatch("[A-Za-z0-9_-]{16,200}", token):
        refuse(f"error: {_TOKEN_VARIABLE} must be 16 to 200 letters, digits, `-` and `_`")
    # Report a wrong name or address now, rather than serve an empty page.
    if name:
        anybolt.connect(name, ray).close()
    elif ray:
        anybolt.list_topologies(ray)

    def announce(port: int) -> None:
        typer.echo(f"http://{HOST}:{port}/?token={token}")
        typer.echo("Open that address in a browser. Ctrl-C stops the dashboard.", err=True)

    try:
        asyncio.run(serve(Dashboard(token, name, ray), port, announce))
    except OSError as error:
        fail(f"error: {error.strerror}. Choose another port with --port")
