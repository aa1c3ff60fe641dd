"""`anybolt dead`."""

import fcntl
import os
import re
import shlex
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import anybolt
from anybolt.cli._cluster_options import RayOption
from anybolt.cli._running import Format, import_numpy_without_threads, supervise
from anybolt.cli._shared import (
    DebugOption,
    FormatOption,
    TopologyArgument,
    app,
    counted,
    exit_on_state_error,
    fail,
    printable,
    refuse,
    state_directory,
)

if TYPE_CHECKING:
    from anybolt.cluster.control.control import Control
    from anybolt.worker.log import Log

_REMINDER_SECS = 10.0
_REMINDER = (
    "still sending. `anybolt top` shows how far it is, and any outage that holds it up. "
    "It goes on if you press Ctrl-C"
)

group = typer.Typer(help="List dead letters, send them again, or drop them.", no_args_is_help=True)
app.add_typer(group, name="dead")


def _not_empty(text: str | None) -> str | None:
    if text == "":  # an unset variable must not select everything
        raise typer.BadParameter("it is empty")
    return text


_Target = Annotated[
    str, typer.Argument(metavar="FILE|NAME", help="A topology file, or a running topology's name.")
]
_Bolt = Annotated[
    str | None,
    typer.Option(metavar="NAME", callback=_not_empty, help="Only this bolt's, or this spout's."),
]
_Reason = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT",
        callback=_not_empty,
        help="Only the group that is listed with this reason, or else reasons that contain it.",
    ),
]


@group.command("list")
def list_letters(
    target: _Target,
    bolt: _Bolt = None,
    reason: _Reason = None,
    each: Annotated[bool, typer.Option("--each", help="Every letter, and no groups.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="A line of JSON for each.")] = False,
    ray: RayOption = None,
) -> None:
    """Show the dead letters by bolt and reason, with their numbers and a few examples."""
    from anybolt.cli._letters import footer, show
    from anybolt.state.letter_queue import forget_redriven
    from anybolt.state.letter_survey import Survey
    from anybolt.state.letter_views import every_letter

    with exit_on_state_error(), ExitStack() as resources:
        if topology := _load(target, ray):
            forget_redriven(topology)
            survey = Survey(topology)
            summary = survey.summary(bolt, reason, 0)
            letters = every_letter(partial(survey.page, bolt, reason))
        else:
            control = resources.enter_context(_connect(target, ray))
            summary = control.dead_letters(bolt, reason, 0)
            letters = control.each_dead_letter(bolt, reason)
        staying = 0
        for letter in letters if each else ():
            staying += bool(letter.stays)
            show(letter, as_json)
        for listed in () if each else summary.groups:
            show(listed, as_json)
        sys.stdout.flush()
    typer.echo(footer(summary, staying), err=True)
    for note in _elsewhere(topology, Path(summary.path)) if topology else ():
        typer.echo(printable(note), err=True)


@group.command()
def redrive(
    target: _Target,
    bolt: _Bolt = None,
    reason: _Reason = None,
    ray: RayOption = None,
    log_format: FormatOption = Format.TEXT,
    debug: DebugOption = False,
) -> None:
    """Send dead letters to the bolts that failed them. The topology may be running or stopped."""
    topology = _load(target, ray)
    import_numpy_without_threads()
    from anybolt.worker.log import Log

    log = Log("json" if log_format is Format.JSON else "text", "info")
    with exit_on_state_error(), ExitStack() as resources:
        if topology:
            resources.enter_context(_alone(target))
        if control := (_find_running(topology) if topology else _connect(target, ray)):
            (reminder := threading.Timer(_REMINDER_SECS, log.write, ["info", _REMINDER])).start()
            resources.callback(reminder.cancel)
            done = resources.enter_context(control).redrive(bolt, reason)
            text = f"{counted(done.sent, 'dead letter')} sent to {control.name}"
            log.write("info", text, kind="redrive", count=done.sent, staying=done.staying)
            _warn_of_staying(log, done.staying, target, ray)
            return
        assert topology
        status = _redrive_stopped(topology, target, bolt, reason, log, log_format, debug)
    raise typer.Exit(status)


@group.command()
def drop(
    target: _Target,
    bolt: _Bolt = None,
    reason: _Reason = None,
    everything: Annotated[bool, typer.Option("--all", help="Every letter.")] = False,
    ray: RayOption = None,
) -> None:
    """Discard dead letters for good. The topology may be running or stopped."""
    if everything == (bolt is not None or reason is not None):
        refuse("error: say which letters to drop, either with --bolt or --reason, or with --all")
    from anybolt.state import letter_queue
    from anybolt.state.letter_survey import Survey

    topology = _load(target, ray)
    with exit_on_state_error():
        if control := (_find_running(topology) if topology else _connect(target, ray)):
            with control:
                count = control.drop_dead_letters(bolt, reason)
        else:
            assert topology
            count = letter_queue.drop(topology, Survey(topology).selector(bolt, reason))
    typer.echo(f"Dropped {counted(count, 'dead letter')}.", err=True)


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


def _load(target: str, ray: str | None) -> "anybolt.Topology | None":
    """None for the name of a running topology, which has no dot or slash."""
    is_file = "." in target or "/" in target or (os.path.isfile(target) and not ray)
    if is_file and ray:
        refuse("error: with --ray, give the topology's NAME, as `anybolt list` shows it")
    return anybolt.load_topology(target) if is_file else None


def _connect(name: str, ray: str | None) -> "Control":
    from anybolt.cluster.errors import NotRunningError

    try:
        return anybolt.connect(name, ray)
    except NotRunningError as error:
        raise NotRunningError(f"{error}. For one that is stopped, give its FILE") from None


def _find_running(topology: "anybolt.Topology") -> "Control | None":
    """The run that has the same file of letters. Others may have the same name."""
    from anybolt.cluster.control.home import known_names
    from anybolt.cluster.errors import NotRunningError
    from anybolt.state.dead_letters import dead_letter_path

    path, found = os.path.realpath(dead_letter_path(topology)), []
    for name in filter(re.compile(rf"{re.escape(topology.name)}(-\d+)?").fullmatch, known_names()):
        with suppress(NotRunningError), anybolt.connect(name) as control:
            if os.path.realpath(control.dead_letter_path()) == path:
                found.append(name)
    if len(found) > 1:
        refuse(f"error: {' and '.join(found)} share these letters. Give the NAME of one")
    return anybolt.connect(found[0]) if found else None


def _redrive_stopped(
    topology: "anybolt.Topology",
    target: str,
    bolt: str | None,
    reason: str | None,
    log: "Log",
    log_format: Format,
    debug: bool,
) -> int:
    """In a run that starts no spout. Return the exit status."""
    from anybolt.state import dead_letters
    from anybolt.state.extra_tasks import with_tasks_in_use
    from anybolt.state.letter_survey import Survey
    from anybolt.state.redrive import deliveries, put_in_flight, read_lines

    topology = with_tasks_in_use(topology, partial(log.write, "info"))
    path = dead_letters.dead_letter_path(topology)
    for note in _elsewhere(topology, path):
        log.write("warning", note)
    selector = Survey(topology).selector(bolt, reason)
    if topology.state is None:
        lines = list(read_lines(topology, None, selector))
        tuples, in_flight = deliveries(lines), 0
    else:
        directory, tell = Path(topology.directory, topology.state), partial(log.write, "info")
        (lines, in_flight), tuples = put_in_flight(topology, directory, tell, selector), []
    sent = [line.text for line in lines if line.delivery]
    fields = {"kind": "redrive", "count": len(sent), "staying": len(lines) - len(sent)}
    log.write("info", f"{counted(len(sent), 'dead letter')} to send", **fields)
    if earlier := max(in_flight - len(sent), 0):
        log.write("info", f"{counted(earlier, 'tuple')} still in flight from an earlier run")
    _warn_of_staying(log, len(lines) - len(sent), target, None)
    if not (tuples or in_flight):
        return 0
    result = supervise(topology, log_format, debug, redrive=tuples)
    if tuples and result.settled:
        dead_letters.remove(path, map(dead_letters.mark, sent))
    elif tuples:
        log.write("warning", "the letters stay listed, and some may have been delivered")
    return result.status or int(not result.settled)


def _warn_of_staying(log: "Log", count: int, target: str, ray: str | None) -> None:
    if count:
        command = shlex.join(["anybolt", "dead", "list", target, *(("--ray", ray) if ray else ())])
        log.write("warning", f"{count:,} cannot be sent, and stay: `{command}` says why")


def _elsewhere(topology: "anybolt.Topology", in_use: Path) -> list[str]:
    from anybolt.state.dead_letters import other_letter_files

    return [
        f"More letters are in {path}. To use them, move its lines to the end of {in_use}"
        for path in other_letter_files(topology, in_use)
    ]


@contextmanager
def _alone(file: str) -> Iterator[None]:
    """Keep another redrive out. With `state:`, the directory's lock keeps out any run too."""
    with open(file, "rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fail(f"another `anybolt dead redrive` of {file} is running")
        yield
