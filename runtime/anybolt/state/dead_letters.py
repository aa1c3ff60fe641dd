"""The file of tuples that the worker has given up on."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from anybolt.core.effects import WriteDeadLetters
from anybolt.topology.model import Topology
from anybolt_bridge.columns import Column
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.tagged import to_tagged


def dead_letter_path(topology: Topology) -> Path:
    return Path(topology.directory, f"{topology.name}.dead.jsonl")


def as_lines(effects: Iterable[WriteDeadLetters]) -> bytes:
    return "".join(json.dumps(letter) + "\n" for it in effects for letter in _letters(it)).encode()


def append(path: Path, lines: bytes) -> None:
    """Return only once the letters are on disk."""
    with open(path, "a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # other workers append too
        size = os.fstat(file.fileno()).st_size
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            lines = b"\n" + lines
        file.write(lines)
        file.flush()
        os.fsync(file.fileno())
    if not size:
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)


def _letters(effect: WriteDeadLetters) -> Iterator[dict[str, Any]]:
    roots, component = effect.roots, effect.executor.component
    columns = [_values(column, roots.count) for column in roots.rows.columns]
    time = datetime.now(UTC).isoformat(timespec="seconds")
    for row in range(roots.count):
        yield {
            "spout": component.name,
            "stream": roots.stream,
            "fields": component.streams.get(roots.stream, ()),
            "tuple": [values[row] for values in columns],
            "reason": effect.reason,
            "time": time,
        } | ({"rejected": True} if effect.rejected else {})


def _values(column: Column, count: int) -> list[Any]:
    try:
        return [to_tagged(value) for value in column.values()]
    except (BadValueError, RecursionError):
        if count == 1:  # keep an unreadable value as its msgpack bytes, less the array's header
            return [to_tagged(column.take(slice(1)).packed()[1:])]
        return [_values(column.take(slice(row, row + 1)), 1)[0] for row in range(count)]
