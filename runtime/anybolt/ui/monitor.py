"""What the dashboard knows of one run of a topology. Its methods block."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import count

from msgspec import Struct

from anybolt.cluster.control.control import Control
from anybolt.cluster.control.journal import LogLine, LogTail
from anybolt.cluster.control.overview import Overview
from anybolt.cluster.control.result import Result
from anybolt.cluster.errors import ControlError, NotRunningError
from anybolt.ui.meter import WINDOW_SECS, Meter, Snapshot
from anybolt.ui.trees import Forest, Tree, describe_holder
from anybolt.ui.viewer import Viewer

_FRESH_SECS = 0.5  # pages share a reading for this long, so more pages add little load
_FIRST_WINDOW_SECS = 0.3
_FOLLOW_SECS = 1.0
_ROOTS_A_SECOND = 0.5
_KEPT = 40


class NumberedTree(Struct):
    number: int
    time: float
    tree: Tree


class Monitor:
    """`measure`, `trace` and `follow` may each have one thread at a time.

    Each has a connection of its own, since a trace waits long for a worker that is silent.
    """

    _numbers = count(time.time_ns() // 1000)  # an open page has numbers from an earlier server
    _snapshot: Snapshot

    def __init__(self, connect: Callable[[], Control]) -> None:
        self.trees: list[NumberedTree] = []
        self.holders: list[str] = []
        self.errors: list[LogLine] = []
        self._last_line = 0
        self._measured_at = self._traced_at = -math.inf
        self._closed = threading.Event()
        with ExitStack() as connections:
            self._counts = connections.enter_context(connect())
            self._viewer = Viewer(connections.enter_context(connect()))
            self._log = connections.enter_context(connect())
            self._note(next(self._log.follow()))  # from now on, the run will say how it ended
            self._overview = self._counts.overview()
            self._connections = connections.pop_all()
        self.started_at = self._overview.started_at
        self._forest = Forest(self._overview.topology)

    @property
    def has_state(self) -> bool:
        return self._overview.topology.state is not None

    def measure(self) -> Snapshot:
        if time.monotonic() - self._measured_at < _FRESH_SECS:
            return self._snapshot
        was_away = time.monotonic() - self._measured_at > WINDOW_SECS
        before, overview = self._overview, self._look()
        if was_away or _setting(before) != _setting(overview):  # old counts would blur the rates
            self._meter = Meter()
            self._meter.read(overview, time.monotonic())
            time.sleep(_FIRST_WINDOW_SECS)
            overview = self._look()
        self._snapshot = self._meter.read(overview, now := time.monotonic())
        self._measured_at = now
        return self._snapshot

    def expire(self) -> None:
        """The topology has just been changed, so the next reading must be a new one."""
        self._measured_at = -math.inf

    def trace(self) -> None:
        if (now := time.monotonic()) - self._traced_at < _FRESH_SECS:
            return
        self._traced_at, topology = now, self._overview.topology
        self._forest.reshape(topology)
        grown = self._forest.grow(self._viewer.trace(_ROOTS_A_SECOND), now)
        numbered = [NumberedTree(next(self._numbers), time.time(), it) for it in grown]
        self.trees = [*self.trees, *numbered][-_KEPT:]
        self.holders = [describe_holder(it, topology) for it in self._viewer.holders()]

    def follow(self) -> Result | None:
        """Gather errors until the run ends. One that is killed outright has no result."""
        while not self._closed.is_set():
            with suppress(ControlError):  # it is suspended, or out of reach for now
                try:
                    for tail in self._log.follow():
                        self._note(tail)
                        if tail.result or self._closed.wait(_FOLLOW_SECS):
                            return tail.result
                except NotRunningError:
                    break
            self._closed.wait(_FOLLOW_SECS)
        return None

    def close(self) -> None:
        self._closed.set()
        self._connections.close()

    def _look(self) -> Overview:
        overview = self._counts.overview()
        if overview.started_at != self.started_at:  # a connection that was made again found it
            self.close()
            raise NotRunningError(f"the topology {overview.name!r} has ended")
        self._overview = overview
        return overview

    def _note(self, tail: LogTail) -> None:
        new = [it for it in tail.lines if it.number > self._last_line]
        self._last_line = new[-1].number if new else self._last_line
        errors = [it for it in new if it.level in ("warning", "error")]
        self.errors = [*self.errors, *errors][-_KEPT:]


def _setting(overview: Overview) -> object:
    return overview.active, overview.topology, overview.assignment
