"""Finding this machine's topologies by name.

A running topology holds a lock on running/NAME.lock, which names its socket. No two sockets ever
share a path, so tidying up after a dead topology cannot harm its successor. A socket's name starts
with the id of the process that listens on it.
"""

import fcntl
import itertools
import os
import socket
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from anybolt.cluster.errors import RefusedError
from anybolt.state.home import home, private_folder

_LONGEST_SOCKET_PATH = 100  # the kernel takes 103 bytes on macOS and 107 on Linux


def log_path(name: str) -> Path:
    return home() / "logs" / f"{quote(name, safe='')}.log"


def start_log_path(name: str) -> Path:
    """Where a submitted topology logs until it is running. A topology's name has no dot."""
    return log_path(name).with_suffix(".start.log")


def read_log(name: str, last: int | None) -> str | None:
    """That of the last run that started, or if none has, of the last attempt."""
    for path in filter(Path.is_file, [log_path(name), start_log_path(name)]):
        with path.open(errors="replace") as file:
            return "".join(deque(file, last))
    return None


def known_names() -> list[str]:
    """Some may have been killed outright."""
    return sorted(unquote(lock.stem) for lock in (home() / "running").glob("*.lock"))


def holder(name: str) -> int:
    """The process that listens under the name. Raises OSError or ValueError."""
    lock = _lock_path(name, "running")
    _socket_path(lock, token := lock.read_text()).stat()
    return int(token.partition("-")[0])


def dial(name: str, folder: str = "running") -> socket.socket:
    """Raises OSError."""
    lock = _lock_path(name, folder)
    connection = socket.socket(socket.AF_UNIX)
    try:
        with _shortened(_socket_path(lock, lock.read_text())) as path:
            connection.connect(path)
    except OSError:
        connection.close()
        raise
    return connection


class Listing:
    """A name, and the listening socket behind it. Raises OSError or RefusedError."""

    def __init__(self, name: str, exact: bool, folder: str = "running") -> None:
        private_folder(folder)
        for number in itertools.count(1):
            self.name = name if number == 1 else f"{name}-{number}"
            if (held := _take(lock := _lock_path(self.name, folder))) is not None:
                break
            if exact:
                raise RefusedError(f"a topology named {name!r} is running already")
        assert held is not None
        with ExitStack() as resources:
            resources.callback(os.close, held)
            resources.callback(lock.unlink, missing_ok=True)
            _socket_path(lock, os.read(held, 64).decode()).unlink(missing_ok=True)
            self.path = _socket_path(lock, token := f"{os.getpid():07}-{os.urandom(4).hex()}")
            os.pwrite(held, token.encode(), 0)
            self.listener = resources.enter_context(socket.socket(socket.AF_UNIX))
            with _shortened(self.path) as path:
                self.listener.bind(path)
            resources.callback(self.path.unlink, missing_ok=True)
            self.path.chmod(0o600)
            self.listener.listen()
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()


def _lock_path(name: str, folder: str) -> Path:
    return home() / folder / f"{quote(name, safe='')}.lock"


def _socket_path(lock: Path, token: str) -> Path:
    return lock.with_name(f"{token}.sock")


def _take(lock: Path) -> int | None:
    while True:
        held = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(held)
            return None
        with suppress(FileNotFoundError):  # its last holder may have just removed it
            if os.path.samestat(os.fstat(held), lock.stat()):
                return held
        os.close(held)


@contextmanager
def _shortened(path: Path) -> Iterator[str]:
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        yield str(path)
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        (shortcut := Path(folder, "to")).symlink_to(path.parent)
        yield str(shortcut / path.name)
