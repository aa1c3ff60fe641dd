"""Where rotation may have put a file's content."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from anybolt.connectors.files.cursor import Found

_NUMBERED = re.compile(r"[-._]\d[-._:T\d]*?(\.[^.\d][^.]*)?")


def regular_files(paths: Iterable[str]) -> Iterator[Found]:
    for path in paths:
        with suppress(FileNotFoundError):
            if stat.S_ISREG((status := os.stat(path)).st_mode):
                yield Found(path, status)


def originals(path: str) -> dict[str, bool]:
    """The paths that this one may be a rotated name of, and whether it is a numbered one.

    app.log.1, app.log-20240131 and app.1.log are numbered names of app.log; app.log.old is not.
    """
    directory, name = os.path.split(path)
    found = {}
    for cut in (separator.start() for separator in re.finditer(r"[-._]", name)):
        stem = os.path.join(directory, name[:cut])
        found[stem] = False
        if numbered := _NUMBERED.fullmatch(name, cut):
            found[stem + (numbered[1] or "")] = True
    return found


class _Listing:
    def __init__(self, directory: str) -> None:
        files: list[Found] = []
        with suppress(OSError):
            names = os.listdir(directory or ".")
            files += regular_files(os.path.join(directory, name) for name in names)
        self.by_inode = {file.stat.st_ino: file for file in files}
        self.by_original: dict[str, list[tuple[Found, bool]]] = defaultdict(list)
        for file in sorted(files, key=lambda file: file.stat.st_mtime_ns):
            for original, numbered in originals(file.path).items():
                self.by_original[os.path.basename(original)].append((file, numbered))


class Neighbours:
    """Finds rotated files in a file's directory. Each directory is listed only once."""

    def __init__(self) -> None:
        self._listing = cache(_Listing)

    def with_inode(self, path: str, inode: int) -> list[Found]:
        return [
            file for _, listing in self._listings(path) if (file := listing.by_inode.get(inode))
        ]

    def rotated_names(self, path: str, numbered_only: bool = False) -> list[Found]:
        """Oldest first."""
        return [
            file
            for name, listing in self._listings(path)
            for file, numbered in listing.by_original[name]
            if numbered or not numbered_only
        ]

    def _listings(self, path: str) -> Iterator[tuple[str, _Listing]]:
        for place in [path, os.path.realpath(path)] if os.path.islink(path) else [path]:
            directory, name = os.path.split(place)
            yield name, self._listing(directory)
