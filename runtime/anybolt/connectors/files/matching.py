"""The files that the option `path` matches, and since when it has been doing so."""

import os
import stat
import time
from collections.abc import MutableMapping
from typing import Any, NamedTuple

from anybolt.connectors.files.entries import FIRST_USED
from anybolt.connectors.files.options import STDIO, ReadOptions
from anybolt.connectors.files.rotation import Found, Identity

_FILE_CLOCK_LAG = 20_000_000  # nanoseconds


class Match(NamedTuple):
    pattern: str
    file: Found


class Patterns:
    def __init__(self, options: ReadOptions, state: MutableMapping[Any, Any]) -> None:
        self.matches: dict[Identity, Match] = {}
        self.broken: dict[str, str] = {}  # paths that match and lead to no file, with the reason
        # A generation that is newer was missed, even if its log was never seen.
        self.first_used = {os.fsdecode(name): at for name, at in state.get(FIRST_USED, ())}
        self._options = options
        self._patterns = [pattern for pattern in options.patterns if pattern != STDIO]
        self._state = state
        self._matched_at = 0

    def __contains__(self, pattern: object) -> bool:
        return pattern in self._patterns

    @property
    def are_new(self) -> bool:
        return not self.first_used.keys() >= set(self._patterns)

    def refresh(self) -> None:
        self._matched_at, self.broken = time.time_ns() - _FILE_CLOCK_LAG, {}
        self.matches = self.match()

    def match(self) -> dict[Identity, Match]:
        matches: dict[Identity, Match] = {}
        for pattern in self._patterns:
            for path in self._options.matches(pattern):
                try:
                    file = Found(path, os.stat(path))
                except FileNotFoundError as error:
                    if not self._options.follow and os.path.islink(path):
                        self.note_broken(path, error)
                except OSError as error:
                    self.note_broken(path, error)
                else:
                    if stat.S_ISREG(file.stat.st_mode):
                        matches.setdefault(file.identity, Match(pattern, file))
        return matches

    def note_broken(self, path: str, error: OSError) -> None:
        self.broken[path] = str(error.strerror)

    def note_first_use(self, others: set[str]) -> None:
        """`others` are the patterns of earlier runs that still have files."""
        times = dict.fromkeys(self._patterns, self._matched_at) | self.first_used
        self.first_used = {name: at for name, at in times.items() if name in self or name in others}
        self._state[FIRST_USED] = [[os.fsencode(name), at] for name, at in self.first_used.items()]
