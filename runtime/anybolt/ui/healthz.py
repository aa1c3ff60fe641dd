"""The answer at /healthz. No I/O."""

from msgspec import Struct

from anybolt.cluster.control.health import Health
from anybolt.cluster.control.overview import Overview
from anybolt.ui.meter import executors_of
from anybolt.ui.roster import Answers

_NOT_RUNNING = Health("not running", "no topology of this name is running")


class Entry(Struct):
    ok: bool
    verdict: str
    reason: str


class Report(Struct):
    ok: bool
    reason: str
    topologies: dict[str, Entry] = {}


def report(answers: Answers, expected: str | None, may_read_tuples: bool) -> Report:
    if expected is not None:
        answers = {expected: answers.get(expected, _NOT_RUNNING)}
    entries = {name: _entry(answer, may_read_tuples) for name, answer in answers.items()}
    if not entries:
        return Report(False, "no topology is running")
    faults = [f"{name}: {it.verdict}" for name, it in entries.items() if not it.ok]
    return Report(not faults, "; ".join(faults) or "every topology is healthy", entries)


def _entry(answer: Overview | Health, may_read_tuples: bool) -> Entry:
    if isinstance(answer, Health):
        return Entry(answer.ok, answer.verdict, answer.reason)
    health = answer.health
    return Entry(health.ok, health.verdict, health.reason if may_read_tuples else _facts(answer))


def _facts(overview: Overview) -> str:
    """Stands in for a reason, which may quote a component's error and so a tuple's values."""
    executors = executors_of(overview)
    facts = [f"worker {it.index} is down" for it in overview.workers if it.pid is None]
    facts += {f"{it.component} is in an outage": 0 for it in executors if it.outage is not None}
    facts += [
        f"{name} is {lag.seconds:.0f} s behind"
        for name, lag in overview.lags.items()
        if lag.seconds and lag.seconds >= 1
    ]
    if overview.dead_letters:
        facts.append(f"dead letters that wait: {overview.dead_letters:,}")
    if not overview.health.ok:
        facts.append(f"`anybolt health {overview.name}` says more")
    return "; ".join(facts) or "nothing is wrong"
