"""How a run ended."""

from collections.abc import Sequence

from msgspec import Struct

from anybolt.state.dead_letters import dead_letter_path
from anybolt.topology.model import Topology
from anybolt.worker.report import WorkerReport

COUNTS = ("received", "emitted", "acked", "failed", "timed_out", "retried", "dead", "restarts")


class Totals(Struct):
    """One component's counts. `acked` and `failed` count a spout's roots, and a bolt's inputs."""

    received: int = 0
    emitted: int = 0
    acked: int = 0
    failed: int = 0
    timed_out: int = 0
    retried: int = 0
    dead: int = 0
    restarts: int = 0


class Result(Struct):
    status: int  # the exit status of `anybolt run`
    problems: list[str]
    components: dict[str, Totals]
    seconds: float


def totals(topology: Topology, reports: Sequence[WorkerReport]) -> dict[str, Totals]:
    summed = {name: Totals() for name in topology.components}
    for executor in [executor for report in reports for executor in report.executors]:
        total = summed[executor.component]
        for count in COUNTS:
            setattr(total, count, getattr(total, count) + getattr(executor.stats, count))
    return summed


def judge(topology: Topology, reports: Sequence[WorkerReport], seconds: float) -> Result:
    problems = [report.failure for report in reports if report.failure]
    if dead := sum(report.losses.dead_letters for report in reports):
        letters = "1 dead letter is" if dead == 1 else f"{dead:,} dead letters are"
        problems.append(f"{letters} in {dead_letter_path(topology)}")
    if lost := sum(report.losses.tuples for report in reports):
        problems.append(f"untracked tuples failed and cannot be replayed: {lost:,}")
    if unfinished := sum(report.losses.unfinished for report in reports):
        problems.append(
            f"the time to drain ran out with tuples unfinished: {unfinished:,}. They were not acked"
        )
    status = 1 if problems else 0
    for name in sorted({name for report in reports for name in report.lost_memory}):
        status = status or 3
        problems.append(
            f"bolt {name!r} restarted after it had taken input, and may have lost what it held in "
            "memory. If it keeps nothing there, set `stateless: true` on it"
        )
    return Result(status, problems, totals(topology, reports), seconds)
