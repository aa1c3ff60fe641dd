"""The SQLite file, from which nothing is read unchecked.

`changes` is a log of `state` messages for each task, with their msgpack columns as they came, so a
commit decodes nothing. Those that a merge wrote have negative ids. `blobs` has all else. Blob 0 is
the manifest, behind its own checksum.
Format 1 had the same `changes`, a table of layouts, and no checksums.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from zlib import crc32

import msgspec

from anybolt.core.records import Change, TaskKey
from anybolt.state import witness
from anybolt.state.errors import SQLITE_NO_ROOM, DiskFullError, StateError, from_os_error
from anybolt.state.files import sync
from anybolt.state.layout import Layout
from anybolt.state.manifest import Blob, Manifest, Seal, new_id

FORMAT = 2
FILE_NAME = "state.sqlite"
_CHANGES = """
CREATE TABLE changes (
    id INTEGER PRIMARY KEY, component TEXT NOT NULL, task_index INTEGER NOT NULL,
    keys BLOB NOT NULL, vals BLOB NOT NULL, expires BLOB, deleted BLOB);
CREATE INDEX changes_by_task ON changes (component, task_index, id);
"""
_BLOBS = "CREATE TABLE blobs (id INTEGER PRIMARY KEY, body BLOB NOT NULL)"
_OF_TASK = "FROM changes WHERE component = ? AND task_index = ?"
_INSERT = "INSERT INTO changes VALUES (({}), ?, ?, ?, ?, ?, ?)"
_APPEND = _INSERT.format("max(coalesce((SELECT max(id) FROM changes), 0), 0) + 1")
_PREPEND = _INSERT.format("min(coalesce((SELECT min(id) FROM changes), 0), 0) - 1")
BEFORE_ALL = -(1 << 63)  # of ids
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

_encode = msgspec.msgpack.Encoder().encode
_decode_manifest = msgspec.msgpack.Decoder(Manifest).decode


class Database:
    """Use it from one thread. Several processes may share the file."""

    def __init__(self, directory: Path, durable: bool, read_only: bool, fresh: bool) -> None:
        self.directory = directory
        self._frozen: Manifest | None = None
        with self._explained(), ExitStack() as resources:
            if read_only:
                self._connect(resources)
                self._frozen = self._checked_manifest()
            else:
                self._witness = resources.enter_context(closing(witness.Witness(directory)))
                with self.locked():
                    self._open_to_write(resources, durable, fresh)
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()

    def locked(self) -> AbstractContextManager[None]:
        """Keep other writers out, from one transaction to the next."""
        return self._witness.locked()

    @contextmanager
    def reading(self) -> Iterator[Manifest]:
        with self._explained():
            if self._frozen:
                yield self._frozen
                return
            self._db.execute("BEGIN")
            try:
                yield self._manifest()
            finally:
                self._db.rollback()

    @contextmanager
    def writing(self) -> Iterator[Manifest]:
        """One transaction and one sync, which store the manifest as the caller leaves it."""
        with self._explained(), self.locked():
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield (manifest := self._manifest())
                self._commit(manifest)
            finally:
                self._db.rollback()

    def put(self, manifest: Manifest, body: bytes) -> Blob:
        manifest.last_blob += 1
        self._db.execute("INSERT INTO blobs VALUES (?, ?)", (manifest.last_blob, body))
        return Blob(manifest.last_blob, crc32(body))

    def get(self, blob: Blob) -> bytes:
        if crc32(body := self._body(blob.id)) != blob.checksum:
            raise self.damaged("tuples in flight or dead letters fail their checksum")
        return body

    def free(self, blobs: Iterable[Blob]) -> None:
        self._db.executemany("DELETE FROM blobs WHERE id = ?", [(blob.id,) for blob in blobs])

    def log(self, task: TaskKey, seal: Seal) -> list[Change]:
        changes = self._changes(task)
        if Seal().after(changes) != seal:
            raise self.damaged_log(task)
        return changes

    def changes_after(self, task: TaskKey, last: int, most: int = -1) -> list[tuple[int, Change]]:
        """With their ids. The caller checks them against a seal."""
        query = f"SELECT id, keys, vals, expires, deleted {_OF_TASK} AND id > ? ORDER BY id LIMIT ?"
        rows = self._db.execute(query, (*task, last, most)).fetchall()
        if not {type(column) for row in rows for column in row[1:]} <= {bytes, type(None)}:
            raise self.damaged(f"the state of task {task[1]} of {task[0]!r} is unreadable")
        return [(row[0], Change(*row[1:])) for row in rows]

    def merged_length(self, task: TaskKey) -> int:
        """How many changes at the start of the log a merge wrote."""
        count: int = self._db.execute(f"SELECT count(*) {_OF_TASK} AND id < 0", task).fetchone()[0]
        return count

    def extend_log(self, task: TaskKey, seal: Seal, changes: list[Change]) -> Seal:
        rows = [(*task, *change) for change in changes]
        self._db.executemany(_APPEND, rows)
        return seal.after(changes)

    def prepend_to_log(self, task: TaskKey, change: Change) -> None:
        self._db.execute(_PREPEND, (*task, *change))

    def cut_log(self, task: TaskKey, start: int, count: int = -1) -> None:
        """Drop so many changes from this place on, or else all."""
        chosen = f"SELECT id {_OF_TASK} ORDER BY id LIMIT ? OFFSET ?"
        self._db.execute(f"DELETE FROM changes WHERE id IN ({chosen})", (*task, count, start))

    def check_structure(self) -> None:
        """A fault in the list of free pages harms no data until something is written."""
        if self._db.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
            raise self.damaged(f"{FILE_NAME} fails SQLite's integrity check")

    def damaged(self, how: str) -> StateError:
        return StateError(
            f"the state in {self.directory} is damaged: {how}. Put back a copy of the directory, "
            "or remove it and restore a dump, or discard all state with --fresh"
        )

    def damaged_log(self, task: TaskKey) -> StateError:
        return self.damaged(f"the state of task {task[1]} of {task[0]!r} fails its checksum")

    def _open_to_write(self, resources: ExitStack, durable: bool, fresh: bool) -> None:
        if fresh or not exists(self.directory):
            self._create(durable, fresh)
        self._connect(resources)
        manifest = self._checked_manifest()
        is_old = self._format() < FORMAT
        self._db.rollback()
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
        self._db.execute("PRAGMA secure_delete = FAST")  # or each freed block is written again
        if is_old:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.execute("DROP TABLE components")
            self._begin_format(manifest)

    def _create(self, durable: bool, fresh: bool) -> None:
        """The file appears whole, so an empty one is damage and never a new start."""
        path, draft = self.directory / FILE_NAME, self.directory / f".new.{FILE_NAME}"
        draft.unlink(missing_ok=True)
        draft.touch(0o600)  # SQLite gives its other files the same mode
        manifest = Manifest(new_id(), fresh)
        self._db = sqlite3.connect(draft, isolation_level=None)
        with closing(self._db):
            self._db.executescript(
                f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; {_CHANGES}"
            )
            self._begin_format(manifest, is_witnessed=False)
            self._db.execute("PRAGMA journal_mode = WAL")
        if durable:
            sync(draft)
        for suffix in ("", "-wal", "-shm"):
            path.with_name(FILE_NAME + suffix).unlink(missing_ok=True)
        os.rename(draft, path)
        if durable:
            sync(self.directory)
        self._witness.write(manifest.directory_id, manifest.commits)

    def _begin_format(self, manifest: Manifest, is_witnessed: bool = True) -> None:
        self._db.execute(_BLOBS)
        self._db.execute(f"PRAGMA user_version = {FORMAT}")
        self._commit(manifest, is_witnessed)

    def _commit(self, manifest: Manifest, is_witnessed: bool = True) -> None:
        manifest.commits += 1
        body = _encode(manifest)
        self._db.execute("REPLACE INTO blobs VALUES (0, ?)", (crc32(body).to_bytes(4) + body,))
        self._db.commit()
        if is_witnessed:
            self._witness.write(manifest.directory_id, manifest.commits)

    def _connect(self, resources: ExitStack) -> None:
        path = self.directory / FILE_NAME
        if not path.exists() or not path.stat().st_size:
            raise self.damaged(f"{FILE_NAME} is {'empty' if path.exists() else 'missing'}")
        self._db = sqlite3.connect(path, timeout=60, isolation_level=None)
        resources.callback(self._db.close)

    def _checked_manifest(self) -> Manifest:
        """Leaves a transaction open, which sees the file as it is now."""
        directory_id, commits = witness.witnessed(self.directory) or ("", 0)
        self._db.execute("BEGIN")
        if (found := self._format()) > FORMAT:
            raise StateError(f"{self.directory} has state format {found}: it needs a newer anybolt")
        if found < 1:
            raise self.damaged(f"{FILE_NAME} names no format")
        manifest = self._manifest() if found == FORMAT else self._manifest_of_format_1()
        if commits > manifest.commits and (found < FORMAT or directory_id == manifest.directory_id):
            raise self.damaged(
                f"its latest commits are gone, as when {FILE_NAME}-wal is damaged or removed "
                f"(to go on without them, and repeat their output, remove {witness.FILE_NAME})"
            )
        return manifest

    def _format(self) -> int:
        found: int = self._db.execute("PRAGMA user_version").fetchone()[0]
        return found

    def _manifest(self) -> Manifest:
        body = self._body(0)
        if body[:4] != crc32(body[4:]).to_bytes(4) or not body[4:]:
            raise self.damaged("its manifest fails its checksum")
        return _decode_manifest(body[4:])

    def _manifest_of_format_1(self) -> Manifest:
        self.check_structure()
        rows = self._db.execute("SELECT name, tasks, inputs FROM components")
        layouts = {name: Layout(tasks, inputs) for name, tasks, inputs in rows}
        tasks = self._db.execute("SELECT DISTINCT component, task_index FROM changes").fetchall()
        logs = {task: Seal().after(self._changes(task)) for task in tasks}
        try:
            return _decode_manifest(_encode(Manifest(new_id(), layouts=layouts, logs=logs)))
        except msgspec.ValidationError as error:
            raise self.damaged(str(error)) from error

    def _body(self, blob_id: int) -> bytes:
        row = self._db.execute("SELECT body FROM blobs WHERE id = ?", (blob_id,)).fetchone()
        if not row or not isinstance(row[0], bytes):
            raise self.damaged(f"a record is missing from {FILE_NAME}")
        return row[0]

    def _changes(self, task: TaskKey) -> list[Change]:
        return [change for _, change in self.changes_after(task, BEFORE_ALL)]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise from_os_error(f"use the state in {self.directory}", error) from error
        except sqlite3.ProgrammingError:
            raise
        except (sqlite3.Error, UnicodeDecodeError) as error:
            # An error with no code is Python's, about text in the file that is not UTF-8.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
            if code & 0xFF in _DAMAGE:
                raise self.damaged(f"{FILE_NAME}: {str(error)!r:.200}") from error
            kind = DiskFullError if code in SQLITE_NO_ROOM else StateError
            raise kind(f"cannot use {self.directory / FILE_NAME}: {error}") from error


def exists(directory: Path) -> bool:
    """Whether there is state, or should be."""
    return (directory / FILE_NAME).exists() or witness.witnessed(directory) is not None
