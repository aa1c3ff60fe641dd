"""Rates, percentiles and the bottleneck, from two made-up readings a second apart."""

import io

import pytest
from rich.console import Console

from anybolt.cluster.control.overview import Overview
from anybolt.core.acking.verdicts import Losses
from anybolt.core.executors.stats import Stats, Totals
from anybolt.core.lifecycle import Stage
from anybolt.placement.scheduler import Assignment
from anybolt.topology.model import Component, Input, Topology
from anybolt.ui.meter import Meter
from anybolt.ui.table import render
from anybolt.worker.report import ExecutorReport, WorkerReport

TOPOLOGY = Topology(
    name="t",
    directory="/",
    components={
        "spout": Component(name="spout", role="spout"),
        "first": Component(name="first", role="bolt", inputs=(Input(source="spout"),)),
        "last": Component(
            name="last", role="bolt", inputs=(Input(source="first"), Input(source="spout"))
        ),
    },
)


def overview(**parts):
    """Each part is its Stats and its queue."""
    executors = []
    for task, name in enumerate(TOPOLOGY.components):
        stats, queued = parts.get(name, (Stats(), 0))
        executors.append(
            ExecutorReport(name, (task,), 0, 1, "batch", "running", queued, 0, 0, None, stats)
        )
    return Overview(
        name="t",
        stage=Stage.RUNNING,
        active=True,
        rebalancing=False,
        started_at=0,
        pid=1,
        topology=TOPOLOGY,
        assignment=Assignment(1, ()),
        workers=[],
        reports=[WorkerReport(executors, Losses(), [], False, None)],
        totals={name: Totals() for name in TOPOLOGY.components},
    )


def measure(before, after):
    meter = Meter()
    meter.read(before, 10)
    return meter.read(after, 11)


@pytest.mark.parametrize(
    ("first", "last", "bottleneck"),
    [
        ((0.2, 0), (0.3, 0), None),
        ((1.0, 9), (0.3, 0), "first"),
        ((1.0, 9), (0.9, 0), "first"),
        ((0.1, 9), (1.0, 9), "last"),
        ((1.0, 9), (0.9, 9), "last"),  # the first is blocked on its output
        ((0.1, 0), (0.9, 0), "last"),  # few roots are allowed to be pending
    ],
)
def test_the_bottleneck_is_not_a_bolt_that_waits_for_another(first, last, bottleneck):
    after = overview(
        spout=(Stats(busy_secs=1), 0),
        first=(Stats(received=5, busy_secs=first[0]), first[1]),
        last=(Stats(received=5, busy_secs=last[0]), last[1]),
    )
    assert measure(overview(), after).bottleneck == bottleneck


def test_a_bolt_that_takes_nothing_from_its_queue_is_the_bottleneck():
    jammed = overview(first=(Stats(), 9), last=(Stats(), 9))
    assert measure(jammed, jammed).bottleneck == "last"


def test_rates_and_percentiles_cover_only_the_window():
    stats = Stats()
    stats.add_received(2, "first", "default", 1000)
    stats.add_acked(1000, 20)
    before = overview(last=(stats.snapshot(), 0))
    stats.add_received(2, "first", "default", 70)
    stats.add_received(2, "spout", "default", 30)
    stats.add_acked(97, 0.01)
    stats.add_acked(3, 2)
    snapshot = measure(before, overview(last=(stats, 0)))
    last = snapshot.components[-1]
    assert (last.rates.received, last.rates.acked) == (100, 100)
    assert [edge.rate for edge in snapshot.edges] == [0, 70, 30]
    times = last.latency.p50, last.latency.p95, last.latency.p99
    assert times == pytest.approx((0.01, 0.01, 2), rel=0.2)


def test_counts_that_start_again_give_no_negative_rate():
    snapshot = measure(overview(last=(Stats(acked=900), 0)), overview(last=(Stats(acked=5), 0)))
    assert snapshot.components[-1].rates.acked == 5


@pytest.mark.parametrize(("height", "shown"), [(None, True), (9, True), (8, False)])
def test_tasks_have_lines_of_their_own_if_there_is_room(height, shown):
    stats = Stats()
    stats.add_received(2, "first", "default", 5)
    stats.add_received(3, "first", "default", 90)
    stats.add_emitted(3, 45)
    after = overview(last=(stats, 0))
    after.reports[0].executors[-1].tasks = (2, 3)
    console = Console(file=io.StringIO(), width=80)
    console.print(render(measure(overview(), after), 80, height))
    lines = [line.split()[:3] for line in console.file.getvalue().splitlines()]
    assert lines[5] == ["last[2,3]", "95", "45"]
    assert lines[6:] == [["[2]", "5", "0"], ["[3]", "90", "45"]] * shown


def test_the_table_fits_80_columns_and_shows_errors_as_text():
    stats = Stats(received=1_234_567, busy_secs=1, last_error="[bold]\x1b[2J")
    stats.add_acked(123_456, 0.123)
    console = Console(file=io.StringIO(), width=80)
    console.print(render(measure(overview(), overview(last=(stats, 12_345))), 80))
    lines = [" ".join(line.split()) for line in console.file.getvalue().splitlines()]
    assert lines[5] == "▶ last[2] 1.23M 0 123k 0 138ms 138ms 12.3k 0 100% 0"
    assert lines[-1] == r"last's last error: [bold]\x1b[2J"
