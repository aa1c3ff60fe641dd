"""A supervisor that is stopped, as by Ctrl-Z. Its socket takes requests, and nothing answers."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from anybolt.cluster.control.home import holder
from anybolt.cluster.errors import SuspendedError


def is_suspended(name: str) -> bool:
    try:
        return _state(holder(name)).startswith(("T", "t"))
    except (OSError, ValueError):
        return False


def require_awake(name: str) -> None:
    if is_suspended(name):
        raise SuspendedError(
            f"the topology {name!r} is suspended, as by Ctrl-Z. "
            "Resume it with `fg` or `bg`, or end it with `anybolt kill`"
        )


def resume(name: str) -> None:
    """The whole job goes on, as after the shell's `bg`, since its output may have to drain."""
    if is_suspended(name):
        with suppress(OSError, ValueError):
            os.killpg(os.getpgid(holder(name)), signal.SIGCONT)


def _state(pid: int) -> str:
    if sys.platform == "linux":
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2]
    else:
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.decode().strip()
