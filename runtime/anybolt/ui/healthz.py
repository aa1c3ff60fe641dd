"""The answer at /healthz. No I/O."""

from msgspec import Struct

from anybolt.cluster.control.health import NOT_RUNNING, Health
from anybolt.cluster.control.overview import Overview
from anybolt.ui.meter import executors_of
from anybolt.ui.roster import Answers

# The reasons for any other verdict may quote an error, and that may hold a tuple's values.
_QUOTING_NOTHING = (
    *("starting", "stopping", "inactive", "stuck", "behind", "unknown"),
    *("worker silent", "worker down", "component down", "hung"),
)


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
        answers = {expected: answers.get(expected, NOT_RUNNING)}
    entries = {name: _entry(answer, may_read_tuples) for name, answer in answers.items()}
    if not entries:
        return Report(False, "no topology is running")
    faults = [f"{name}: {it.verdict}" for name, it in entries.items() if not it.ok]
    return Report(not faults, "; ".join(faults) or "every topology is healthy", entries)


def _entry(answer: Overview | Health, may_read_tuples: bool) -> Entry:
    if isinstance(answer, Health):
        return Entry(answer.ok, answer.verdict, answer.reason)
    health = answer.health
    if may_read_tuples or health.ok or health.verdict in _QUOTING_NOTHING:
        return Entry(health.ok, health.verdict, health.reason)
    paused = {f"{it.component!r} is paused": 0 for it in executors_of(answer) if it.outage}
    more = f"`anybolt health {answer.name}` gives the error"
    return Entry(health.ok, health.verdict, "; ".join([*paused, more]))
