"""Telling the host what a spout has left to read, even while it is not asked for tuples."""

import copy
import time

from anybolt_bridge.lag import LAG_METRIC
from anybolt_client._runner import Task

_SHORTEST_PAUSE_SECS = 0.5
# However much there is to measure, it takes a hundredth of a core and a tenth of the spout's time.
_PAUSE_PER_CPU_SEC, _PAUSE_PER_SEC = 100, 10


class LagReporter:
    """It runs between the spout's other hooks, so a report never hides a call that hangs."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._last: object = None
        self._last_pause = 0.0

    def report(self) -> None:
        task, began, began_cpu = self._task, time.monotonic(), time.thread_time()
        try:
            left = task.component.measure_lag()
        except Exception as error:  # reading matters more than measuring
            task.component.raise_exception(error)
            left = None
        secs, cpu_secs = time.monotonic() - began, time.thread_time() - began_cpu
        if left is not None and left != self._last:
            task.component.report_metric(LAG_METRIC, left)
            self._last = copy.copy(left)
        pause = max(_PAUSE_PER_CPU_SEC * cpu_secs, _PAUSE_PER_SEC * secs) * len(task.runner.tasks)
        # One slow call among quick ones must not leave the figure stale.
        pause, self._last_pause = min(pause, self._last_pause), pause
        task.runner.set_alarm(task, max(_SHORTEST_PAUSE_SECS, pause), self.report)
