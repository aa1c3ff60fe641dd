"""`anybolt state`."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import anybolt
from anybolt.cli._shared import app, counted, exit_on_state_error, printable, refuse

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
    """Show each task's keys and tuples in flight. A run may be using the state."""
    from anybolt.state.compaction import net_effect
    from anybolt_bridge.columns import Column

    rows = [("COMPONENT", "TASK", "KEYS", "BYTES", "IN-FLIGHT")]
    with _reading(place) as store:
        flying: Counter[tuple[str, int]] = Counter()
        for each in store.last_checkpoint().in_flight:
            flying[each.envelope.receiver or each.envelope.sender] += each.rows.length
        for task in sorted({*store.tasks(), *flying}):
            parts = net_effect(store.load_counted(task), time.time())
            keys = sum(Column(part.keys).checked_length() for part in parts)
            size = sum(len(part.keys) + len(part.values) for part in parts)
            rows.append(
                (printable(task[0]), str(task[1]), f"{keys:,}", f"{size:,}", f"{flying[task]:,}")
            )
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
    with exit_on_state_error():
        parts = read_dump(source)
        if topology:
            parts = {name: _fitted(name, it, topology, repartition) for name, it in parts.items()}
        with locked(directory), opened(directory) as store, store.revising() as revision:
            for name, part in parts.items():
                # Restored, a sink would write again what it has not acked.
                if not (repartition and part.is_unchanged_sink(name, revision)):
                    part.restore(name, revision)
    keys = sum(len(part.entries) for part in parts.values())
    flying = sum(each.rows.length for part in parts.values() for each in part.in_flight)
    more = f", and {counted(flying, 'tuple')} in flight" if flying else ""
    text = f"Restored {counted(keys, 'key')} of {counted(len(parts), 'component')}{more}."
    typer.echo(text, err=True)


def _fitted(name: str, part: "Dumped", topology: "anybolt.Topology", repartition: bool) -> "Dumped":
    from anybolt.state.dump import repartitioned
    from anybolt.state.layout import Layout, check_layout

    component = topology.components.get(name)
    if component and part.layout != Layout.of(component):
        if repartition:
            return repartitioned(part, component, topology)
        if part.entries:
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
def _reading(place: Path) -> Iterator["StateStore"]:
    from anybolt.state.database import exists
    from anybolt.state.store import StateError, opened

    directory, _ = _locate(place)
    with exit_on_state_error():
        if not exists(directory):
            raise StateError(f"there is no state in {directory}")
        with opened(directory, read_only=True) as store:
            yield store
