"""Plain files that must survive a crash, and that are for their owner alone."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def open_privately(path: str, flags: int) -> int:
    """An `opener` for `open`. A new file is closed to others from its first moment."""
    return os.open(path, flags, 0o600)


def make_private(path: Path) -> None:
    """Close a file or a directory to others, if it is there and is ours to change."""
    with suppress(OSError):
        mode = path.stat().st_mode
        if mode & 0o077 and (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):  # and not /dev/null
            path.chmod(stat.S_IMODE(mode) & ~0o077)


def sync(path: Path) -> None:
    """For a directory, this keeps the names in it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
