"""One steady look at the files of some logs, while a rotation may be going on."""

import os
from dataclasses import dataclass
from functools import cache, cached_property

from anybolt.connectors.files.content import ChangedError
from anybolt.connectors.files.logs import Log
from anybolt.connectors.files.matching import Patterns
from anybolt.connectors.files.rotation import Found, Identity, Kinship, Neighbours, regular_files


@dataclass(frozen=True)
class View:
    """A log's files."""

    current: Found | None  # under its own name
    rotated: list[tuple[Found, Kinship]]  # oldest first

    @property
    def files(self) -> list[Found]:
        return [*([self.current] if self.current else ()), *(file for file, _ in self.rotated)]

    @property
    def names(self) -> set[tuple[str, Identity]]:
        return {(file.path, file.identity) for file in self.files}

    @cached_property
    def by_inode(self) -> dict[int, Found]:
        return {file.stat.st_ino: file for file in self.files}

    def at(self, path: str) -> Found | None:
        return self._by_path.get(os.path.abspath(path))

    @cached_property
    def _by_path(self) -> dict[str, Found]:
        return {os.path.abspath(file.path): file for file in self.files}


class Survey:
    """A listing can miss a file that is being renamed, so it counts only if a later one agrees."""

    def __init__(self, patterns: Patterns, newcomers: dict[Log, list[Found]]) -> None:
        self.matches = matches = patterns.matches
        self._later_matches = cache(patterns.match)
        self.newcomers = newcomers  # the files that `path` matches and no cursor has
        self._by_inode = {match.file.stat.st_ino: match.file for match in matches.values()}
        self._first, self._later = Neighbours(), Neighbours()
        self._views: dict[Log, tuple[View, set[str]]] = {}

    def look_at(self, log: Log) -> None:
        places = [cursor.content.path for cursor in log.cursors]
        places += [file.path for file in self.newcomers.get(log, ())]
        elsewhere = set(map(os.path.dirname, places)) - {os.path.dirname(log.name)}
        self._views[log] = _view(log, self._first, elsewhere), elsewhere

    def view(self, log: Log) -> View:
        return self._views[log][0]

    def list_again(self) -> None:
        """So that `confirm` covers all that has been read from the files until now."""
        self._later = Neighbours()

    def confirm(self, log: Log) -> None:
        view, elsewhere = self._views[log]
        is_alone = not (view.rotated or elsewhere or log.looks_below)
        if is_alone and not self._later.rotated_names(log.name):
            return  # if its one file has moved, opening that will show it
        if _view(log, self._later, elsewhere).names != view.names:
            raise ChangedError

    def is_matched(self, file: Found) -> bool:
        """Raises ChangedError if it has come since the patterns were matched."""
        if file.identity not in self.matches and file.identity in self._later_matches():
            raise ChangedError
        return file.identity in self.matches

    def with_inode(self, log: Log, path: str, inode: int) -> Found | None:
        """Among the log's files, those that `path` matches, and all that are beside `path`."""
        if file := self.view(log).by_inode.get(inode):
            return file
        found = []
        if file := self._by_inode.get(inode):
            found = [it for it in regular_files([file.path]) if it.identity == file.identity]
        found = found or self._first.with_inode(path, inode) or self._later.with_inode(path, inode)
        return found[0] if found else None


def _view(log: Log, neighbours: Neighbours, elsewhere: set[str]) -> View:
    rotated = neighbours.rotated_names(log.name, elsewhere, below=log.looks_below)
    current = next(regular_files([log.name]), None)  # last, so it shows what made any of those
    # A link such as `current` may point at a file with a rotated name.
    return View(
        current, [it for it in rotated if not current or it[0].identity != current.identity]
    )
