"""`anybolt wrap`: the script adapter as a component for any multilang host."""

import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from anybolt.cli._shared import app


def as_flags(message: str) -> str:
    """Its advice is written for a topology file, as in `mode: stream`."""

    def flag(option: re.Match[str]) -> str:
        value = "" if option[2] == "true" else f" {option[2]}"
        return f"`--{option[1].replace('_', '-')}{value}`"

    return re.sub(r"`(\w+): (\w+)`", flag, message)


# Everything after the command's name is the command's own, with or without `--`.
@app.command(context_settings={"allow_interspersed_args": False})
def wrap(
    context: typer.Context,
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", show_default=False)],
    mode: Annotated[str | None, Option(help="batch, filter, map, each or stream.")] = None,
    spout: Annotated[bool, Option("--spout", help="Emit the command's lines as a spout.")] = False,
    shell: Annotated[bool, Option("--shell", help="COMMAND is one string for sh.")] = False,
    field: Annotated[
        list[str] | None, Option(help="An output field; if given, the host must declare the same.")
    ] = None,
    send: Annotated[
        list[str] | None, Option(help="An input field that the script reads; all by default.")
    ] = None,
    keep: Annotated[list[str] | None, Option(help="A field to copy from the input.")] = None,
    stdin: Annotated[str | None, Option(help="What it reads: text, tsv or json.")] = None,
    stdout: Annotated[str | None, Option(help="What it prints: text, tsv or json.")] = None,
    marker: Annotated[str | None, Option(help="The line that ends a reply in map mode.")] = None,
    timeout: Annotated[float | None, Option(help="Seconds that the script may take.")] = None,
    success_code: Annotated[list[int] | None, Option(help="An exit status to accept.")] = None,
    batch_size: Annotated[int | None, Option(help="The most lines to send at a time.")] = None,
    start_ahead: Annotated[bool, Option(help="Start the next batch's process early.")] = False,
    per_batch: Annotated[
        bool, Option("--per-batch", help="A result for each batch is meant, as of sort or wc.")
    ] = False,
    allow_dash: Annotated[bool, Option("--allow-dash", help="Let {field} start with -.")] = False,
    terminal: Annotated[bool, Option("--terminal", help="Make its stdout a terminal.")] = False,
    encoding: Annotated[str | None, Option(help="Of its lines; utf-8 by default.")] = None,
    locale: Annotated[str | None, Option(help="Its locale; C.UTF-8 by default.")] = None,
) -> None:
    """Run a script as a multilang bolt or spout, under anybolt or Apache Storm.

    The topology starts this command, which speaks the protocol on its standard input and output.
    Options that name one field or status can be repeated.
    """
    from msgspec import ValidationError, convert

    from anybolt.connectors.script.bolt import ScriptBolt
    from anybolt.connectors.script.spec import ScriptOptions, find_mistakes, partial_input_problem
    from anybolt.connectors.script.spout import ReplayingScriptSpout

    if shell and len(command) > 1:
        raise typer.BadParameter("--shell takes the whole script as one argument: quote it")
    given = context.params | {
        "script": command[0] if shell else command,
        "send": [name for name in send if name] if send else None,
        "keep": keep or None,
        "success_codes": success_code or None,
    }
    chosen = {key: given[key] for key in ScriptOptions.__struct_fields__ if given[key] is not None}
    try:
        options = convert(chosen, ScriptOptions)
    except ValidationError as error:
        raise typer.BadParameter(str(error)) from None
    for key, message in find_mistakes(options, spout, field or (), {}):
        if key != "fields":  # only the handshake tells for certain
            raise typer.BadParameter(as_flags(message))
    if problem := partial_input_problem(options, Path()):
        raise typer.BadParameter(as_flags(problem))
    (ReplayingScriptSpout if spout else ScriptBolt)(options, field or ()).run()
