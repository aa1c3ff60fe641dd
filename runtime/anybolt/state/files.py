"""Plain files that must survive a crash."""

import os
from pathlib import Path


def sync(path: Path) -> None:
    """For a directory, this keeps the names in it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
