"""What one task of `read_file` tells the host about its files and pipes, for windows below.

A file's origin is the path under which it was first seen. So a rotated file and the one that takes
its name are one origin, and are read in that order.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from anybolt.connectors.files.backlog import Backlog
from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.parsing import label, printable
from anybolt.connectors.files.pipes import Pipe
from anybolt.connectors.files.sharing import Share
from anybolt_client import Origins

HAND_OVER_SECS = 2  # for another task to notice that a new file is its own

Source = Cursor | Pipe


class _CatchUp:
    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.ends: list[tuple[Source, float]] | None = None  # those that are not reached yet


class FileOrigins:
    def __init__(
        self,
        origins: Origins,
        share: Share,
        follow: bool,
        backlog: Backlog[Source],
        is_settled: Callable[[Cursor], bool],
    ) -> None:
        self.files: dict[str, list[Cursor]] = {}  # in the order to read them
        self._origins = origins
        self._follow = follow
        self._backlog = backlog
        self._is_settled = is_settled
        # A followed file's successor may go to another task, and two tasks keep no common order.
        self._suffix = f" (task {share.index})" if follow and share.tasks > 1 else ""
        self._pipes: dict[str, Pipe] = {}
        self._held_at: dict[str, float] = {}  # when each listed file was last this task's
        self._unfrozen: list[_CatchUp] = []

    @property
    def are_several(self) -> bool:
        return len(self._held_at) + len(self._pipes) > 1

    def name_of(self, source: Source) -> str:
        return label(printable(source.origin)) + self._suffix

    def update(self, cursors: Iterable[Cursor], pipes: Iterable[Pipe], now: float) -> None:
        """After each scan, when all that was read has been emitted."""
        files = defaultdict(list)
        for cursor in cursors:
            files[self.name_of(cursor)].append(cursor)
        self.files = dict(files)
        self._pipes = {self.name_of(pipe): pipe for pipe in pipes if not pipe.ended}
        held = [name for name, generations in files.items() if _may_bring_lines(generations)]
        self._origins.open([*held, *self._pipes])
        grace = HAND_OVER_SECS if self._suffix else 0
        before, self._held_at = self._held_at, dict.fromkeys(held, now)
        for name in before.keys() - self._held_at.keys() - self._pipes.keys():
            if 0 <= now - before[name] < grace:
                self._held_at[name] = before[name]
            else:
                self._origins.end([name])

    def catch_up(self, names: list[str]) -> Callable[[], bool]:
        """Only a scan shows whether a file was rotated, so the next one freezes the ends."""
        self._unfrozen.append(request := _CatchUp(names))
        if not self._follow:
            self.freeze_ends()
        return partial(self._is_caught_up, request)

    def freeze_ends(self) -> list[str]:
        """Return the origins whose ends were asked for."""
        requests = [request for request in self._unfrozen if self._can_freeze(request)]
        self._unfrozen = [request for request in self._unfrozen if request not in requests]
        for request in requests:
            request.ends = [end for name in request.names for end in self._ends_of(name)]
        return [name for request in requests for name in request.names]

    def _can_freeze(self, request: _CatchUp) -> bool:
        cursors = (cursor for name in request.names for cursor in self.files.get(name, ()))
        return not self._follow or all(map(self._is_settled, cursors))

    def _ends_of(self, name: str) -> list[tuple[Source, float]]:
        ends: list[tuple[Source, float]] = [
            (cursor, cursor.size if self._follow and not cursor.is_packed else math.inf)
            for cursor in self.files.get(name, ())
            if cursor.changed
        ]
        if pipe := self._pipes.get(name):
            ends.append((pipe, pipe.present_end()))
        return ends

    def _is_caught_up(self, request: _CatchUp) -> bool:
        while request.ends and self._has_emitted(*request.ends[-1]):
            request.ends.pop()
        return request.ends == []

    def _has_emitted(self, source: Source, end: float) -> bool:
        if unemitted := self._backlog.first_position(source):
            return unemitted.offset >= end
        # A truncated file may never reach the end that it had.
        is_over = (
            source.ended if isinstance(source, Pipe) else source.is_retired or not source.changed
        )
        return is_over or source.cutter.offset >= end


def _may_bring_lines(generations: list[Cursor]) -> bool:
    is_unread = any(it.changed and not it.is_foreign for it in generations)
    return is_unread or not generations[-1].is_foreign
