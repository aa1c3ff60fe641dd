"""Running topologies in Prometheus's text format."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    UnknownMetricFamily,
)
from prometheus_client.registry import Collector

from anybolt.cluster.control.overview import Overview
from anybolt.core.executors.stats import Stats, latency_bound
from anybolt.ui.meter import executors_of, state_of
from anybolt.worker.log import printable

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_TOTALS = {
    "received": "Tuples that a bolt was sent, retries included.",
    "emitted": "Tuples that a component emitted.",
    "acked": "A spout's roots, or a bolt's inputs, that were acked.",
    "failed": "A spout's roots, or a bolt's inputs, that failed.",
    "timed_out": "A spout's roots, or tuples that a bolt held, that timed out.",
    "retried": "A bolt's inputs, or a spout's requests, that the worker sent again.",
    "late": "Tuples that came to a window or a join after its watermark had passed them.",
    "dead": "A bolt's inputs, or a spout's roots, that became dead letters.",
    "restarts": "Processes that were started again.",
}
_COMPONENT = ("topology", "component")
_EXECUTOR = (*_COMPONENT, "tasks")
_BUCKETS = range(6, 49, 2)  # each doubling, from 80 microseconds to almost 3 minutes


def exposition(overviews: Sequence[Overview]) -> bytes:
    return generate_latest(_Topologies(overviews))


class _Topologies(Collector):
    def __init__(self, overviews: Sequence[Overview]) -> None:
        self._overviews = overviews

    def collect(self) -> Iterator[Metric]:
        yield from self._of_topologies()
        for count, meaning in _TOTALS.items():
            family = CounterMetricFamily(f"anybolt_{count}", meaning, labels=_COMPONENT)
            for overview in self._overviews:
                for name, totals in overview.totals.items():
                    family.add_metric([overview.name, name], getattr(totals, count))
            yield family
        yield from self._of_executors()

    def _of_topologies(self) -> Iterator[Metric]:
        labels = ["topology"]
        active = GaugeMetricFamily(
            "anybolt_active", "1 while it runs and is active.", labels=labels
        )
        down = GaugeMetricFamily("anybolt_workers_down", "Workers that are down.", labels=labels)
        for overview in self._overviews:
            active.add_metric([overview.name], state_of(overview) == "running")
            down.add_metric([overview.name], sum(it.pid is None for it in overview.workers))
        yield from (active, down)

    def _of_executors(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"anybolt_{name}", meaning, labels=_EXECUTOR)

        queued = gauge("queued", "Tuples that wait for a bolt.")
        unsettled = gauge("unsettled", "A spout's pending roots, or the tuples that a bolt holds.")
        outage = gauge("outage", "1 while it is paused by an outage.")
        busy = CounterMetricFamily("anybolt_busy_seconds", "Time at work.", labels=_EXECUTOR)
        inputs = CounterMetricFamily(
            "anybolt_inputs", "Tuples received, by sender.", labels=[*_EXECUTOR, "source", "stream"]
        )
        received, emitted = (
            CounterMetricFamily(f"anybolt_task_{it}", _TOTALS[it], labels=[*_COMPONENT, "task"])
            for it in ("received", "emitted")
        )
        latency = HistogramMetricFamily(
            "anybolt_latency_seconds", "To the ack, from emit or delivery.", labels=_EXECUTOR
        )
        own = UnknownMetricFamily(
            "anybolt_component_metric", "As reported.", labels=[*_EXECUTOR, "name", "key"]
        )
        for overview in self._overviews:
            for it in executors_of(overview):
                labels = [overview.name, it.component, ",".join(map(str, it.tasks))]
                stats = it.stats
                queued.add_metric(labels, it.queued)
                unsettled.add_metric(labels, it.held + it.pending)
                outage.add_metric(labels, it.outage is not None)
                busy.add_metric(labels, stats.busy_secs)
                latency.add_metric(labels, _buckets(stats), stats.latency_secs)
                for task in it.tasks:
                    of_task = [overview.name, it.component, str(task)]
                    received.add_metric(of_task, stats.received_by_task.get(task, 0))
                    emitted.add_metric(of_task, stats.emitted_by_task.get(task, 0))
                for source, streams in stats.inputs.items():
                    for stream, count in streams.items():
                        inputs.add_metric([*labels, source, stream], count)
                for names, number in _numbers(stats.metrics).items():
                    own.add_metric([*labels, *names], number)
        yield from (queued, unsettled, outage, busy, inputs, received, emitted, latency, own)


def _buckets(stats: Stats) -> list[tuple[str, int]]:
    running = list(accumulate(stats.latencies))
    return [*[(f"{latency_bound(it):.9g}", running[it]) for it in _BUCKETS], ("+Inf", running[-1])]


def _numbers(metrics: dict[str, Any]) -> dict[tuple[str, str], float]:
    """A component's metrics that are numbers, or maps of numbers, by name and key."""
    numbers = {}
    for name, value in metrics.items():
        for key, number in value.items() if isinstance(value, dict) else [("", value)]:
            if isinstance(number, int | float):
                with suppress(OverflowError):
                    numbers[printable(name), printable(str(key))] = float(number)
    return numbers
