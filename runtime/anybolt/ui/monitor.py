"""What the dashboard knows of one topology. It queries the topology only when a page asks."""

import math
import time
from collections import deque
from itertools import count

from msgspec import Struct

from anybolt.cluster.control.control import Control
from anybolt.cluster.control.journal import LogLine
from anybolt.ui.meter import Meter, Snapshot
from anybolt.ui.trees import Forest, Tree, describe_holder
from anybolt.ui.viewer import Viewer

_FRESH_SECS = 0.5  # pages share a reading for this long, so more pages add little load
_ROOTS_A_SECOND = 0.5
_KEPT = 40
_LOG_LINES = 1000


class NumberedTree(Struct):
    number: int
    time: float
    tree: Tree


class View(Struct):
    snapshot: Snapshot
    trees: list[NumberedTree]
    holders: list[str]
    errors: list[LogLine]


class Monitor:
    """One thread at a time may call `view`."""

    _numbers = count(1)

    def __init__(self, control: Control) -> None:
        self.control = control
        self._viewer = Viewer(control)
        self._meter = Meter()
        self._forest: Forest | None = None
        self._trees: deque[NumberedTree] = deque(maxlen=_KEPT)
        self._errors: deque[LogLine] = deque(maxlen=_KEPT)
        self._last_line = 0
        self._read_at = -math.inf

    def view(self, after_tree: int) -> View:
        if time.monotonic() - self._read_at >= _FRESH_SECS:
            self._read()
        trees = [it for it in self._trees if it.number > after_tree]
        return View(self._snapshot, trees, self._holders, list(self._errors))

    def _read(self) -> None:
        overview, now = self.control.overview(), time.monotonic()
        self._snapshot = self._meter.read(overview, now)
        self._holders = [describe_holder(it, overview.topology) for it in self._viewer.holders()]
        self._forest = self._forest or Forest(overview.topology)
        for tree in self._forest.grow(self._viewer.trace(_ROOTS_A_SECOND), now):
            self._trees.append(NumberedTree(next(self._numbers), time.time(), tree))
        for line in self.control.logs(_LOG_LINES, self._last_line):
            self._last_line = line.number
            if line.level in ("warning", "error"):
                self._errors.append(line)
        self._read_at = now
