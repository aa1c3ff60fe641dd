"""Why state or dead letters cannot be used."""

import errno
import sqlite3

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite says FULL only for ENOSPC in a plain write. A quota comes as a failed write.
SQLITE_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)


class StateError(Exception):
    """The stored state cannot be used. The message says what to do."""


class DiskFullError(StateError):
    """The same call can be made again, and works once there is room."""


def from_os_error(doing: str, error: OSError) -> StateError:
    kind = DiskFullError if error.errno in _NO_ROOM else StateError
    return kind(f"cannot {doing}: {error.strerror or error}")
