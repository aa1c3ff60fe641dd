"""One task's requests, from before they leave until their tuples are acked."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zlib import crc32

from anybolt.connectors.write_http.planner import Changes, Request
from anybolt.state.errors import SQLITE_NO_ROOM, DiskFullError, StateError, from_os_error
from anybolt.state.files import sync

_SCHEMA = """
PRAGMA auto_vacuum = FULL; PRAGMA secure_delete = FAST; -- a finished request leaves the file
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS requests (
    first INTEGER PRIMARY KEY, last INTEGER, body BLOB, refusal TEXT, checksum INTEGER);
CREATE TABLE IF NOT EXISTS progress (id INTEGER PRIMARY KEY, writer, done, checksum);
INSERT OR IGNORE INTO progress VALUES (0, 0, 0, ~0);
COMMIT;
"""


def _checksum(request: Request) -> int:
    return crc32(request.body, (request.first << 16 ^ request.last) & 0xFFFF_FFFF)


class Journal:
    """Any call may raise StateError, and one that raises DiskFullError may be made again."""

    def __init__(self, folder: Path, sink_id: str) -> None:
        self._path = folder / f"{sink_id}.sqlite"
        with self._explained():
            folder.mkdir(0o700, exist_ok=True)
            self._path.touch(0o600)  # SQLite gives its other files the same mode
            sync(folder)
            sync(folder.parent)
            self._db = sqlite3.connect(self._path, check_same_thread=False)
            self._db.executescript(_SCHEMA)
        self._writer = 0

    def take_over(self, highest: int) -> Changes:
        """All that it has, which is no row past `highest`. An earlier process can store no more."""
        with self._explained(), self._db:
            self._db.execute("UPDATE progress SET writer = writer + 1")
            [(self._writer, done, checksum)] = self._db.execute(
                "SELECT writer, done, checksum FROM progress"
            )
            rows = self._db.execute("SELECT * FROM requests ORDER BY first").fetchall()
        requests = [Request(*row[:-1]) for row in rows]
        if ~done != checksum or list(map(_checksum, requests)) != [row[-1] for row in rows]:
            raise self._damaged("it fails its checksum")
        if max([done, *(it.last for it in requests)]) > highest:
            raise self._damaged("it is newer than the rest of the state directory")
        return Changes(requests, done)

    def store(self, changes: Changes) -> None:
        done = changes.done
        rows = [(it.first, it.last, it.body, it.refusal, _checksum(it)) for it in changes.requests]
        with self._explained(), self._db:
            update = "UPDATE progress SET done = ?, checksum = ? WHERE writer = ?"
            if not self._db.execute(update, (done, ~done, self._writer)).rowcount:
                raise StateError(f"another process has taken over {self._path}")
            self._db.execute("DELETE FROM requests WHERE first <= ? AND last <= ?", (done, done))
            self._db.executemany("REPLACE INTO requests VALUES (?, ?, ?, ?, ?)", rows)

    def close(self) -> None:
        self._db.close()

    def _damaged(self, how: str) -> StateError:
        return StateError(
            f"{self._path} cannot be used: {how}. Put back a copy of the state directory, or remove"
            " that file and go on, which may repeat the last requests under new keys"
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise from_os_error(f"write {self._path}", error) from error
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", None)
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise self._damaged(str(error)) from error
            kind = DiskFullError if code in SQLITE_NO_ROOM else StateError
            raise kind(f"cannot write {self._path}: {error}") from error
