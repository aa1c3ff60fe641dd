"""Tasks' state on disk.

Format 1 is one SQLite file. `changes` is a log of `state` messages for each task, with their
msgpack columns as they came, so a commit decodes nothing. A long log is compacted.
"""

import fcntl
import json
import sqlite3
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import accumulate
from operator import add
from pathlib import Path
from typing import NamedTuple

import msgspec

from anybolt.core.records import Change, TaskKey
from anybolt.topology.model import Component, Topology

FORMAT = 1
FILE_NAME = "state.sqlite"
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS components (
    name TEXT PRIMARY KEY, tasks INTEGER NOT NULL, inputs TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS changes (
    id INTEGER PRIMARY KEY, component TEXT NOT NULL, task_index INTEGER NOT NULL,
    keys BLOB NOT NULL, vals BLOB NOT NULL, expires BLOB, deleted BLOB);
CREATE INDEX IF NOT EXISTS changes_by_task ON changes (component, task_index, id);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_SMALLEST_COMPACTION_BYTES = 8 << 20
_KEYS_PER_CHANGE = 50_000
_BYTES_PER_CHANGE = 8 << 20  # SQLite refuses a row of 1 GB, and each change is restored as a frame

_split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
_read_times = msgspec.msgpack.Decoder(list[float | None]).decode
_pack = msgspec.msgpack.Encoder().encode


class StateError(Exception):
    """The stored state cannot be used. The message says what to do."""


class Layout(NamedTuple):
    """How a component's tuples are shared among its tasks. Their sources make no difference."""

    tasks: int
    inputs: str  # JSON: each different grouping, with its fields or its class

    @staticmethod
    def of(component: Component) -> "Layout":
        ways = sorted({(it.grouping, it.by, it.custom or "") for it in component.inputs})
        inputs = [[grouping, *by, *filter(None, [custom])] for grouping, by, custom in ways]
        return Layout(component.tasks, json.dumps(inputs))


def _canonical(keys: bytes) -> list[bytes]:
    """Re-encode each key, since clients may write the same key as different msgpack bytes."""
    try:
        return list(map(_pack, msgspec.msgpack.decode(keys)))
    except (msgspec.DecodeError, ValueError, RecursionError):  # such as text that is not UTF-8
        return list(map(bytes, _split(keys)))


def _parts(values: dict[bytes, msgspec.Raw]) -> Iterator[list[bytes]]:
    """Cut the keys into runs that each suit one change."""
    keys = list(values)
    ends = [0, *accumulate(map(add, map(len, keys), map(len, values.values())))]
    start = 0
    while start < len(keys):
        fitting = bisect_right(ends, ends[start] + _BYTES_PER_CHANGE) - 1
        stop = min(max(fitting, start + 1), start + _KEYS_PER_CHANGE)
        yield keys[start:stop]
        start = stop


def net_effect(changes: Iterable[Change], now: float) -> list[Change]:
    """The same state, with each key that has not expired set once."""
    values: dict[bytes, msgspec.Raw] = {}
    expiries: dict[bytes, float | None] = {}
    for change in changes:
        keys = _canonical(change.keys)
        values.update(zip(keys, _split(change.values)))
        if change.expires:
            expiries.update(zip(keys, _read_times(change.expires)))
        elif expiries:
            expiries.update(dict.fromkeys(expiries.keys() & keys))
        for key in _canonical(change.deleted) if change.deleted else ():
            values.pop(key, None)
    for key, expiry in expiries.items():
        if expiry is not None and expiry <= now:
            values.pop(key, None)
    return [
        Change(
            _pack(list(map(msgspec.Raw, keys))),
            _pack(list(map(values.__getitem__, keys))),
            _pack(list(map(expiries.get, keys))) if expiries else None,
        )
        for keys in _parts(values)
    ]


class StateStore:
    """Use it from one thread. Several workers may share the file, each with its own tasks."""

    def __init__(self, directory: Path, durable: bool = True) -> None:
        self._db = sqlite3.connect(directory / FILE_NAME, timeout=60)
        try:
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise StateError(f"{directory} has state format {found}: it needs a newer anybolt")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
            if not found:
                self._db.executescript(_SCHEMA)
        except BaseException:
            self._db.close()
            raise
        self._sizes: Counter[TaskKey] = Counter()
        self._compacted_sizes: Counter[TaskKey] = Counter()

    def load(self, task: TaskKey) -> list[Change]:
        query = "SELECT keys, vals, expires, deleted FROM changes"
        rows = self._db.execute(f"{query} WHERE component = ? AND task_index = ? ORDER BY id", task)
        changes = [Change(*row) for row in rows]
        self._sizes[task] = sum(change.size for change in changes)
        return changes

    def commit(self, changes: list[tuple[TaskKey, Change]]) -> None:
        with self._db:
            self._insert(changes)

    def compact_grown(self) -> None:
        for task, size in list(self._sizes.items()):
            if size > max(3 * self._compacted_sizes[task], _SMALLEST_COMPACTION_BYTES):
                self._compact(task)

    def overwrite(self, layouts: dict[str, Layout], changes: list[tuple[TaskKey, Change]]) -> None:
        """Replace the layouts and all the state of the components in `layouts`."""
        with self._db:
            self._db.executemany("DELETE FROM changes WHERE component = ?", zip(layouts))
            self._set_layouts(layouts)
            self._insert(changes)

    def freeze(self) -> None:
        """From now on, read the file as it is at the next read, whatever a live run commits."""
        self._db.execute("BEGIN")

    def tasks(self) -> list[TaskKey]:
        query = "SELECT DISTINCT component, task_index FROM changes ORDER BY 1, 2"
        return self._db.execute(query).fetchall()

    def layouts(self) -> dict[str, Layout]:
        rows = self._db.execute("SELECT name, tasks, inputs FROM components")
        return {name: Layout(tasks, inputs) for name, tasks, inputs in rows}

    def adopt(self, topology: Topology) -> None:
        """Record the topology's layout, unless stored state would end up with the wrong tasks."""
        stored, layouts = {name for name, _ in self.tasks()}, self.layouts()
        for name, component in topology.components.items():
            if name in stored and name in layouts:
                check_layout(component, layouts[name])
        with self._db:
            self._set_layouts({name: Layout.of(it) for name, it in topology.components.items()})

    def close(self) -> None:
        self._db.close()

    def _compact(self, task: TaskKey) -> None:
        changes = net_effect(self.load(task), time.time())
        with self._db:
            self._db.execute("DELETE FROM changes WHERE component = ? AND task_index = ?", task)
            self._sizes[task] = 0
            self._insert([(task, change) for change in changes])
        self._compacted_sizes[task] = self._sizes[task]

    def _set_layouts(self, layouts: dict[str, Layout]) -> None:
        rows = [(name, *layout) for name, layout in layouts.items()]
        self._db.executemany("INSERT OR REPLACE INTO components VALUES (?, ?, ?)", rows)

    def _insert(self, changes: list[tuple[TaskKey, Change]]) -> None:
        rows = [(*task, *change) for task, change in changes]
        self._db.executemany("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
        for task, change in changes:
            self._sizes[task] += change.size


def check_layout(component: Component, stored: Layout) -> None:
    wanted = Layout.of(component)
    if stored.tasks != wanted.tasks:
        change = f"{stored.tasks} tasks, and it now has {wanted.tasks}"
        fix = f"Set `tasks: {stored.tasks}` on it (`parallelism` may change freely)"
    elif stored != wanted:
        change = f"the groupings {stored.inputs}, and it now has {wanted.inputs}"
        fix = "Change it back"
    else:
        return
    if {each.grouping for each in component.inputs} == {"fields"}:
        fix += (
            ", or, if its keys are the values that it is grouped by, move them with "
            "`anybolt state dump FILE | anybolt state restore FILE - --repartition`"
        )
    raise StateError(
        f"the state of {component.name!r} was stored with {change}, so keys would reach tasks that "
        f"don't hold them. {fix}, or rename the component, or discard all state with --fresh"
    )


@contextmanager
def opened(directory: Path) -> Iterator[StateStore]:
    try:
        with closing(StateStore(directory)) as store:
            yield store
    except sqlite3.Error as error:
        raise StateError(f"cannot use {directory / FILE_NAME}: {error}") from error


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Keep other runs out. The kernel frees the lock however this process ends."""
    directory.mkdir(parents=True, exist_ok=True, mode=0o700)
    with open(directory / "lock", "wb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StateError(f"another run is using the state in {directory}") from None
        yield


@contextmanager
def claimed(topology: Topology, fresh: bool = False) -> Iterator[Path | None]:
    """Lock and check a topology's state directory, if it has one, for the length of a run."""
    if topology.state is None:
        yield None
        return
    directory = Path(topology.directory, topology.state)
    with locked(directory):
        if fresh:
            for suffix in ("-wal", "-shm", ""):
                (directory / (FILE_NAME + suffix)).unlink(missing_ok=True)
        with opened(directory) as store:
            store.adopt(topology)
        yield directory
