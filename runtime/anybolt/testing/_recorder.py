"""Writes down what the engine does, as a Step."""

from collections import deque
from itertools import compress

import numpy as np

from anybolt.core.arrays import DETACHED, Indexes, Mask, has_tree
from anybolt.core.batch import Outgoing
from anybolt.core.effects import Level
from anybolt.core.executors.anchoring import Anchoring
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.watcher import Watcher
from anybolt.testing._step import Row, Step
from anybolt.topology.model import Topology
from anybolt.worker.log import Log
from anybolt_bridge import interleaved
from anybolt_bridge.columns import Rows
from anybolt_bridge.messages import Emit

_RECENT_LINES = 30


class Recorder(Watcher):
    def __init__(self, topology: Topology, stand_ins: set[str]) -> None:
        self._stand_ins = stand_ins
        self._owners = {task: name for name, ids in topology.task_ids().items() for task in ids}
        self.step = Step()
        self.fed: dict[tuple[Executor, int], Row] = {}  # by serial, until there is a verdict
        self.trees: dict[int, tuple[Row, int]] = {}  # of real sources' rows, by their `id()`
        self._made: dict[int, tuple[Rows, list[Row]]] = {}  # each emit, by the `id()` of its rows

    def launched(self, executor: Executor, roots: Roots, out: Outgoing, now: float) -> None:
        if executor.name not in self._stand_ins:
            for at, row in self._record(executor, out, has_tree(out.refs)).items():
                self.trees[id(row)] = row, int(out.refs[at])

    def emitted(self, executor: Executor, emit: Emit, out: Outgoing, now: float) -> None:
        anchored = has_tree(out.refs) | (out.refs == DETACHED)
        if emit.sizes is not None and emit.base is not None:  # a joint that nobody reads is no tree
            anchored = Anchoring(emit, executor.held).counts > 0
        self._record(executor, out, anchored)

    def dropped(self, out: Outgoing, rows: Mask, now: float) -> None:
        for row in compress(self._made[id(out.rows)][1], rows):
            row.dropped, row.targets = True, []

    def concluded(
        self, executor: Executor, roots: Roots, rows: Indexes, failure: Failure | None, now: float
    ) -> None:
        for serial in np.sort(roots.serials[rows]).tolist():
            if (row := self.fed.pop((executor, serial), None)) is not None:
                (self.step.failed if failure else self.step.acked).append(row)
                if failure:
                    row.reason, row.kind = failure.reason, failure.kind

    def _record(self, executor: Executor, out: Outgoing, tracked: Mask) -> dict[int, Row]:
        rows, choice, streams = out.rows, out.choice, executor.component.streams
        made = [
            Row(values, executor.name, stream, streams.get(stream, ()))
            for stream, _, run in interleaved.runs(out.stream, rows)
            for values in run.tuples()
        ]
        self._made[id(rows)] = rows, made
        for task, share in choice.shares:
            for at in np.arange(rows.count)[share].tolist():
                made[at].targets.append((self._owners[task], task))
        sent = {at: row for at, row in enumerate(made) if at not in choice.refused}
        for at, row in sent.items():
            row.tracked = bool(tracked[at])
            self.step.emitted.append(row)
        return sent


class RecordedLog(Log):
    """It writes to standard error too, where pytest shows it beside a failure."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        self.recent: deque[str] = deque(maxlen=_RECENT_LINES)
        self.crash: str | None = None

    def write(self, level: Level, text: str, **tags: object) -> None:
        self._recorder.step.logs.append(text)
        self.recent.append(f"{tags.get('component', 'anybolt')}: {text}")
        super().write(level, text, **tags)

    def write_seldom(self, topic: str, now: float, level: Level, text: str, **tags: object) -> None:
        if topic == "crash":
            text = text.replace("; restarting it", "", 1)
            self.crash = self.crash or f"{tags['component']!r} {text}"
        self.write(level, text, **tags)
