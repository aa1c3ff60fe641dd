"""What several commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from anybolt.cli._running import DEBUG_HELP, FORMAT_HELP, Format

if TYPE_CHECKING:
    from anybolt.topology.model import Topology

app = typer.Typer(
    help="Run stream topologies whose spouts and bolts are processes in any language.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

TopologyArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="A topology file, or Storm's Flux.")
]
FormatOption = Annotated[Format, typer.Option(help=FORMAT_HELP)]
DebugOption = Annotated[bool, typer.Option("--debug", help=DEBUG_HELP)]


def fail(reason: object, status: int = 1) -> NoReturn:
    typer.echo(str(reason), err=True)
    sys.exit(status)


def refuse(reason: object) -> NoReturn:
    """End with the status for bad usage or an invalid topology."""
    fail(reason, 2)


@contextmanager
def exit_on_state_error() -> Iterator[None]:
    from anybolt.state.errors import StateError

    sys.set_int_max_str_digits(0)  # Integers may have any size.
    try:
        yield
    except BrokenPipeError:
        raise
    except (StateError, OSError) as error:
        fail(printable(str(error)))


def printable(text: str) -> str:
    from anybolt.worker import log  # slow to import, and `call` seldom needs it

    return log.printable(text)


def state_directory(file: Path, topology: "Topology") -> Path:
    from anybolt.topology.flux_advice import followable

    if topology.state is None:
        message = f"{file} keeps no state: it has no top-level `state: DIR`"
        refuse(followable(message, topology.flux_file))
    return Path(topology.directory, topology.state)


def show_warnings(topology: "Topology") -> None:
    for warning in topology.warnings:
        typer.echo(f"warning: {warning}", err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
