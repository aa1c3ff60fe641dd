"""`anybolt dead`."""

import fcntl
import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer

import anybolt
from anybolt.cli._running import (
    DebugOption,
    Format,
    FormatOption,
    import_numpy_without_threads,
    supervise,
)
from anybolt.cli._shared import (
    TopologyArgument,
    app,
    counted,
    exit_on_state_error,
    fail,
    printable,
    state_directory,
)

if TYPE_CHECKING:
    from anybolt.state.redrive import Line
    from anybolt.topology.mask import Mask

_LONGEST_TUPLE = 500

group = typer.Typer(help="List dead letters, and send them again.", no_args_is_help=True)
app.add_typer(group, name="dead")


@group.command("list")
def list_letters(file: TopologyArgument) -> None:
    """Show each dead letter with its reason. The topology may be running."""
    from anybolt.state.dead_letters import dead_letter_path
    from anybolt.state.redrive import fresh_id_of, read_lines
    from anybolt.topology.secrets import mask_for

    topology = anybolt.load_topology(file)
    mask, path = mask_for(topology.secrets), dead_letter_path(topology)
    count = staying = 0
    with exit_on_state_error():
        for line in read_lines(topology, fresh_id_of(topology)):
            count, staying = count + 1, staying + bool(line.stays)
            text = "\n    ".join(map(printable, _describe(line, mask))) + "\n"
            sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    rest = f", of which {staying:,} cannot be redriven" if staying else ""
    typer.echo(f"{counted(count, 'dead letter')} in {printable(str(path))}{rest}.", err=True)
    for note in _elsewhere(topology, path):
        typer.echo(printable(note), err=True)


@group.command()
def redrive(
    file: TopologyArgument, log_format: FormatOption = Format.TEXT, debug: DebugOption = False
) -> None:
    """Send each dead letter to the bolt that failed it, in a run that starts no spout."""
    topology = anybolt.load_topology(file)
    import_numpy_without_threads()
    from anybolt.state import dead_letters
    from anybolt.state.redrive import deliveries, put_in_flight, read_lines
    from anybolt.worker.log import Log

    log = Log("json" if log_format is Format.JSON else "text", "info")
    with exit_on_state_error(), _stopped(file, topology):
        path = dead_letters.dead_letter_path(topology)
        for note in _elsewhere(topology, path):
            log.write("warning", note)
        if topology.state is None:
            lines = list(read_lines(topology))
            tuples, in_flight = deliveries(lines), 0
        else:
            directory = Path(topology.directory, topology.state)
            lines, in_flight = put_in_flight(topology, directory, partial(log.write, "info"))
            tuples = []
        sent = [line.text for line in lines if line.delivery]
        log.write("info", f"{counted(len(sent), 'dead letter')} to send")
        if earlier := max(in_flight - len(sent), 0):
            log.write("info", f"{counted(earlier, 'tuple')} still in flight from an earlier run")
        if staying := len(lines) - len(sent):
            command = shlex.join(["anybolt", "dead", "list", str(file)])
            log.write("warning", f"{staying:,} cannot be sent: `{command}` says why")
        if not (tuples or in_flight):
            return
        result = supervise(topology, log_format, debug, redrive=tuples)
        if tuples and result.settled:
            dead_letters.remove(path, sent)
        elif tuples:
            log.write("warning", "the letters stay listed, and some may have been delivered")
    raise typer.Exit(result.status or int(not result.settled))


@group.command()
def evict(file: TopologyArgument) -> None:
    """Make dead letters of the stored tuples in flight that no longer fit the topology."""
    from anybolt.state.adoption import adopt
    from anybolt.state.dead_letters import dead_letter_path
    from anybolt.state.store import locked, opened

    topology = anybolt.load_topology(file)
    directory, path = state_directory(file, topology), dead_letter_path(topology)
    with exit_on_state_error(), locked(directory), opened(directory) as store:
        with store.revising(lambda note: typer.echo(printable(note), err=True)) as revision:
            count = adopt(revision, topology, evict=True)
        store.settle_letters(path)
    typer.echo(f"Added {counted(count, 'dead letter')} to {printable(str(path))}.", err=True)


def _elsewhere(topology: "anybolt.Topology", in_use: Path) -> list[str]:
    from anybolt.state.dead_letters import other_letter_files

    return [
        f"More letters are in {path}. To use them, move its lines to the end of {in_use}"
        for path in other_letter_files(topology, in_use)
    ]


def _describe(line: "Line", mask: "Mask") -> Iterator[str]:
    if letter := line.letter:
        where = f"{letter.sender} -> {letter.bolt}[{letter.task}]" if letter.bolt else letter.spout
        stream = "" if letter.stream == "default" else f" ({letter.stream})"
        names = ("key", "start", "end", "value") if letter.is_window else letter.fields
        fits = len(names) == len(letter.values)
        shown = dict(zip(names, letter.values)) if fits else letter.values
        values = json.dumps(mask.within(shown), ensure_ascii=False)
        yield " ".join(f"{letter.time} {where}{stream}".split()) + f" {_clipped(values)}"
        yield from mask(letter.reason).split("\n")
    else:
        yield _clipped(mask(line.text.decode(errors="replace")))
    if line.stays:
        yield from f"cannot be redriven: {line.stays}".split("\n")


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_TUPLE else text[:_LONGEST_TUPLE] + "…"


@contextmanager
def _stopped(file: Path, topology: "anybolt.Topology") -> Iterator[None]:
    """Keep another redrive out too. With `state:`, the directory's lock keeps out any run."""
    from anybolt.cluster.control.home import dial

    if topology.state is None:
        with suppress(OSError), dial(topology.name):
            command = shlex.join(["anybolt", "kill", topology.name])
            fail(f"{topology.name!r} is running. Stop it first, as with `{command}`")
    with open(file, "rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fail(f"another `anybolt dead redrive` of {file} is running")
        yield
