"""Where rotation may have put a file's content."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from anybolt.components.files.cursor import Found

_NUMBER = r"[-._]\d[-._:T\d]*"


def regular_files(paths: Iterable[str]) -> Iterator[Found]:
    for path in paths:
        with suppress(FileNotFoundError):
            if stat.S_ISREG((status := os.stat(path)).st_mode):
                yield Found(path, status)


def neighbours(path: str) -> list[Found]:
    """The files in the directory of `path`, and of what it links to, oldest first."""
    found: list[Found] = []
    target = os.path.realpath(path) if os.path.islink(path) else path
    for directory in {os.path.dirname(path), os.path.dirname(target)}:
        with suppress(OSError):
            names = os.listdir(directory or ".")
            found += regular_files(os.path.join(directory, name) for name in names)
    return sorted(found, key=lambda file: file.stat.st_mtime_ns)


def is_generation(path: str, original: str) -> bool:
    """Whether the name is like app.log.1, app.log-20240131 or app.1.log, for app.log."""
    stem, extension = map(re.escape, os.path.splitext(os.path.basename(original)))
    pattern = f"{stem}{extension}{_NUMBER}|{stem}{_NUMBER}{extension}"
    return re.fullmatch(pattern, os.path.basename(path)) is not None


def may_be_copy(path: str, original: str) -> bool:
    """Whether the name is a generation's, or like app.log.old."""
    name, start = os.path.basename(path), os.path.basename(original)
    return name.startswith((start + ".", start + "-")) or is_generation(path, original)
