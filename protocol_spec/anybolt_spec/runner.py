"""Running cases, many at once, each against a process of its own."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from anybolt_bridge.guardian import Guardian
from anybolt_spec.cases import Case
from anybolt_spec.cases.grounds import rests_on
from anybolt_spec.diagnosis import diagnosed
from anybolt_spec.discovery import with_everything, with_outputs
from anybolt_spec.errors import CannotRun, Declined, Gone, Silent, Violation
from anybolt_spec.host import Bench
from anybolt_spec.orphans import guarding_strays
from anybolt_spec.plan import Job, applicable
from anybolt_spec.results import Finding, Result
from anybolt_spec.roles import make_host
from anybolt_spec.rules import LIKELY_CAUSES, RULES
from anybolt_spec.subject import Subject, Variant
from anybolt_spec.text import printable


@dataclass(slots=True)
class Findings:
    results: dict[Job, Result] = field(default_factory=dict)
    declined: set[str] = field(default_factory=set)  # extensions that a component does not use


@contextmanager
def open_bench(subject: Subject, timeout: float) -> Iterator[Bench]:
    with (
        TemporaryDirectory(prefix="conform", ignore_cleanup_errors=True) as scratch,
        closing(Guardian(scratch)) as guardian,
        guarding_strays(guardian),
    ):
        yield Bench(subject, timeout, guardian, Path(scratch), Event())


def run(
    subject: Subject,
    jobs: Sequence[Job],
    timeout: float,
    parallel: int,
    on_progress: Callable[[], None] = lambda: None,
) -> Findings:
    """The result of each job, and of any case that blocked or caused it, in the cases' order."""
    with open_bench(subject, timeout) as bench, ThreadPoolExecutor(parallel) as pool:
        try:
            for discover in (with_everything, with_outputs):
                bench = discover(bench, jobs[0][0].role, jobs[0][1])
            found = _run_all(bench, jobs, pool, on_progress)
            _trace_causes(bench, found.results, pool)
        finally:
            bench.interrupted.set()
            pool.shutdown(cancel_futures=True)
    found.results = {job: found.results[job] for job in applicable(subject) if job in found.results}
    return found


def _run_all(
    bench: Bench, jobs: Sequence[Job], pool: ThreadPoolExecutor, on_progress: Callable[[], None]
) -> Findings:
    groups: dict[tuple[str, Variant], list[Case]] = {}
    for case, variant in jobs:
        groups.setdefault((case.role, variant), []).append(case)
    gates = {pool.submit(_run_gates, bench, *group): group for group in groups}
    found = Findings()
    results = found.results
    pending: dict[Future[Result], Job] = {}
    for future in as_completed(gates):
        role, variant = gates[future]
        tried = future.result()
        blocker = next((case for case, result in tried.items() if result.status != "pass"), None)
        if blocker:
            results[blocker, variant] = tried[blocker]
        for case in groups[role, variant]:
            if case in tried:
                results[case, variant] = tried[case]
            elif blocker:
                result = results[case, variant] = _result(case, variant)
                result.blocked_by = blocker.name
                result.why_not_run = f"{blocker.name} has to pass first"
            else:
                pending[pool.submit(run_case, bench, case, variant)] = case, variant
                continue
            on_progress()
    for finished in as_completed(pending):
        try:
            results[pending[finished]] = finished.result()
        except Declined as extension:
            found.declined.add(str(extension))
        on_progress()
    return found


def _trace_causes(bench: Bench, results: dict[Job, Result], pool: ThreadPoolExecutor) -> None:
    """Mark each failure that rests on another. What it rests on is run, if it has not been."""
    jobs = {(case.name, way): (case, way) for case, way in applicable(bench.subject)}
    tried: dict[Job, Result | None] = dict(results)

    def attempt(job: Job) -> Result | None:
        with suppress(Declined):
            return run_case(bench, *job)
        return None

    @cache
    def first_cause(job: Job) -> Job:
        case, way = job
        grounds = [jobs[name, way] for name in rests_on(case) if (name, way) in jobs]
        # An older case set must not depend on a newer one.
        grounds = [ground for ground in grounds if ground[0].since <= newest]
        untried = [ground for ground in grounds if ground not in tried]
        tried.update(zip(untried, pool.map(attempt, untried)))
        failed = (each for each in grounds if (it := tried[each]) and it.finding)
        return next(map(first_cause, failed), job)

    newest = max((case.since for case, _ in results), default=1)
    failures = [job for job, it in results.items() if it.status != "pass" and not it.blocked_by]
    for job, cause in {job: first_cause(job) for job in failures}.items():
        if cause != job and (first := tried[cause]):
            results[cause] = first
            results[job].follow(first.case)


def _run_gates(bench: Bench, role: str, variant: Variant) -> dict[Case, Result]:
    results = {}
    for case, way in applicable(bench.subject):
        if case.gate and (case.role, way) == (role, variant):
            results[case] = run_case(bench, case, variant)
            if results[case].status != "pass":
                break
    return results


def _result(case: Case, variant: Variant) -> Result:
    return Result(case.name, case.rule, case.title, variant.dialect, variant.transport, "not run")


def run_case(bench: Bench, case: Case, variant: Variant) -> Result:
    """Raises `Declined` if the case turns out not to apply."""
    result, started = _result(case, variant), time.monotonic()
    host = make_host(bench, variant, case.rule, case.role)
    if "offer" in case.needs:
        host.offer()
    failure = None
    with host.cleanup:
        try:
            case.run(host)
            result.status = "pass"
        except Violation as violation:
            failure = violation
            if isinstance(failure, Silent) and host.answers_once_input_ends():
                failure = Violation("F4", failure.expected, "none, until the input ended")
        except CannotRun as reason:
            result.why_not_run = printable(str(reason))
        if hasattr(host, "link"):
            host.link.read_stderr()
    if failure:
        failure = diagnosed(case, host, failure)
        rule = RULES[failure.rule]
        cause = failure.cause or LIKELY_CAUSES[rule.name]
        if isinstance(failure, Gone):
            cause = f"{cause} Its last words are in the transcript.{host.advice()}"
            if not host.component and case.name in ("bolt/settles", "spout/next"):
                cause += " If this is not the test program, use `conform bolt` or `conform spout`."
        expected, came = printable(failure.expected), printable(failure.came)
        result.status = "fail" if rule.is_must else "warn"
        result.finding = Finding(rule.name, rule.text, expected, came, cause)
    result.seconds = round(time.monotonic() - started, 3)
    result.transcript = host.transcript.lines()
    return result
