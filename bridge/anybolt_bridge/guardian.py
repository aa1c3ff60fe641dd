"""Ending process groups, even when their parent is killed outright.

This file is also the guardian's program. It reads what to watch from its standard input, and acts
when that closes. The kernel closes it however the parent ends.
"""

import contextlib
import os
import signal
import sys
import time

TYPE_CHECKING = False  # the guardian starts sooner without `typing` and `subprocess`
if TYPE_CHECKING:
    from subprocess import Popen
    from typing import Any

GRACE_SECS = 1.0
_POLL_SECS = 0.005


def signal_group(pgid: int, number: int) -> bool:
    """Return whether the group was still there."""
    try:
        os.killpg(pgid, number)
    except (ProcessLookupError, PermissionError):  # macOS says EPERM for a group of zombies
        return False
    return True


def ask_to_end(pgid: int) -> None:
    signal_group(pgid, signal.SIGTERM)
    signal_group(pgid, signal.SIGCONT)  # a stopped process acts on TERM only once it runs


def end_group(process: "Popen[Any]", grace: float = GRACE_SECS) -> int:
    """End a group leader and its group: TERM, then KILL. Return the leader's status."""
    ask_to_end(process.pid)
    deadline = time.monotonic() + grace
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(_POLL_SECS)
    signal_group(process.pid, signal.SIGKILL)
    return process.wait()


class Guardian:
    """A small process that ends the watched groups, and removes `scratch`, when this one ends."""

    def __init__(self, scratch: str = "") -> None:
        import subprocess

        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def watch(self, pgid: int) -> None:
        self._tell(b"+%d" % pgid)

    def release(self, pgid: int) -> None:
        self._tell(b"-%d" % pgid)

    def remove_at_end(self, path: str) -> None:
        self._tell(b"f" + os.fsencode(path).hex().encode())

    def close(self) -> None:
        self._process.communicate()

    def _tell(self, line: bytes) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # losing the guardian must not end the run
            self._process.stdin.write(line + b"\n")


def _guard(scratch: str) -> None:
    # It has to outlive a TERM that goes to every process, and has no children to inherit this.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    import shutil  # now, since at the end the run waits for this process

    groups: set[int] = set()
    files = []
    for line in sys.stdin:
        if line[0] == "+":
            groups.add(int(line[1:]))
        elif line[0] == "-":
            groups.discard(int(line[1:]))
        else:
            files.append(bytes.fromhex(line[1:]))
    for path in files:
        with contextlib.suppress(OSError):
            os.unlink(path)
    for pgid in groups:
        ask_to_end(pgid)
    deadline = time.monotonic() + GRACE_SECS
    while groups and time.monotonic() < deadline:
        time.sleep(_POLL_SECS)
        groups = {pgid for pgid in groups if signal_group(pgid, 0)}
    for pgid in groups:
        signal_group(pgid, signal.SIGKILL)
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _guard(sys.argv[1])
