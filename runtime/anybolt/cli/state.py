"""`anybolt state`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import anybolt
from anybolt.cli._shared import app, counted, fail, refuse

if TYPE_CHECKING:
    from anybolt.state.dump import Dumped
    from anybolt.state.store import StateStore

Place = Annotated[
    Path, typer.Argument(metavar="FILE", help="A topology file, or its state directory.")
]

group = typer.Typer(help="List, dump and restore stored state.", no_args_is_help=True)
app.add_typer(group, name="state")


@group.command("list")
def list_state(place: Place) -> None:
    """Show how many keys each task holds. A run may be using the state."""
    from anybolt.state.compaction import net_effect
    from anybolt_bridge.columns import Column

    rows = [("COMPONENT", "TASK", "KEYS", "BYTES")]
    with _reading(place) as store:
        for task in store.tasks():
            parts = net_effect(store.load_counted(task), time.time())
            keys = sum(Column(part.keys).checked_length() for part in parts)
            size = sum(len(part.keys) + len(part.values) for part in parts)
            rows.append((task[0], str(task[1]), f"{keys:,}", f"{size:,}"))
    widths = [max(map(len, column)) for column in zip(*rows)]
    for name, *numbers in rows:
        typer.echo("  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])]))


@group.command()
def dump(
    place: Place,
    component: Annotated[
        list[str] | None, typer.Option("--component", "-c", help="Only this one. Repeatable.")
    ] = None,
) -> None:
    """Write the state to standard output, as JSON Lines. A run may be using it."""
    from anybolt.state.dump import dump_lines

    with _reading(place) as store:
        known = sorted(store.layouts())
        for name in component or ():
            if name not in known:
                refuse(f"no component {name!r} has run on this state; there are {', '.join(known)}")
        for line in dump_lines(store, dict.fromkeys(component or known)):
            sys.stdout.buffer.write(line.encode() + b"\n")


@group.command()
def restore(
    place: Place,
    source: Annotated[
        typer.FileBinaryRead, typer.Argument(metavar="DUMP", help="A dump, or - for stdin.")
    ],
    repartition: Annotated[
        bool,
        typer.Option(
            "--repartition", help="Move a fields-grouped bolt's keys to suit its new `tasks`."
        ),
    ] = False,
) -> None:
    """Replace the state of each component that is in a dump."""
    from anybolt.state.dump import read_dump
    from anybolt.state.store import locked, opened

    directory, topology = _locate(place)
    if repartition and topology is None:
        refuse("--repartition needs the topology file, for its `tasks`")
    with _exit_on_state_error():
        parts = read_dump(source)
        if topology:
            parts = {name: _fitted(name, it, topology, repartition) for name, it in parts.items()}
        changes = [change for name, part in parts.items() for change in part.changes(name)]
        with locked(directory), opened(directory) as store:
            store.overwrite({name: part.layout for name, part in parts.items()}, changes)
    keys = sum(len(part.entries) for part in parts.values())
    typer.echo(f"Restored {counted(keys, 'key')} of {counted(len(parts), 'component')}.", err=True)


def _fitted(name: str, part: "Dumped", topology: "anybolt.Topology", repartition: bool) -> "Dumped":
    from anybolt.state.dump import repartitioned
    from anybolt.state.layout import Layout, check_layout

    component = topology.components.get(name)
    if component and part.entries and part.layout != Layout.of(component):
        if repartition:
            return repartitioned(part, component)
        check_layout(component, part.layout)
    return part


def _locate(place: Path) -> "tuple[Path, anybolt.Topology | None]":
    if place.is_dir():
        return place, None
    topology = anybolt.load_topology(place)
    if topology.state is None:
        refuse(f"{place} keeps no state: it has no top-level `state: DIR`")
    return Path(topology.directory, topology.state), topology


@contextmanager
def _exit_on_state_error() -> Iterator[None]:
    from anybolt.state.store import StateError

    sys.set_int_max_str_digits(0)  # Integers may have any size.
    try:
        yield
    except BrokenPipeError:
        raise
    except (StateError, OSError) as error:
        fail(error)


@contextmanager
def _reading(place: Path) -> Iterator["StateStore"]:
    from anybolt.state.database import exists
    from anybolt.state.store import StateError, opened

    directory, _ = _locate(place)
    with _exit_on_state_error():
        if not exists(directory):
            raise StateError(f"there is no state in {directory}")
        with opened(directory, read_only=True) as store:
            yield store
