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
from anybolt.cli._shared import (
    TopologyArgument,
    app,
    counted,
    exit_on_state_error,
    printable,
    refuse,
    state_directory,
)

if TYPE_CHECKING:
    from anybolt.state.dump import Dumped
    from anybolt.state.revision import Revision
    from anybolt.state.store import StateStore

Place = Annotated[
    Path, typer.Argument(metavar="FILE", help="A topology file, or its state directory.")
]

group = typer.Typer(help="List, dump, restore, rename and reset state.", no_args_is_help=True)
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
            "--repartition", help="Move a fields-grouped class's keys to suit its new `tasks`."
        ),
    ] = False,
    key: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN",
            help="With --repartition: where a key holds the field that it is grouped by, as in "
            """'{word}' or '["{word}", "*"]'. Repeatable.""",
        ),
    ] = None,
) -> None:
    """Replace the state of each component that is in a dump."""
    from anybolt.state.dump import read_dump
    from anybolt.state.rescaling import rescale
    from anybolt.state.store import locked, opened
    from anybolt.topology.traits import Traits

    directory, topology = _locate(place)
    if repartition and topology is None:
        refuse("--repartition needs the topology file, for its `tasks`")
    if key and not repartition:
        refuse("--key is only for --repartition")
    with exit_on_state_error():
        parts = read_dump(source)
        rescaling = []
        if topology:
            for name, part in parts.items():
                if (it := topology.components.get(name)) and Traits(topology, it).rescales:
                    rescaling.append(name)
                else:
                    parts[name] = _fitted(name, part, topology, repartition, key or [])
        with locked(directory), opened(directory) as store, store.revising(_tell) as revision:
            for name, part in parts.items():
                # Restored, a sink would write again what it has not acked.
                if not (repartition and part.is_unchanged_sink(name, revision)):
                    part.restore(name, revision)
            for name in rescaling:
                assert topology
                rescale(revision, topology, name, trusted=repartition)
    keys = sum(len(part.entries) for part in parts.values())
    flying = sum(each.rows.length for part in parts.values() for each in part.in_flight)
    more = f", and {counted(flying, 'tuple')} in flight" if flying else ""
    text = f"Restored {counted(keys, 'key')} of {counted(len(parts), 'component')}{more}."
    typer.echo(text, err=True)


@group.command()
def rename(
    file: TopologyArgument,
    old: Annotated[str, typer.Argument(metavar="OLD", help="Its name in earlier runs.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its name in the topology now.")],
) -> None:
    """Move a renamed component's state, and its tuples in flight, to its new name."""
    from anybolt.state import renaming
    from anybolt.state.dead_letters import dead_letter_path
    from anybolt.state.redrive import read_lines

    with _revising(file) as (topology, revision):
        if old in topology.components or new not in topology.components:
            refuse(f"first rename {old!r} to {new!r} in {file}")
        renaming.rename(revision, old, new)
    typer.echo(printable(f"Moved the state of {old!r} to {new!r}."), err=True)
    with exit_on_state_error():
        letters = [line.letter for line in read_lines(topology) if line.letter]
    if count := sum(old in (it.spout, it.bolt, it.sender) for it in letters):
        where = f"{counted(count, 'dead letter')} in {dead_letter_path(topology)}"
        typer.echo(printable(f"Before a redrive, change that name in {where}."), err=True)


@group.command()
def reset(
    file: TopologyArgument, names: Annotated[list[str], typer.Argument(metavar="COMPONENT...")]
) -> None:
    """Discard components' state, or a spout's position. Tuples in flight stay."""
    from anybolt.state.layout import Layout

    with _revising(file) as (topology, revision):
        for name in names:
            if name in revision.layouts:
                revision.clear(name)
            elif name in topology.components:  # Once it is known, no run takes it for another.
                revision.set_layout(name, Layout.of(topology.components[name]))
            else:
                refuse(f"neither {file} nor its state has a component {name!r}")
    typer.echo(printable(f"Reset {', '.join(map(repr, names))}."), err=True)


def _tell(note: str) -> None:
    typer.echo(printable(f"{note[0].upper()}{note[1:]}."), err=True)


def _fitted(
    name: str, part: "Dumped", topology: "anybolt.Topology", repartition: bool, patterns: list[str]
) -> "Dumped":
    from anybolt.state.errors import StateError
    from anybolt.state.layout import Layout
    from anybolt.state.repartition import repartitioned

    component = topology.components.get(name)
    if not component or part.layout.places_keys_as(wanted := Layout.of(component)):
        return part
    if repartition:
        return repartitioned(part, component, topology, patterns)
    if part.entries:
        raise StateError(
            f"the dump of {name!r} has {counted(part.layout.tasks, 'task')} and the groupings "
            f"{part.layout.inputs}, and the topology has {wanted.tasks} and {wanted.inputs}. "
            "Make the topology the same, or move the keys with --repartition"
        )
    return part


def _locate(place: Path) -> "tuple[Path, anybolt.Topology | None]":
    if place.is_dir():
        return place, None
    topology = anybolt.load_topology(place)
    return state_directory(place, topology), topology


def _require_state(directory: Path) -> None:
    from anybolt.state.database import exists
    from anybolt.state.errors import StateError

    if not exists(directory):
        raise StateError(f"there is no state in {directory}")


@contextmanager
def _reading(place: Path) -> Iterator["StateStore"]:
    from anybolt.state.store import opened

    directory, _ = _locate(place)
    with exit_on_state_error():
        _require_state(directory)
        with opened(directory, read_only=True) as store:
            yield store


@contextmanager
def _revising(file: Path) -> Iterator[tuple["anybolt.Topology", "Revision"]]:
    from anybolt.state.store import locked, opened

    directory, topology = _locate(file)
    if topology is None:
        refuse(f"{file} is a directory: give the topology file")
    with exit_on_state_error():
        _require_state(directory)
        with locked(directory), opened(directory) as store, store.revising() as revision:
            yield topology, revision
