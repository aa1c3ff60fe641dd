"""What an executor has done so far. Each figure is updated once for a batch."""

import contextlib
import math
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from anybolt_bridge.lag import LAG_METRIC

LATENCY_BUCKETS = 64
_SHORTEST_LATENCY_SECS = 1e-5
_MOST_METRICS = 1000


def latency_bound(bucket: int) -> float:
    """The longest time in a bucket. There are two for each doubling."""
    return float(_SHORTEST_LATENCY_SECS * 2 ** (bucket / 2))


class Totals(Struct):
    """`acked` and `failed` count a spout's roots, and a bolt's inputs."""

    received: int = 0
    emitted: int = 0
    acked: int = 0
    failed: int = 0
    timed_out: int = 0
    retried: int = 0
    late: int = 0
    dead: int = 0
    restarts: int = 0


COUNTS = Totals.__struct_fields__


class Stats(Totals):
    busy_secs: float = 0.0
    latencies: list[int] = field(default_factory=lambda: [0] * LATENCY_BUCKETS)
    latency_secs: float = 0.0  # their sum
    inputs: dict[str, dict[str, int]] = {}  # `received`, by sender and stream
    received_by_task: dict[int, int] = {}
    emitted_by_task: dict[int, int] = {}
    last_error: str | None = None
    metrics: dict[str, Any] = {}

    def snapshot(self) -> "Stats":
        return replace(
            self,
            latencies=list(self.latencies),
            inputs={sender: dict(streams) for sender, streams in self.inputs.items()},
            received_by_task=dict(self.received_by_task),
            emitted_by_task=dict(self.emitted_by_task),
            metrics=dict(self.metrics),
        )

    def add_received(self, task: int, sender: str, stream: str, count: int) -> None:
        self.received += count
        self.received_by_task[task] = self.received_by_task.get(task, 0) + count
        streams = self.inputs.setdefault(sender, {})
        streams[stream] = streams.get(stream, 0) + count

    def add_emitted(self, task: int, count: int) -> None:
        self.emitted += count
        self.emitted_by_task[task] = self.emitted_by_task.get(task, 0) + count

    def add_acked(self, count: int, seconds: float) -> None:
        self.acked += count
        self.latency_secs += count * float(seconds)
        bucket = math.ceil(2 * math.log2(max(seconds / _SHORTEST_LATENCY_SECS, 1)))
        self.latencies[min(bucket, LATENCY_BUCKETS - 1)] += count

    def add_dead(self, count: int) -> None:
        self.dead += count

    def note_error(self, text: str) -> None:
        self.last_error = text

    def add_restart(self) -> None:
        self.restarts += 1

    def add_metric(self, name: str, value: Any) -> None:
        """Numbers add up, as in Storm's CountShellMetric. Anything else replaces."""
        if name == LAG_METRIC:  # the executor's source keeps that, by task
            return
        before = self.metrics.get(name)
        if type(value) in (int, float) and type(before) in (int, float):
            with contextlib.suppress(OverflowError):
                value += before
        if name in self.metrics or len(self.metrics) < _MOST_METRICS:
            self.metrics[name] = value
