"""`anybolt call`."""

import os
import sys
from functools import partial
from typing import Annotated, Any

import typer

from anybolt.cli._cluster_options import RayOption, at_home
from anybolt.cli._shared import app, fail, printable, refuse


@app.command()
def call(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A running topology, or http://HOST:PORT.")
    ],
    function: Annotated[str, typer.Argument(metavar="FUNCTION")],
    args: Annotated[str, typer.Argument(metavar="ARGS", help="Text. - reads standard input.")] = "",
    as_json: Annotated[
        bool, typer.Option("--json", help="Read ARGS as JSON, and print the answer as JSON.")
    ] = False,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECS", min=0.001, max=86_400, help="Give up after this long."),
    ] = None,
    ray: RayOption = None,
) -> None:
    """Call a function of a topology that has `rpc_calls`, and print the answer.

    A URL's token is read from ANYBOLT_RPC_TOKEN.
    """
    import msgspec

    from anybolt import rpc
    from anybolt.cluster.control.suspension import require_awake
    from anybolt_bridge.errors import BadValueError

    given = sys.stdin.buffer.read() if args == "-" else os.fsencode(args)
    try:
        text = given.decode("utf-8-sig")
        value = msgspec.json.decode(text) if as_json else text
    except (ValueError, RecursionError) as error:
        refuse(f"error: ARGS is not {'JSON' if as_json else 'UTF-8'}: {error}")
    if not ray:
        require_awake(name)
    try:
        token = os.environ.get("ANYBOLT_RPC_TOKEN")
        job = partial(rpc.call, name, function, value, timeout=timeout, token=token)
        _show(at_home(ray, job), as_json)
    except rpc.CallError as error:
        wrong = isinstance(error, rpc.BadCallError | rpc.UnknownFunctionError)
        fail(printable(f"{error.kind()}: {error}"), 2 if wrong else 1)
    except BadValueError as error:
        fail(f"error: the answer cannot be printed: {error}")


def _show(answer: Any, as_json: bool) -> None:
    from anybolt.connectors.rpc.bodies import as_json_body, encode_answer

    body = as_json_body(answer) if as_json else encode_answer(answer, as_msgpack=False)[1]
    if sys.stdout.isatty():
        typer.echo(printable(body.decode(errors="backslashreplace")))
    else:
        typer.echo(body, nl=not isinstance(answer, bytes))
