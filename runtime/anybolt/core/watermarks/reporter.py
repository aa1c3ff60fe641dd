"""Tells the keeper of the watermarks what has changed in one worker."""

import math
from collections.abc import Collection

from anybolt.core.executors.executor import Executor
from anybolt.core.peers import TaskTimes, TimeReport

_GAP_SECS = 0.02  # between reports, and so between rounds
_GAP_PER_ORIGIN = 3e-5  # about ten times what one costs


class Reporter:
    def __init__(self) -> None:
        self._spouts: list[Executor] = []
        self._bolts: list[Executor] = []
        self._told: dict[Executor, object] = {}
        self._emitted = 0
        self._restarted = self._paused = False
        self.due_at = -math.inf  # the next report, once there is news

    def start_over(self, executors: list[Executor], windows: Collection[str]) -> None:
        self._spouts = [it for it in executors if it.is_spout]
        self._bolts = [it for it in executors if it.name in windows]
        self._told, self._restarted, self.due_at = {}, True, -math.inf

    def has_news(self, paused: bool) -> bool:
        return (
            self._restarted
            or paused != self._paused
            or self._count_emitted() != self._emitted
            or any(map(self._has_changed, (*self._spouts, *self._bolts)))
        )

    def report(self, paused: bool, now: float) -> TimeReport:
        emitted = self._count_emitted()
        report = TimeReport({}, {}, emitted > self._emitted, self._restarted, paused)
        self._emitted, self._restarted, self._paused, size = emitted, False, paused, 0
        for spout in filter(self._has_changed, self._spouts):
            self._told[spout] = _stamp(spout)
            for task in spout.tasks:
                report.listings[task] = listing = spout.origins.listing(task)
                size += len(listing or ())
        for bolt in filter(self._has_changed, self._bolts):
            self._told[bolt] = _stamp(bolt)
            for task in bolt.tasks:
                if record := bolt.timing.record(task):
                    report.times[task] = TaskTimes(record, bolt.timing.floors[task])
                    size += len(record.heard)
        self.due_at = now + max(_GAP_SECS, _GAP_PER_ORIGIN * size)
        return report

    def _count_emitted(self) -> int:
        return sum(it.stats.emitted for it in self._spouts)

    def _has_changed(self, executor: Executor) -> bool:
        return self._told.get(executor) != _stamp(executor)


def _stamp(executor: Executor) -> object:
    if executor.is_spout:
        ended = list(map(executor.source.has_ended, executor.tasks))
        return executor.origins.changes, executor.process.phase, ended
    return executor.timing.changes
