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

from anybolt.cluster.control.health import NO_ANSWER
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
_LAGS = {  # by metric: the field of `Lag`, and its meaning
    "lag_bytes": ("bytes", "What a spout has not read yet."),
    "lag_records": ("records", "Records that are not read yet, or not processed yet."),
    "lag_seconds": ("seconds", "For how long the oldest unprocessed input has waited."),
    "lag_limit_seconds": ("limit_secs", "The setting topology.max.lag.secs."),
    "catch_up_seconds": ("catch_up_secs", "At the recent rate. Absent if it is not gaining."),
    "input_read_ratio": ("done", "The share of a finite input that is read."),
}
_COMPONENT = ("topology", "component")
_EXECUTOR = (*_COMPONENT, "tasks")
_BUCKETS = range(6, 49, 2)  # each doubling, from 80 microseconds to almost 3 minutes


def exposition(overviews: Sequence[Overview], silent: Sequence[str] = ()) -> bytes:
    """`silent` names those that are running and gave no overview, such as suspended ones."""
    return generate_latest(_Topologies(overviews, silent))


class _Topologies(Collector):
    def __init__(self, overviews: Sequence[Overview], silent: Sequence[str]) -> None:
        self._overviews = overviews
        self._silent = silent

    def collect(self) -> Iterator[Metric]:
        yield from self._of_health()
        yield from self._of_topologies()
        yield from self._of_progress()
        for count, meaning in _TOTALS.items():
            family = CounterMetricFamily(f"anybolt_{count}", meaning, labels=_COMPONENT)
            for overview in self._overviews:
                for name, totals in overview.totals.items():
                    family.add_metric([overview.name, name], getattr(totals, count))
            yield family
        yield from self._of_executors()

    def _of_health(self) -> Iterator[Metric]:
        healthy = _gauge("healthy", "1 if it is healthy, and 0 if not.", ["topology"])
        verdict = _gauge("health_verdict", "1, with the verdict.", ["topology", "verdict"])
        healths = dict.fromkeys(self._silent, NO_ANSWER)
        for name, health in (healths | {it.name: it.health for it in self._overviews}).items():
            healthy.add_metric([name], health.ok)
            verdict.add_metric([name, health.verdict], 1)
        yield from (healthy, verdict)

    def _of_progress(self) -> Iterator[Metric]:
        for metric, (field, meaning) in _LAGS.items():
            family = _gauge(metric, meaning, _COMPONENT)
            for overview in self._overviews:
                for name, lag in overview.lags.items():
                    if (value := getattr(lag, field)) is not None:
                        family.add_metric([overview.name, name], value)
            yield family
        marks = _gauge("watermark_seconds", "In the unit of the tuples' times.", _COMPONENT)
        age = _gauge("checkpoint_age_seconds", "0 if it still has everything.", ["topology"])
        letters = _gauge("dead_letters_waiting", "From this run and earlier ones.", ["topology"])
        for overview in self._overviews:
            letters.add_metric([overview.name], overview.dead_letters)
            if overview.checkpoint_age_secs is not None:
                age.add_metric([overview.name], overview.checkpoint_age_secs)
            for name, watermark in overview.watermarks.items():
                if watermark.time is not None:
                    marks.add_metric([overview.name, name], watermark.time)
        yield from (marks, age, letters)

    def _of_topologies(self) -> Iterator[Metric]:
        active = _gauge("active", "1 while it runs and is active.", ["topology"])
        down = _gauge("workers_down", "Workers that are down.", ["topology"])
        for overview in self._overviews:
            active.add_metric([overview.name], state_of(overview) == "running")
            down.add_metric([overview.name], sum(it.pid is None for it in overview.workers))
        yield from (active, down)

    def _of_executors(self) -> Iterator[Metric]:
        queued = _gauge("queued", "Tuples that wait for a bolt.")
        unsettled = _gauge("unsettled", "A spout's pending roots, or the tuples that a bolt holds.")
        outage = _gauge("outage", "1 while it is paused by an outage.")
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


def _gauge(name: str, meaning: str, labels: Sequence[str] = _EXECUTOR) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"anybolt_{name}", meaning, labels=labels)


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
