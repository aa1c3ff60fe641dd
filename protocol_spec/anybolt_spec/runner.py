"""Running cases, many at once, each against a process of its own."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from anybolt_bridge.guardian import Guardian
from anybolt_spec.cases import Case
from anybolt_spec.diagnosis import diagnosed
from anybolt_spec.discovery import with_outputs, with_steps
from anybolt_spec.errors import CannotRun, Gone, Violation
from anybolt_spec.host import Bench
from anybolt_spec.orphans import guarding_strays
from anybolt_spec.plan import Job, applicable
from anybolt_spec.results import Finding, Result
from anybolt_spec.roles import make_host
from anybolt_spec.rules import LIKELY_CAUSES, RULES
from anybolt_spec.subject import Subject, Variant
from anybolt_spec.text import printable


def run(
    subject: Subject,
    jobs: Sequence[Job],
    timeout: float,
    parallel: int,
    on_progress: Callable[[], None] = lambda: None,
) -> dict[Job, Result]:
    """The result of each job, and of any gate case that blocked it, in the order of the cases."""
    with (
        TemporaryDirectory(prefix="conform", ignore_cleanup_errors=True) as scratch,
        closing(Guardian(scratch)) as guardian,
        guarding_strays(guardian),
        ThreadPoolExecutor(parallel) as pool,
    ):
        bench = Bench(subject, timeout, guardian, Path(scratch), Event())
        try:
            for discover in (with_steps, with_outputs):
                bench = discover(bench, jobs[0][0].role, jobs[0][1])
            results = _run_all(bench, jobs, pool, on_progress)
        finally:
            bench.interrupted.set()
            pool.shutdown(cancel_futures=True)
    return {job: results[job] for job in applicable(subject) if job in results}


def _run_all(
    bench: Bench, jobs: Sequence[Job], pool: ThreadPoolExecutor, on_progress: Callable[[], None]
) -> dict[Job, Result]:
    groups: dict[tuple[str, Variant], list[Case]] = {}
    for case, variant in jobs:
        groups.setdefault((case.role, variant), []).append(case)
    gates = {pool.submit(_run_gates, bench, *group): group for group in groups}
    results: dict[Job, Result] = {}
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
                pending[pool.submit(_run_case, bench, case, variant)] = case, variant
                continue
            on_progress()
    for finished in as_completed(pending):
        results[pending[finished]] = finished.result()
        on_progress()
    return results


def _run_gates(bench: Bench, role: str, variant: Variant) -> dict[Case, Result]:
    results = {}
    for case, way in applicable(bench.subject):
        if case.gate and (case.role, way) == (role, variant):
            results[case] = _run_case(bench, case, variant)
            if results[case].status != "pass":
                break
    return results


def _result(case: Case, variant: Variant) -> Result:
    return Result(case.name, case.rule, case.title, variant.dialect, variant.transport, "not run")


def _run_case(bench: Bench, case: Case, variant: Variant) -> Result:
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
